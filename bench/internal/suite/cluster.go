package suite

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

const (
	// propagationPairs is how many times a grant is written and deleted.
	propagationPairs = 300
	leaderKills      = 5
	grantWriteConns  = 128
	// maxGrantWritesPerSecond sets how many writes are prepared for the rounds.
	maxGrantWritesPerSecond = 100_000
)

// findDataplane builds the replicas' program, or finds it beside the binary of --corbel.
func (r *run) findDataplane(ctx context.Context) (err error) {
	switch {
	case !r.measures("cluster"):
	case r.Corbel == "":
		r.dataplane, err = r.build(ctx, "..", "./cmd/corbel-dataplane")
	default:
		r.dataplane, err = exec.LookPath(filepath.Join(filepath.Dir(r.Corbel), "corbel-dataplane"))
	}
	return err
}

func (r *run) setUpCluster(ctx context.Context, data *dataset) error {
	if !r.measures("cluster") {
		return nil
	}
	founder, err := r.startCorbel(ctx, "cluster", data)
	if err != nil {
		return err
	}
	slog.Info("joining two voters and a replica")
	if r.cluster, err = system.StartCluster(ctx, founder); err != nil {
		return err
	}
	for _, e := range []entrant{{name: report.Voter, system: r.cluster.Voter()}, {name: report.Replica, system: r.cluster.Replica()}} {
		if err := r.plan(ctx, e, data, []report.Scenario{report.Single}); err != nil {
			return err
		}
	}
	return nil
}

// measureCluster comes after the rounds, because it kills nodes and then changes the answers.
func (r *run) measureCluster(ctx context.Context) (err error) {
	if r.cluster == nil {
		return nil
	}
	measured := &report.Cluster{}
	r.results.Cluster = measured
	slog.Info("timing writes' effect on the replica")
	if measured.Propagation, err = r.cluster.Propagation(ctx, propagationPairs); err != nil {
		return err
	}
	slog.Info("killing leaders")
	if measured.Failover, err = r.cluster.Failover(ctx, leaderKills, r.questions(r.base, 1)); err != nil {
		return err
	}
	if err := r.measureGrantWrites(ctx); err != nil {
		return err
	}
	if r.large == nil {
		if r.large, err = r.startCorbel(ctx, "large", r.newDataset("large", baseShapes[r.Cloud].Large())); err != nil {
			return err
		}
	}
	slog.Info("seeding a replica", "system", "large")
	measured.Seed, measured.SeedGrants, err = r.large.Seed(ctx, r.Seed)
	return err
}

func (r *run) measureGrantWrites(ctx context.Context) error {
	alone, err := r.startCorbel(ctx, "one-voter", r.base)
	if err != nil {
		return err
	}
	seconds := float64(r.Rounds) * r.Seconds * (1 + 1.0/warmUpDivisor)
	writes, err := checkapi.GrantRequests(r.base.cloud.AbsentGrants(int(seconds * maxGrantWritesPerSecond)))
	if err != nil {
		return err
	}
	series := func(name report.System) report.Series {
		return report.Series{System: name, Scenario: report.GrantWrites, Conns: grantWriteConns}
	}
	trials := []*trial{
		{Series: series(report.ThreeVoters), workload: r.cluster.WriteEach(writes), profiler: r.cluster},
		{Series: series(report.OneVoter), workload: alone.WriteEach(writes), profiler: alone},
	}
	if err := r.alternate(ctx, trials); err != nil {
		return err
	}
	return r.saveProfiles(ctx, trials)
}
