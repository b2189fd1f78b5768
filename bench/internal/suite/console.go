package suite

import (
	"context"
	"fmt"

	"github.com/corbel-iam/corbel/bench/internal/report"
)

func (r *run) setUpConsole(ctx context.Context) error {
	if !r.measures("console") {
		return nil
	}
	server, err := r.startEvaluation(ctx, "console")
	if err != nil {
		return err
	}
	shrink := map[string]int{"medium": 1, "small": 10}[r.Cloud]
	pages, err := server.PreparePages(ctx, r.issuer, 50_000/shrink, 1_000_000/shrink)
	if err != nil {
		return fmt.Errorf("%s: %w", report.Console, err)
	}
	for _, p := range pages {
		series := report.Series{System: report.Console, Scenario: report.Scenario("page-" + p.Name), Conns: 1}
		r.trials = append(r.trials, &trial{Series: series, workload: p.Workload, profiler: server})
	}
	return nil
}
