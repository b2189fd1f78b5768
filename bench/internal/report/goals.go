package report

import (
	"fmt"
	"math"
	"slices"
)

// minWriteShare is how much of the write pace a run must achieve to count as under that load.
// The measured time includes the last commit, so even a server that keeps up falls a little short.
const minWriteShare = 0.95

// goal is one row of the goal table: a value, which is NaN if unmeasured, held to a limit.
type goal struct {
	name     string
	measured string
	value    float64
	limit    limit
	// void marks a value that was taken while another of the goal's conditions did not hold.
	void bool
	// context marks a row that only informs: its limit has a unit and no bound.
	context bool
}

type limit struct {
	bound   float64
	unit    string
	atLeast bool
}

func atLeast(bound float64, unit string) limit { return limit{bound, unit, true} }
func atMost(bound float64, unit string) limit  { return limit{bound, unit, false} }

func (l limit) String() string {
	if l.atLeast {
		return fmt.Sprintf("at least %g%s", l.bound, l.unit)
	}
	return fmt.Sprintf("at most %g%s", l.bound, l.unit)
}

func (g goal) verdict() string {
	switch {
	case math.IsNaN(g.value):
		return "not measured"
	case g.context:
		return ""
	case g.void, g.limit.atLeast && g.value < g.limit.bound, !g.limit.atLeast && g.value > g.limit.bound:
		return "**missed**"
	default:
		return "met"
	}
}

func (r *Results) goals() []goal {
	single, batch := r.find(Corbel, Single), r.find(Corbel, Batch1000)
	latency, bareLatency := r.find(Corbel, Latency), r.find(Bare, Latency)
	apply, ready, resident, records := math.NaN(), math.NaN(), math.NaN(), math.NaN()
	if large := r.Large; large != nil {
		apply, ready = large.Apply.Seconds(), large.Ready.Seconds()
		resident, records = float64(large.ResidentBytes)/1e6, float64(large.Records)
	}
	return slices.Concat([]goal{
		rateGoal("Single checks, against the bare server", single, r.find(Bare, Single), 0.8),
		rateGoal("Single checks, against the best cached peer", single, r.bestCachedPeer(Single), 2),
		r.newTokenGoal(),
		r.verificationCost(),
		{name: "Batches of 1,000, server CPU a decision", value: batch.cpu(), limit: atMost(0.5, " µs")},
		rateGoal("Batches of 1,000, against the best cached peer", batch, r.bestCachedPeer(Batch1000), 6),
		latencyGoal("One connection, p50 against the bare server", latency.p50(), bareLatency.p50(), 1.4),
		latencyGoal("One connection, p99 against the bare server", latency.p99(), bareLatency.p99(), 2),
		writeGoal("p99 with writes against quiet, one connection", r.find(Corbel, LatencyWriting), latency),
		writeGoal("p99 with writes against quiet, saturated", r.find(Corbel, SingleWriting), single),
		rateGoal("Large cloud, single checks", r.find(CorbelLarge, Single), single, 0.7),
		rateGoal("Large cloud, batches of 1,000", r.find(CorbelLarge, Batch1000), batch, 0.5),
		rateGoal("Huge cloud, single checks", r.find(CorbelHuge, Single), single, 0.5),
		rateGoal("Huge cloud, batches of 1,000", r.find(CorbelHuge, Batch1000), batch, 0.5),
		r.hugeMemoryGoal(),
		{name: "Keystone by queries, one connection, p50", value: r.find(KeystoneQueries, Latency).p50(), limit: atMost(1000, " µs")},
		rateGoal("Keystone by queries, single checks against OpenFGA", r.find(KeystoneQueries, Single), r.find(OpenFGA, Single), 2),
		rateGoal("Keystone by queries, single checks against SpiceDB", r.find(KeystoneQueries, Single), r.find(SpiceDB, Single), 2),
		rateGoal("Keystone by index, single checks", r.find(KeystoneIndex, Single), single, 0.9),
		rateGoal("Keystone by index, batches of 1,000", r.find(KeystoneIndex, Batch1000), batch, 0.9),
		rateGoal("Hard cloud, single checks", r.find(CorbelHard, Single), single, 0.7),
		rateGoal("Hard cloud, batches of 1,000", r.find(CorbelHard, Batch1000), batch, 0.5),
		{name: "Large cloud, applied in", measured: whole(records) + " records", value: apply, limit: atMost(30, " s")},
		{name: "Large cloud, ready after a restart", value: ready, limit: atMost(5, " s")},
		{name: "Large cloud, resident then", value: resident, limit: atMost(500, " MB")},
	}, r.clusterGoals(), r.credentialGoals(), r.enforcementGoals(), r.evaluationGoals(), r.consoleGoals(), r.growthGoals())
}

func (r *Results) hugeMemoryGoal() goal {
	g := goal{name: "Huge cloud, most resident", value: math.NaN(), limit: atMost(4000, " MB")}
	if huge := r.Huge; huge != nil {
		g.value = float64(huge.PeakBytes) / 1e6
		g.measured = fmt.Sprintf("%s records, applied in %.0f s; ready %.1f s after a restart", whole(float64(huge.Records)), huge.Apply.Seconds(), huge.Ready.Seconds())
	}
	return g
}

func (r *Results) bestCachedPeer(scenario Scenario) *Series {
	best, other := r.find(OpenFGACached, scenario), r.find(SpiceDBCached, scenario)
	if len(best.Rounds) == 0 || other.rate() > best.rate() {
		return other
	}
	return best
}

func (r *Results) newTokenGoal() goal {
	fresh, reused, verify := r.find(Corbel, NewTokens).cpu(), r.find(Corbel, Single).cpu(), median(r.Verify)
	return goal{
		name:     "Every token new, server CPU beyond one verification",
		measured: fmt.Sprintf("%s µs new, %s µs reused, %s µs to verify", figure(fresh), figure(reused), figure(verify)),
		value:    fresh - reused - verify,
		limit:    atMost(10, " µs"),
	}
}

func (r *Results) verificationCost() goal {
	verifying, bare := r.find(BareVerifying, Single).cpu(), r.find(Bare, Single).cpu()
	return goal{
		name:     "For context, one verification inside the bare server",
		measured: fmt.Sprintf("%s µs verifying, %s µs bare", figure(verifying), figure(bare)),
		value:    verifying - bare,
		limit:    limit{unit: " µs"},
		context:  true,
	}
}

func rateGoal(name string, ours, other *Series, ratio float64) goal {
	return goal{
		name:     name,
		measured: fmt.Sprintf("%s/s against %s/s (%s)", whole(ours.rate()), whole(other.rate()), other.System),
		value:    ours.rate() / other.rate(),
		limit:    atLeast(ratio, "x"),
	}
}

func latencyGoal(name string, ours, other, ratio float64) goal {
	return goal{
		name:     name,
		measured: fmt.Sprintf("%s µs against %s µs", figure(ours), figure(other)),
		value:    ours / other,
		limit:    atMost(ratio, "x"),
	}
}

func writeGoal(name string, writing, quiet *Series) goal {
	g := latencyGoal(name, writing.p99(), quiet.p99(), 2)
	g.measured += fmt.Sprintf(", at %s of %d writes/s", whole(writing.besideRate()), WritesPerSecond)
	g.void = writing.besideRate() < minWriteShare*WritesPerSecond
	return g
}
