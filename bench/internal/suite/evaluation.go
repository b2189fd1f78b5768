package suite

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

func (r *run) startEvaluation(ctx context.Context, name string) (*system.Evaluation, error) {
	program, err := r.corbelProgram(ctx)
	if err != nil {
		return nil, err
	}
	slog.Info("loading", "system", name)
	return system.StartEvaluation(ctx, &r.group, system.CorbelConfig{Name: name, Program: program})
}

func (r *run) setUpListings(ctx context.Context) error {
	if !r.measures("evaluation") {
		return nil
	}
	for _, l := range []struct {
		label report.System
		name  string
		runs  int
	}{{report.FewRuns, "few-runs", 1000}, {report.ManyRuns, "many-runs", map[string]int{"medium": 1_000_000, "small": 100_000}[r.Cloud]}} {
		server, err := r.startEvaluation(ctx, l.name)
		if err != nil {
			return err
		}
		workload, err := server.PrepareListings(ctx, l.runs)
		if err != nil {
			return fmt.Errorf("%s: %w", l.label, err)
		}
		r.trials = append(r.trials, &trial{System: l.label, Scenario: report.ListRuns, Conns: 1, workload: workload, profiler: server})
	}
	return nil
}

func (r *run) measureEvaluation(ctx context.Context) error {
	if !r.measures("evaluation") {
		return nil
	}
	server, err := r.startEvaluation(ctx, "evaluation")
	if err != nil {
		return err
	}
	e := &r.results.Evaluation
	if e.PerCase, err = server.TimeCases(ctx, r.Rounds); err != nil {
		return err
	}
	if e.Waits, e.Slot, err = server.TimeWaits(ctx); err != nil {
		return err
	}
	e.Registration, err = server.TimeRegistrations(ctx, r.Rounds)
	return err
}
