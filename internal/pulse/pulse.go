// Package pulse is what each node tells the voters of itself, for the console.
// It is kept in memory for a few minutes, and nothing is decided on it.
package pulse

import (
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
)

const (
	// Interval is the time between a node's pulses.
	Interval = 3 * time.Second
	// Window is how long they are kept.
	Window = 10 * time.Minute

	maxClasses, maxCodes, maxText = 64, 32, 100
	// maxCount is as far as a float64 counts by ones.
	maxCount = 1 << 53
)

// Pulse is one node's state at one moment.
type Pulse struct {
	Release string `json:"release"`
	Applied uint64 `json:"applied"`
	// LagMS is absent while the age of its state is unknown.
	LagMS *float64 `json:"lag_ms,omitzero"`
	// Classes has what it has answered since it started, by traffic class.
	Classes map[string]Counts `json:"classes"`
}

// Counts is decisions, and refusals by their code.
type Counts struct {
	Allowed float64            `json:"allowed"`
	Denied  float64            `json:"denied"`
	Refused map[string]float64 `json:"refused"`
}

// Refusals is the sum of Refused.
func (c Counts) Refusals() (sum float64) {
	for _, n := range c.Refused {
		sum += n
	}
	return sum
}

func (c Counts) negative() bool {
	return slices.Min(slices.AppendSeq([]float64{c.Allowed, c.Denied}, maps.Values(c.Refused))) < 0
}

// Plus returns c with so many times other added.
func (c Counts) Plus(other Counts, times float64) Counts {
	sum := Counts{c.Allowed + times*other.Allowed, c.Denied + times*other.Denied, make(map[string]float64)}
	maps.Copy(sum.Refused, c.Refused)
	for code, n := range other.Refused {
		sum.Refused[code] += times * n
	}
	maps.DeleteFunc(sum.Refused, func(_ string, n float64) bool { return n == 0 })
	return sum
}

// Release names the program's version.
var Release = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return strings.Trim(info.Main.Version, "()")
	}
	return ""
})

// ByClass sums counters whose labels are a class, and an outcome or a code.
func ByClass(families []*dto.MetricFamily) map[string]Counts {
	classes := make(map[string]Counts)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels, n := make(map[string]string), metric.GetCounter().GetValue()
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			add := map[string]Counts{"allowed": {Allowed: n}, "denied": {Denied: n}, "": {Refused: map[string]float64{labels["code"]: n}}}
			classes[labels["class"]] = classes[labels["class"]].Plus(add[labels["outcome"]], 1)
		}
	}
	return classes
}

// Sample is a pulse as a voter got it. Its Classes hold only what is new since the one before.
type Sample struct {
	At time.Time
	Pulse
}

// Board keeps each node's latest pulses. It is safe for concurrent use.
type Board struct {
	mu    sync.Mutex
	nodes map[string]*history
}

type history struct {
	samples []Sample
	totals  map[string]Counts
}

// Add takes a node's pulse. A replica is not trusted, so one that is out of bounds or too soon is dropped.
func (b *Board) Add(node string, p Pulse, at time.Time) {
	if !p.bounded() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.nodes, func(_ string, h *history) bool { return at.Sub(h.samples[len(h.samples)-1].At) > Window })
	h, totals := b.nodes[node], p.Classes
	if p.Classes = make(map[string]Counts); h == nil {
		// What it counted before this voter heard of it has no place in time.
		h = &history{totals: totals}
	} else if at.Sub(h.samples[len(h.samples)-1].At) < Interval/2 {
		return
	}
	for class, total := range totals {
		gained := total.Plus(h.totals[class], -1)
		if gained.negative() {
			gained = total // it has restarted
		}
		p.Classes[class] = gained
	}
	h.totals, h.samples = totals, append(slices.DeleteFunc(h.samples, func(s Sample) bool { return at.Sub(s.At) > Window }), Sample{at, p})
	if b.nodes == nil {
		b.nodes = make(map[string]*history)
	}
	b.nodes[node] = h
}

func (p Pulse) bounded() bool {
	for class, counts := range p.Classes {
		if counts.Allowed+counts.Denied+counts.Refusals() > maxCount || counts.negative() {
			return false
		}
		if len(class) > maxText || len(counts.Refused) > maxCodes || len(strings.Join(slices.Collect(maps.Keys(counts.Refused)), "")) > maxCodes*maxText {
			return false
		}
	}
	return len(p.Classes) <= maxClasses && len(p.Release) <= maxText && (p.LagMS == nil || *p.LagMS >= 0 && *p.LagMS <= maxCount)
}

// Samples returns each node's, the earliest first, by its SPIFFE ID.
func (b *Board) Samples() map[string][]Sample {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make(map[string][]Sample)
	for node, h := range b.nodes {
		all[node] = slices.Clone(h.samples)
	}
	return all
}
