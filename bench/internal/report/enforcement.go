package report

import (
	"fmt"

	"github.com/corbel-iam/corbel/bench/internal/load"
)

func (r *Results) enforcementGoals() []goal {
	latency := r.find(Corbel, Latency)
	unlogged := addedGoal("For context, the same with its log off", r.find(GoClientUnlogged, Latency), latency)
	unlogged.context = true
	return []goal{
		floodGoal("A core caller's p99 in a flood against quiet, one connection", r.find(Corbel, LatencyFlooded), latency),
		floodGoal("A core caller's p99 in a flood against quiet, paced", r.find(Corbel, PacedFlooded), r.find(Corbel, Paced)),
		addedGoal("What the Go client adds to a check, p50", r.find(GoClient, Latency), latency),
		unlogged,
	}
}

func addedGoal(name string, through, raw *Series) goal {
	return goal{
		name:     name,
		measured: fmt.Sprintf("%s µs against %s µs on a raw connection", figure(through.p50()), figure(raw.p50())),
		value:    through.p50() - raw.p50(),
		limit:    atMost(15, " µs"),
	}
}

// floodGoal is missed if any of the core caller's checks was shed.
func floodGoal(name string, flooded, quiet *Series) goal {
	g := latencyGoal(name, flooded.p99(), quiet.p99(), 2)
	core, flood := total(flooded.Rounds), total(flooded.Beside)
	g.measured += fmt.Sprintf(", %d of %s checks shed; the flood got %s decisions/s, with %s of %s batches shed", core.Shed, whole(float64(core.Requests)),
		whole(flooded.besideRate()*float64(Batch1000.Size())), whole(float64(flood.Shed)), whole(float64(flood.Requests)))
	g.void = core.Shed > 0
	return g
}

func total(rounds []load.Result) (sum load.Result) {
	for _, round := range rounds {
		sum.Requests, sum.Shed = sum.Requests+round.Requests, sum.Shed+round.Shed
	}
	return sum
}
