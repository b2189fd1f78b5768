package check

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/corbel-iam/corbel/internal/source"
)

type metrics struct {
	allowed, denied, forwarded prometheus.Counter
	refusals                   *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer, src source.Source) metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "corbel_lag_seconds", Help: "Upper bound on the age of this node's state; +Inf while it is unknown.",
	}, func() float64 {
		if lag, ok := src.Lag(time.Now()); ok {
			return lag.Seconds()
		}
		return math.Inf(1)
	})
	decisions := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "corbel_decisions_total", Help: "Decisions made, by outcome.",
	}, []string{"outcome"})
	return metrics{
		allowed: decisions.WithLabelValues("allowed"),
		denied:  decisions.WithLabelValues("denied"),
		forwarded: factory.NewCounter(prometheus.CounterOpts{
			Name: "corbel_forwarded_total", Help: "Check requests that another node answered, for their min_version.",
		}),
		refusals: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "corbel_refusals_total", Help: "Check requests that got no answer, by code.",
		}, []string{"code"}),
	}
}
