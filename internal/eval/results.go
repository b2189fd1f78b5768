package eval

import (
	"cmp"
	"context"
	"strconv"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// maxKeptBytes bounds the output that a scorecard keeps of each case, and maxShownBytes its copy of the case.
const (
	maxKeptBytes  = 32 << 10
	maxShownBytes = 4 << 10
)

// CaseResult is how one case of a scorecard went.
type CaseResult struct {
	CaseID   string  `json:"caseId"`
	Task     string  `json:"task" doc:"Its first 4 KiB."`
	Expected *string `json:"expected,omitzero" doc:"Its first 4 KiB."`
	attempt.Outcome

	place int
}

func resultOf(r *record, c spec.Case, o attempt.Outcome) CaseResult {
	result := CaseResult{CaseID: c.ID, Outcome: o}
	if result.Task, _ = attempt.Clip(c.Task, maxShownBytes); c.Expected != nil {
		expected, _ := attempt.Clip(*c.Expected, maxShownBytes)
		result.Expected = &expected
	}
	if r.kind == scorecardKind {
		result.Output, result.Truncated = attempt.Clip(o.Output, maxKeptBytes)
	}
	return result
}

func (r *CaseResult) columns() []any { return []any{&r.place, content.JSON(r)} }

var (
	allResults  = content.Scoped(`SELECT place, body FROM corbel_results WHERE tenant = $1 AND run_id = $2 AND place >= $3 ORDER BY place LIMIT $4`)
	someResults = content.Scoped(`SELECT place, body FROM corbel_results WHERE tenant = $1 AND run_id = $2 AND verdict = $5 AND place >= $3 ORDER BY place LIMIT $4`)
)

// resultsOf returns a record's results from a place on. An empty verdict stands for all.
func resultsOf(ctx context.Context, t content.Tenant, id string, verdict attempt.Verdict, from, limit int) ([]CaseResult, error) {
	if verdict == "" {
		return t.Rows(ctx, allResults, (*CaseResult).columns, id, from, limit)
	}
	return t.Rows(ctx, someResults, (*CaseResult).columns, id, from, limit, string(verdict))
}

// ResultQuery asks for a page of a scorecard's results.
type ResultQuery struct {
	tenant.Ref   `embed:""`
	Verdict      attempt.Verdict `json:"verdict,omitzero" pattern:"^(passed|failed|errored|unscored)$" doc:"Only those that are passed, failed, errored or unscored."`
	route.Paging `embed:""`
}

// Results lists the cases of a scorecard that have a verdict, in the dataset's order.
func (s *Service) Results(ctx context.Context, by *tenant.Principal, q ResultQuery) (list route.Listing[CaseResult], _ error) {
	t := s.tenants.ContentOf(by)
	from, limit, pageErr := placeIn(q.Paging)
	if _, err := recordIn(ctx, t, scorecardKind, q.ID); err != nil || pageErr != nil {
		return list, cmp.Or(err, pageErr)
	}
	results, err := resultsOf(ctx, t, q.ID, q.Verdict, from, limit+1)
	return route.Cut(results, limit, func(r CaseResult) string { return strconv.Itoa(r.place + 1) }), err
}
