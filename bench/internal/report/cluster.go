package report

import (
	"fmt"
	"math"
	"slices"
	"time"
)

func (r *Results) clusterGoals() []goal {
	cluster, seed := Cluster{}, math.NaN()
	if r.Cluster != nil {
		cluster, seed = *r.Cluster, r.Cluster.Seed.Seconds()
	}
	delays := in(time.Millisecond, cluster.Propagation)
	three, one := r.find(ThreeVoters, GrantWrites), r.find(OneVoter, GrantWrites)
	return []goal{
		{
			name:     "From a write's acknowledgement to its effect on a replica, p99",
			measured: fmt.Sprintf("%d writes: median %s ms, worst %s ms", len(delays), figure(median(delays)), figure(percentile(delays, 100))),
			value:    percentile(delays, 99),
			limit:    atMost(5, " ms"),
		},
		cluster.Failover.goal(),
		{name: "Large cloud, a new replica ready in", measured: whole(float64(cluster.SeedGrants)) + " grants", value: seed, limit: atMost(20, " s")},
		rateGoal("Single checks, a replica against a voter", r.find(Replica, Single), r.find(Voter, Single), 0.95),
		{
			name:     "Durable single-grant writes",
			measured: fmt.Sprintf("three voters and a replica, %d connections; one voter alone takes %s/s", three.Conns, whole(one.rate())),
			value:    three.rate(),
			limit:    atLeast(5000, "/s"),
		},
	}
}

func (f Failover) goal() goal {
	resumed := in(time.Second, f.Resumed)
	return goal{
		name: "Writes resume after the leader is killed, worst, with no check refused",
		measured: fmt.Sprintf("%d kills: median %s s; a replica answered %s checks and refused %d, the slowest in %s ms",
			len(resumed), figure(median(resumed)), whole(float64(f.Answered)), f.Refused, figure(Micros(f.SlowestCheck)/1000)),
		value: percentile(resumed, 100),
		limit: atMost(2, " s"),
		void:  f.Refused > 0,
	}
}

// in returns each duration as a number of units.
func in(unit time.Duration, durations []time.Duration) []float64 {
	values := make([]float64, len(durations))
	for i, d := range durations {
		values[i] = float64(d) / float64(unit)
	}
	return values
}

func percentile(values []float64, p int) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[min(len(values)*p/100, len(values)-1)]
}
