package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

// newTokensPerSecond sets how many tokens are signed for a turn. If they run out, it ends early.
const newTokensPerSecond = 25_000

const (
	// writeConns and pacedConns let requests keep their pace while some of them wait.
	writeConns = 32
	pacedConns = 16
	floodConns = 32
)

// planCorbelOnly adds the trials of the chosen scenarios that no other system has.
func (r *run) planCorbelOnly(ctx context.Context, corbel *system.Corbel) error {
	planners := map[string]func(context.Context, *system.Corbel) error{
		"new-tokens": r.planNewTokens, "writes": r.planWrites, "flood": r.planFlood, "go-client": r.planGoClient, "exchange": r.planExchanges,
	}
	for _, scenario := range slices.Sorted(maps.Keys(planners)) {
		if r.runs(scenario) {
			if err := planners[scenario](ctx, corbel); err != nil {
				return fmt.Errorf("%s: %w", scenario, err)
			}
		}
	}
	return nil
}

func (r *run) planNewTokens(_ context.Context, corbel *system.Corbel) error {
	r.vary(report.Single, report.NewTokens).substitute = func(d time.Duration) (*load.Workload, error) {
		return corbel.PrepareNewTokens(r.questions(r.base, 1), int(d.Seconds()*newTokensPerSecond))
	}
	return nil
}

func (r *run) planWrites(_ context.Context, corbel *system.Corbel) error {
	writes, err := corbel.PrepareWrites()
	beside := &background{writes, writeConns, report.WritesPerSecond}
	r.vary(report.Single, report.SingleWriting).beside = beside
	r.vary(report.Latency, report.LatencyWriting).beside = beside
	return err
}

func (r *run) planFlood(ctx context.Context, corbel *system.Corbel) error {
	core, coreErr := corbel.PrepareSheddable(ctx, checkapi.CallerID, r.questions(r.base, 1))
	flood, floodErr := corbel.PrepareSheddable(ctx, checkapi.IntegrationID, r.questions(r.base, report.Batch1000.Size()))
	paced := r.vary(report.Latency, report.Paced)
	paced.Conns, paced.pace = pacedConns, report.PacedPerSecond
	for _, t := range []*trial{r.vary(report.Latency, report.LatencyFlooded), r.vary(report.Paced, report.PacedFlooded)} {
		t.workload, t.beside = core, &background{workload: flood, conns: floodConns}
	}
	return errors.Join(coreErr, floodErr)
}

func (r *run) planGoClient(ctx context.Context, corbel *system.Corbel) error {
	latency := []report.Scenario{report.Latency}
	return errors.Join(
		r.plan(ctx, entrant{name: report.GoClient, system: system.GoClient{Corbel: corbel, Level: slog.LevelInfo}}, r.base, latency),
		r.plan(ctx, entrant{name: report.GoClientUnlogged, system: system.GoClient{Corbel: corbel, Level: slog.LevelWarn}}, r.base, latency))
}

func (r *run) planExchanges(ctx context.Context, corbel *system.Corbel) error {
	questions := r.questions(r.base, 1)
	workload, err := corbel.PrepareExchanges(ctx, questions)
	r.trials = append(r.trials, &trial{System: report.Corbel, Scenario: report.Exchange, Conns: r.Conns, workload: workload, profiler: corbel})
	r.vary(report.Exchange, report.ExchangeNew).substitute = func(d time.Duration) (*load.Workload, error) {
		return corbel.PrepareNewExchanges(questions, int(d.Seconds()*newTokensPerSecond))
	}
	return err
}

// vary adds a copy of Corbel's trial of one scenario under another's name.
func (r *run) vary(from, to report.Scenario) *trial {
	original := slices.IndexFunc(r.trials, func(t *trial) bool { return t.System == report.Corbel && t.Scenario == from })
	varied := *r.trials[original]
	varied.Scenario = to
	r.trials = append(r.trials, &varied)
	return &varied
}
