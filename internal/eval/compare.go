package eval

import (
	"cmp"
	"context"
	"maps"
	"strconv"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Change is how a case went in one scorecard, beside another.
type Change string

// The changes, in the order in which they are listed.
const (
	Regressed Change = "regressed"
	Improved  Change = "improved"
	Changed   Change = "changed"
	Added     Change = "added"
	Removed   Change = "removed"
	Unchanged Change = "unchanged"
)

// Changes is every Change, in order.
var Changes = []Change{Regressed, Improved, Changed, Added, Removed, Unchanged}

func changeOf(base, head attempt.Verdict) Change {
	switch {
	case base == head:
		return Unchanged
	case base == "":
		return Added
	case head == "":
		return Removed
	case base == attempt.Passed:
		return Regressed
	case head == attempt.Passed:
		return Improved
	}
	return Changed
}

// ComparisonQuery asks how one scorecard differs from another.
type ComparisonQuery struct {
	ID     string `json:"id" maxLength:"128" doc:"The scorecard to compare with, such as the earlier." arg:""`
	Other  string `json:"other" maxLength:"128" doc:"The scorecard whose changes are shown." arg:""`
	Limit  int    `json:"limit,omitzero" minimum:"1" maximum:"1000" doc:"Most cases to list; by default 100."`
	Cursor string `json:"cursor,omitzero" maxLength:"2048" doc:"The nextCursor of the page before."`
}

// Comparison sets two scorecards side by side, by the ids of their cases.
type Comparison struct {
	Base       Scorecard      `json:"base"`
	Head       Scorecard      `json:"head"`
	Counts     map[Change]int `json:"counts" doc:"How many cases are regressed, improved, changed, added, removed and unchanged."`
	Cases      []Difference   `json:"cases" doc:"In that order."`
	NextCursor string         `json:"nextCursor,omitzero"`
}

// Difference is one case in two scorecards.
type Difference struct {
	CaseID string      `json:"caseId"`
	Change Change      `json:"change" enum:"regressed,improved,changed,added,removed,unchanged"`
	Base   *CaseResult `json:"base,omitzero"`
	Head   *CaseResult `json:"head,omitzero"`
}

var resultsAt = content.Scoped(`SELECT place, body FROM corbel_results WHERE tenant = $1 AND run_id = $2 AND place IN (SELECT CAST(value AS BIGINT) FROM LIST($3))`)

// Compare compares two scorecards.
func (s *Service) Compare(ctx context.Context, by *tenant.Principal, q ComparisonQuery) (c Comparison, _ error) {
	from, limit, err := placeIn(route.Paging{Limit: q.Limit, Cursor: q.Cursor})
	if err == nil {
		c.Base, err = s.GetScorecard(ctx, by, tenant.Ref{ID: q.ID})
	}
	if err == nil {
		c.Head, err = s.GetScorecard(ctx, by, tenant.Ref{ID: q.Other})
	}
	if err != nil {
		return c, err
	}
	t, ids := s.tenants.ContentOf(by), [2]string{c.Base.ID, c.Head.ID}
	r, err := s.rankings.of(ctx, t, ids, [2]int{c.Base.Done, c.Head.Done})
	if err != nil {
		return c, err
	}
	if c.Counts = maps.Clone(r.counts); from+limit < len(r.pairs) {
		c.NextCursor = route.Cursor(strconv.Itoa(from + limit))
	}
	c.Cases, err = differences(ctx, t, ids, r.pairs[min(from, len(r.pairs)):min(from+limit, len(r.pairs))])
	return c, err
}

// differences reads the results that some pairs stand for.
func differences(ctx context.Context, t content.Tenant, ids [2]string, pairs []pair) ([]Difference, error) {
	var byPlace [2]map[int32]*CaseResult
	for side, id := range ids {
		var places []string
		for _, p := range pairs {
			places = append(places, strconv.Itoa(int(p[side])))
		}
		results, err := t.Rows(ctx, resultsAt, (*CaseResult).columns, id, content.List(places))
		if err != nil {
			return nil, err
		}
		byPlace[side] = make(map[int32]*CaseResult)
		for i := range results {
			byPlace[side][int32(results[i].place)] = &results[i]
		}
	}
	all := make([]Difference, len(pairs))
	for i, p := range pairs {
		d := Difference{Base: byPlace[0][p[0]], Head: byPlace[1][p[1]]}
		if (d.Base == nil) != (p[0] == absent) || (d.Head == nil) != (p[1] == absent) {
			return nil, problem.New(problem.NotFound, "one of the scorecards is being deleted")
		}
		base, head := cmp.Or(d.Base, new(CaseResult)), cmp.Or(d.Head, new(CaseResult))
		d.CaseID, d.Change = cmp.Or(base.CaseID, head.CaseID), changeOf(base.Verdict, head.Verdict)
		all[i] = d
	}
	return all, nil
}
