package check

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axiomhq/hyperloglog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/admission"
)

const (
	// maxAccounts bounds the callers that have limits and metrics of their own.
	// Any more share one account for each class, named otherCallers.
	maxAccounts  = 1000
	otherCallers = "other"
	// An account is closed once it has been idle for this many minutes.
	idleMinutes = 10

	// unknownClass is that of a caller with no enabled record.
	unknownClass = "unknown"
)

// account is what a node keeps about one caller.
type account struct {
	*admission.Caller
	series
	subjects subjects
	// usedIn is the minute of its last request.
	usedIn atomic.Int64
	// held is the bytes of its large bodies that are in memory.
	held atomic.Int64
}

type accountKey struct {
	id    spiffeid.ID
	class string
	// shared marks the account of the callers past maxAccounts.
	shared bool
}

// accounts finds a caller's account. The map is replaced, never changed, so
// that only a caller's first request takes the lock.
type accounts struct {
	classes admission.Classes
	metrics *metrics

	open    atomic.Pointer[map[accountKey]*account]
	sweptIn atomic.Int64
	mu      sync.Mutex
}

func newAccounts(registry prometheus.Registerer, classes admission.Classes, m *metrics) *accounts {
	as := &accounts{classes: classes, metrics: m}
	as.open.Store(&map[accountKey]*account{})
	registry.MustRegister(as)
	return as
}

func minuteOf(now time.Time) int64 { return int64(now.Sub(epoch) / time.Minute) }

func (as *accounts) of(id spiffeid.ID, class string, now time.Time) *account {
	minute := minuteOf(now)
	if swept := as.sweptIn.Load(); swept < minute && as.sweptIn.CompareAndSwap(swept, minute) {
		as.sweep(minute)
	}
	open, key := *as.open.Load(), accountKey{id: id, class: class}
	a := open[key]
	if a == nil && len(open) >= maxAccounts {
		key = accountKey{class: class, shared: true}
		a = open[key]
	}
	if a == nil {
		a = as.add(key)
	}
	if a.usedIn.Load() != minute {
		a.usedIn.Store(minute)
	}
	return a
}

func (as *accounts) add(key accountKey) *account {
	as.mu.Lock()
	defer as.mu.Unlock()
	open := maps.Clone(*as.open.Load())
	if open[key] == nil {
		trustDomain, caller := key.id.TrustDomain().Name(), key.id.String()
		if key.shared {
			trustDomain, caller = otherCallers, otherCallers
		}
		open[key] = &account{Caller: as.classes.Of(key.class).NewCaller(), series: as.metrics.seriesOf(key.class, trustDomain, caller)}
		open[key].usedIn.Store(as.sweptIn.Load())
		as.open.Store(&open)
	}
	return open[key]
}

func (as *accounts) sweep(minute int64) {
	as.mu.Lock()
	defer as.mu.Unlock()
	open := maps.Clone(*as.open.Load())
	for key, a := range open {
		if minute-a.usedIn.Load() > idleMinutes {
			delete(open, key)
			a.drop()
		}
	}
	as.open.Store(&open)
}

var (
	classSubjects  = prometheus.NewDesc("corbel_class_distinct_subjects", "Estimate of the users that a class asked about in the last minute.", classLabels, nil)
	callerSubjects = prometheus.NewDesc("corbel_caller_distinct_subjects", "Estimate of the users that one caller asked about in the last minute.", callerLabels, nil)
)

// Describe implements prometheus.Collector.
func (*accounts) Describe(descs chan<- *prometheus.Desc) {
	descs <- classSubjects
	descs <- callerSubjects
}

// Collect implements prometheus.Collector.
func (as *accounts) Collect(metrics chan<- prometheus.Metric) {
	now, classes := time.Now(), make(map[[2]string]*hyperloglog.Sketch)
	for _, a := range *as.open.Load() {
		recent, class := a.subjects.recent(now), [2]string{a.class, a.trustDomain}
		metrics <- prometheus.MustNewConstMetric(callerSubjects, prometheus.GaugeValue, float64(recent.Estimate()), a.class, a.trustDomain, a.caller)
		if others := classes[class]; others != nil {
			unite(recent, others)
		}
		classes[class] = recent
	}
	for class, recent := range classes {
		metrics <- prometheus.MustNewConstMetric(classSubjects, prometheus.GaugeValue, float64(recent.Estimate()), class[:]...)
	}
}
