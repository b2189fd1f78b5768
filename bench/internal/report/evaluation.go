package report

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// The servers that list runs, and what they are asked.
const (
	FewRuns  System   = "Corbel, few runs"
	ManyRuns System   = "Corbel, many runs"
	ListRuns Scenario = "list-runs"
)

// Evaluation is what was measured of evaluation outside the rounds.
type Evaluation struct {
	// PerCase and Registration hold a time for each round, in milliseconds.
	PerCase, Registration []float64
	// Waits holds how long each of a small tenant's runs was queued, while another's cases each held a slot for Slot.
	Waits []float64
	Slot  float64
}

// Millis returns d in milliseconds.
func Millis(d time.Duration) float64 { return Micros(d) / 1000 }

func (r *Results) evaluationGoals() []goal {
	e, worst := r.Evaluation, math.NaN()
	if len(e.Waits) > 0 {
		worst = slices.Max(e.Waits)
	}
	return []goal{
		{name: "A case on the local runtime, with its shell", value: median(e.PerCase), limit: atMost(15, " ms")},
		{
			name:     "A small tenant's wait behind 10,000 cases, worst, against one slot's time",
			measured: fmt.Sprintf("%d runs: median %s ms, worst %s ms; a slot takes %s ms", len(e.Waits), figure(median(e.Waits)), figure(worst), figure(e.Slot)),
			value:    worst / e.Slot,
			limit:    atMost(1, "x"),
		},
		{name: "A dataset of 100,000 cases registers in", value: median(e.Registration) / 1000, limit: atMost(3, " s")},
		rateGoal("Listing runs, with a million", r.find(ManyRuns, ListRuns), r.find(FewRuns, ListRuns), noSlowdown),
	}
}
