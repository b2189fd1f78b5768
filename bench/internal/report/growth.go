package report

import (
	"fmt"
	"math"
	"time"
)

// Cost is what doing something once took.
type Cost struct{ Elapsed, ServerCPU time.Duration }

// Growth is one feature, through one interface, at the usual size and at ten times it.
type Growth struct {
	Feature, Interface string
	// Job is how many times more there is to do at the larger size: to read, to write or to say.
	Job float64
	// Usual and Tenfold have a Cost for each round.
	Usual, Tenfold []Cost
}

// growthLimit leaves room for sorting, for the CPU's caches and for noise. What is quadratic shows as 10.
var growthLimit = atMost(2.5, "x")

func medianMillis(costs []Cost, of func(Cost) time.Duration) float64 {
	figures := make([]float64, len(costs))
	for i, c := range costs {
		figures[i] = Micros(of(c)) / 1000
	}
	return median(figures)
}

func elapsed(c Cost) time.Duration   { return c.Elapsed }
func serverCPU(c Cost) time.Duration { return c.ServerCPU }

func (g *Growth) factor() float64 {
	return medianMillis(g.Tenfold, serverCPU) / medianMillis(g.Usual, serverCPU)
}

func (r *Results) growthGoals() []goal {
	worst := goal{name: "Growth of server CPU against the job's, at ten times the size, worst", value: math.NaN(), limit: growthLimit}
	for _, g := range r.Growth {
		if excess := g.factor() / g.Job; math.IsNaN(worst.value) || excess > worst.value {
			worst.value, worst.measured = excess, fmt.Sprintf("of %d: %s, by %s", len(r.Growth), g.Feature, g.Interface)
		}
	}
	return []goal{worst}
}

func (r *Results) growthTable(d *document) {
	if len(r.Growth) == 0 {
		return
	}
	d.table("Shapes", "Feature", "Interface", "Usual (ms)", "Tenfold (ms)", "Server CPU, usual (ms)", "Server CPU, tenfold (ms)", "Its growth", "The job's", "Verdict")
	for _, g := range r.Growth {
		d.row(g.Feature, g.Interface, figure(medianMillis(g.Usual, elapsed)), figure(medianMillis(g.Tenfold, elapsed)),
			figure(medianMillis(g.Usual, serverCPU)), figure(medianMillis(g.Tenfold, serverCPU)),
			figure(g.factor())+"x", whole(g.Job)+"x", goal{value: g.factor() / g.Job, limit: growthLimit}.verdict())
	}
}
