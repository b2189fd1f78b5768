package check

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

type metrics struct {
	forwarded                                  prometheus.Counter
	decisions, classDecisions, callerDecisions *prometheus.CounterVec
	refusals, classRefusals, shed              *prometheus.CounterVec
	duration                                   *prometheus.HistogramVec
}

// The labels of a class's series, and of one caller's.
var (
	classLabels  = []string{"class", "trust_domain"}
	callerLabels = []string{"class", "trust_domain", "caller"}
)

// refusalCodes is those of the check API. Their series start at zero, since a
// rate misses the step with which a series first appears.
var refusalCodes = []problem.Code{
	problem.BadRequest, problem.CallerUnknown, problem.NotPermitted, problem.OutOfRange, problem.ForeignVersion,
	problem.TooLarge, problem.Shed, problem.Stale, problem.Behind, problem.Unavailable, problem.Conflict,
}

func newMetrics(registry prometheus.Registerer, src source.Source) *metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "corbel_lag_seconds", Help: "Upper bound on the age of this node's state; +Inf while it is unknown.",
	}, func() float64 {
		if lag, ok := src.Lag(time.Now()); ok {
			return lag.Seconds()
		}
		return math.Inf(1)
	})
	counter := func(name, help, last string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(slices.Clip(labels), last))
	}
	m := &metrics{
		forwarded: factory.NewCounter(prometheus.CounterOpts{
			Name: "corbel_forwarded_total", Help: "Check requests that another node answered, for their min_version.",
		}),
		decisions:       counter("corbel_decisions_total", "Decisions made, by outcome.", "outcome"),
		classDecisions:  counter("corbel_class_decisions_total", "Decisions made for a class, by outcome.", "outcome", classLabels...),
		callerDecisions: counter("corbel_caller_decisions_total", "Decisions made for one caller, by outcome.", "outcome", callerLabels...),
		refusals:        counter("corbel_refusals_total", "Check requests that got no answer, by code.", "code"),
		classRefusals:   counter("corbel_class_refusals_total", "Check requests of a class that got no answer, by code.", "code", classLabels...),
		shed:            counter("corbel_shed_total", "Requests of one caller that were shed, by the limit that they met.", "limit", callerLabels...),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "corbel_check_duration_seconds", Help: "Time from the arrival of a request's body to its answer, waiting included.",
			Buckets: []float64{10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3, 25e-3, 100e-3, 250e-3, 1},
		}, classLabels),
	}
	m.decisions.WithLabelValues(allowed)
	m.decisions.WithLabelValues(denied)
	for _, code := range refusalCodes {
		m.refusals.WithLabelValues(string(code))
	}
	return m
}

// series is where one caller's requests are counted.
type series struct {
	metrics                    *metrics
	class, trustDomain, caller string
	// For the node, the class and the caller.
	allowed, denied [3]prometheus.Counter
	duration        prometheus.Observer
}

func (m *metrics) seriesOf(class, trustDomain, caller string) series {
	counters := func(outcome string) [3]prometheus.Counter {
		return [...]prometheus.Counter{
			m.decisions.WithLabelValues(outcome), m.classDecisions.WithLabelValues(class, trustDomain, outcome),
			m.callerDecisions.WithLabelValues(class, trustDomain, caller, outcome),
		}
	}
	for _, code := range refusalCodes {
		m.classRefusals.WithLabelValues(class, trustDomain, string(code))
	}
	return series{m, class, trustDomain, caller, counters(allowed), counters(denied), m.duration.WithLabelValues(class, trustDomain)}
}

func (s *series) answered(allowed, denied int, took time.Duration) {
	for i := range s.allowed {
		if allowed > 0 {
			s.allowed[i].Add(float64(allowed))
		}
		if denied > 0 {
			s.denied[i].Add(float64(denied))
		}
	}
	s.duration.Observe(took.Seconds())
}

func (s *series) refused(code problem.Code, shed *admission.Refusal) {
	s.metrics.refusals.WithLabelValues(string(code)).Inc()
	s.metrics.classRefusals.WithLabelValues(s.class, s.trustDomain, string(code)).Inc()
	if shed != nil {
		s.metrics.shed.WithLabelValues(s.class, s.trustDomain, s.caller, string(shed.Limit)).Inc()
	}
}

// drop removes the series that name the caller.
func (s *series) drop() {
	labels := prometheus.Labels{"class": s.class, "caller": s.caller}
	s.metrics.callerDecisions.DeletePartialMatch(labels)
	s.metrics.shed.DeletePartialMatch(labels)
}
