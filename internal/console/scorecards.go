package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

func (c *Console) addScorecards() {
	const path = inWorkspace + "/scorecards"
	c.page(path, "scorecards", func(v *visit) (route.Listing[eval.Scorecard], error) {
		return v.call(tenantapi.ListScorecards, eval.ScorecardQuery{Dataset: strings.TrimSpace(v.Field("dataset")), Query: v.query()})
	})
	form := c.page(path+"/new", "start", func(v *visit) (choices, error) { return loadChoices(v, tenantapi.RunScorecard.Operation) })
	c.action(path+"/new", form, func(v *visit) error {
		card, err := v.call(tenantapi.RunScorecard, eval.ScorecardRequest{Dataset: spec.ParseRef(v.Field("dataset")), Means: v.means()})
		if err != nil {
			return err
		}
		return v.redirect(v.In("scorecards", card.ID))
	})
	card := c.page(path+"/{id}", "scorecard", loadScorecard)
	c.action(path+"/{id}", card, func(v *visit) error {
		_, err := v.call(tenantapi.CancelScorecard, v.ref())
		return v.finish(err, v.In("scorecards", v.ref().ID), "cancelled")
	})
	c.route("GET "+path+"/{id}/export", signedIn, func(v *visit) error {
		file, err := v.call(tenantapi.ExportScorecard, v.ref())
		if err == nil {
			v.Send(file)
		}
		return err
	})
	c.page(path+"/compare", "compare", func(v *visit) (comparison, error) {
		ids := v.R.URL.Query()["id"]
		if len(ids) != 2 {
			return comparison{}, problem.New(problem.BadRequest, "go back, tick two scorecards, and then compare them")
		}
		slices.Sort(ids) // the earlier is the base
		c, err := v.call(tenantapi.CompareScorecards, eval.ComparisonQuery{ID: ids[0], Other: ids[1], Limit: pageSize, Cursor: v.paging().Cursor})
		return comparison{c, eval.Changes, v.pagerAt(c.NextCursor)}, err
	})
}

type comparison struct {
	eval.Comparison
	Changes []eval.Change
	Pages   pager
}

// Shift returns how the pass rate moved, in points, or "" if either has none.
func (c comparison) Shift() string {
	if c.Base.PassRate == nil || c.Head.PassRate == nil {
		return ""
	}
	return fmt.Sprintf("%+.1f", 100*(*c.Head.PassRate-*c.Base.PassRate))
}

type scorecard struct {
	eval.Scorecard
	Cases route.Listing[eval.CaseResult]
	Trend *trend
}

func loadScorecard(v *visit) (s scorecard, err error) {
	if s.Scorecard, err = v.call(tenantapi.GetScorecard, v.ref()); err != nil {
		return s, err
	}
	if s.Cases, err = v.call(tenantapi.ListResults, eval.ResultQuery{Ref: v.ref(), Verdict: attempt.Verdict(v.Field("verdict")), Paging: v.paging()}); err != nil {
		return s, err
	}
	s.Trend, err = loadTrend(v, s.Scorecard)
	return s, err
}

// segment is one verdict's part of a bar, in percent.
type segment struct {
	Verdict  attempt.Verdict
	Count    int
	X, Width float64
}

// Segments divides a bar among the verdicts.
func (*visit) Segments(s eval.Summary) []segment {
	all := []segment{{Verdict: attempt.Passed, Count: s.Passed}, {Verdict: attempt.Failed, Count: s.Failed}, {Verdict: attempt.Errored, Count: s.Errored}, {Verdict: attempt.Unscored, Count: s.Unscored}}
	x := 0.0
	for i := range all {
		all[i].X, all[i].Width = x, 100*float64(all[i].Count)/float64(s.Total)
		x += all[i].Width
	}
	return all
}
