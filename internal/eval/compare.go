package eval

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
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

// mark is a case's verdict, and its place in its scorecard.
type mark struct {
	caseID  string
	verdict attempt.Verdict
	place   int
}

var (
	readMarks = content.Scoped(`SELECT case_id, verdict, place FROM corbel_results WHERE tenant = $1 AND run_id = $2 ORDER BY verdict, place`)
	resultsAt = content.Scoped(`SELECT place, body FROM corbel_results WHERE tenant = $1 AND run_id = $2 AND place IN (SELECT CAST(value AS BIGINT) FROM LIST($3))`)
)

// Compare compares two scorecards.
func (s *Service) Compare(ctx context.Context, by *tenant.Principal, q ComparisonQuery) (c Comparison, _ error) {
	t, ids := s.tenants.ContentOf(by), [2]string{q.ID, q.Other}
	from, limit, err := placeIn(route.Paging{Limit: q.Limit, Cursor: q.Cursor})
	pairs := make(map[string][2]mark)
	for side, card := range []*Scorecard{&c.Base, &c.Head} {
		if err == nil {
			*card, err = s.GetScorecard(ctx, by, tenant.Ref{ID: ids[side]})
		}
		if err != nil {
			return c, err
		}
		var marks []mark
		marks, err = content.Rows(ctx, t, readMarks, func(m *mark) []any { return []any{&m.caseID, &m.verdict, &m.place} }, card.ID)
		for _, m := range marks {
			pair := pairs[m.caseID]
			pair[side] = m
			pairs[m.caseID] = pair
		}
	}
	byChange := make(map[Change][][2]mark)
	for _, pair := range pairs {
		change := changeOf(pair[0].verdict, pair[1].verdict)
		byChange[change] = append(byChange[change], pair)
	}
	var ordered [][2]mark
	c.Counts = make(map[Change]int)
	for _, change := range Changes {
		group := byChange[change]
		slices.SortFunc(group, func(x, y [2]mark) int { return cmp.Or(x[1].place-y[1].place, x[0].place-y[0].place) })
		c.Counts[change], ordered = len(group), append(ordered, group...)
	}
	if from+limit < len(ordered) {
		c.NextCursor = route.Cursor(strconv.Itoa(from + limit))
	}
	if err == nil {
		c.Cases, err = differences(ctx, t, ids, ordered[min(from, len(ordered)):min(from+limit, len(ordered))])
	}
	return c, err
}

// differences reads the results that some pairs stand for.
func differences(ctx context.Context, t content.Tenant, ids [2]string, pairs [][2]mark) ([]Difference, error) {
	var byCase [2]map[string]*CaseResult
	for side, id := range ids {
		var places []string
		for _, pair := range pairs {
			places = append(places, strconv.Itoa(pair[side].place))
		}
		results, err := content.Rows(ctx, t, resultsAt, (*CaseResult).columns, id, content.List(places))
		if err != nil {
			return nil, err
		}
		byCase[side] = make(map[string]*CaseResult)
		for i := range results {
			byCase[side][results[i].CaseID] = &results[i]
		}
	}
	all := make([]Difference, len(pairs))
	for i, pair := range pairs {
		id := cmp.Or(pair[0].caseID, pair[1].caseID)
		all[i] = Difference{id, changeOf(pair[0].verdict, pair[1].verdict), byCase[0][id], byCase[1][id]}
	}
	return all, nil
}
