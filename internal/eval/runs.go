package eval

import (
	"cmp"
	"context"
	"fmt"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// RunRequest asks for a harness to be run on one case.
type RunRequest struct {
	Means `embed:""`
	Case  spec.Case `json:"case" embed:""`
}

// Run describes a run. In a list it lacks its case, and all of its outcome but the verdict.
type Run struct {
	Progress
	Case       *spec.Case      `json:"case,omitzero"`
	Verdict    attempt.Verdict `json:"verdict,omitzero" enum:"passed,failed,errored,unscored"`
	Score      *float64        `json:"score,omitzero"`
	Reason     string          `json:"reason,omitzero"`
	Output     *string         `json:"output,omitzero"`
	Log        string          `json:"log,omitzero" doc:"The end of a command's standard error."`
	DurationMS int64           `json:"durationMs,omitzero"`
}

func (r *record) run() Run {
	run := Run{Progress: r.Progress}
	for verdict, count := range r.summary.byVerdict() {
		if *count > 0 {
			run.Verdict = verdict
		}
	}
	return run
}

// SubmitRun queues a run.
func (s *Service) SubmitRun(ctx context.Context, by *tenant.Principal, request RunRequest) (Run, error) {
	request.Case.ID = cmp.Or(request.Case.ID, "1")
	if err := request.Case.Check(nil); err != nil {
		return Run{}, invalid(fmt.Errorf("case: %w", err))
	}
	order, err := s.order(ctx, by, request.Means)
	if order.CaseID = request.Case.ID; err != nil {
		return Run{}, err
	}
	r, err := s.submit(ctx, by, runKind, order, 1, encode(request.Case))
	if err != nil {
		return Run{}, err
	}
	return r.run(), nil
}

var readInput = content.Scoped(`SELECT input FROM corbel_runs WHERE tenant = $1 AND kind = 'run' AND id = $2`)

func inputOf(ctx context.Context, t content.Tenant, runID string) ([]spec.Case, error) {
	return t.Rows(ctx, readInput, func(c *spec.Case) []any { return []any{content.JSON(c)} }, runID)
}

// GetRun describes a run, with its output once it has one.
func (s *Service) GetRun(ctx context.Context, by *tenant.Principal, ref tenant.Ref) (Run, error) {
	t := s.tenants.ContentOf(by)
	r, err := recordIn(ctx, t, runKind, ref.ID)
	if err != nil {
		return Run{}, err
	}
	run := r.run()
	input, err := inputOf(ctx, t, r.ID)
	if len(input) > 0 {
		run.Case = &input[0]
	}
	if err != nil || run.Verdict == "" {
		return run, err
	}
	results, err := resultsOf(ctx, t, r.ID, "", 0, 1)
	for _, result := range results {
		run.Score, run.Reason, run.Output, run.Log, run.DurationMS = result.Score, result.Reason, &result.Output, result.Log, result.DurationMS
	}
	return run, err
}

// Runs lists the active workspace's runs, the latest first.
func (s *Service) Runs(ctx context.Context, by *tenant.Principal, q Query) (route.Listing[Run], error) {
	list, err := s.records(ctx, by, runKind, q, "")
	return mapped(list, (*record).run), err
}

// CancelRun stops a run.
func (s *Service) CancelRun(ctx context.Context, by *tenant.Principal, ref tenant.Ref) (Run, error) {
	r, err := s.cancel(ctx, by, runKind, ref.ID)
	if err != nil {
		return Run{}, err
	}
	return r.run(), nil
}
