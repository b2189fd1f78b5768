package console

import (
	"cmp"
	"fmt"
	"maps"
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
	page(c, path, "scorecards", func(v *visit) (route.Listing[eval.Scorecard], error) {
		return call(v, tenantapi.ListScorecards, eval.ScorecardQuery{Dataset: strings.TrimSpace(v.Field("dataset")), Query: v.query()})
	})
	form := page(c, path+"/new", "start", func(v *visit) (choices, error) { return loadChoices(v, tenantapi.RunScorecard.Operation) })
	c.action(path+"/new", form, func(v *visit) error {
		card, err := call(v, tenantapi.RunScorecard, eval.ScorecardRequest{Dataset: spec.ParseRef(v.Field("dataset")), Means: v.means()})
		if err != nil {
			return err
		}
		return v.redirect(v.In("scorecards", card.ID))
	})
	card := page(c, path+"/{id}", "scorecard", loadScorecard)
	c.action(path+"/{id}", card, func(v *visit) error {
		_, err := call(v, tenantapi.CancelScorecard, v.ref())
		return v.finish(err, v.In("scorecards", v.ref().ID), "cancelled")
	})
	c.route("GET "+path+"/{id}/export", signedIn, func(v *visit) error {
		file, err := call(v, tenantapi.ExportScorecard, v.ref())
		if err == nil {
			v.Send(file)
		}
		return err
	})
	page(c, path+"/compare", "compare", func(v *visit) (comparison, error) {
		ids := v.R.URL.Query()["id"]
		if len(ids) != 2 {
			return comparison{}, problem.New(problem.BadRequest, "go back, tick two scorecards, and then compare them")
		}
		slices.Sort(ids) // the earlier is the base
		c, err := call(v, tenantapi.CompareScorecards, eval.ComparisonQuery{ID: ids[0], Other: ids[1], Limit: pageSize, Cursor: v.paging().Cursor})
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
	if s.Scorecard, err = call(v, tenantapi.GetScorecard, v.ref()); err != nil {
		return s, err
	}
	if s.Cases, err = call(v, tenantapi.ListResults, eval.ResultQuery{Ref: v.ref(), Verdict: attempt.Verdict(v.Field("verdict")), Paging: v.paging()}); err != nil {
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

// trend is a harness's pass rate on one dataset, by its version.
type trend struct {
	Harness, Dataset string
	Bars             []bar
	// Before is the id of the latest earlier scorecard on that dataset, if there is one.
	Before string
}

// bar is one version's latest scorecard. Its measures are in percent of the chart.
type bar struct {
	Version, Href string
	Rate          float64
	X, Y, Height  float64
	Current       bool
}

// A trend is drawn from so many of the latest scorecards, and has up to so many bars.
const trendScorecards, trendBars = 100, 8

// loadTrend returns the trend that a scorecard is part of.
func loadTrend(v *visit, of eval.Scorecard) (*trend, error) {
	like, err := call(v, tenantapi.ListScorecards, eval.ScorecardQuery{
		Dataset: of.Dataset.ID, Query: eval.Query{Harness: of.Harness.ID, Paging: route.Paging{Limit: trendScorecards}},
	})
	t := &trend{Harness: of.Harness.ID, Dataset: of.Dataset.ID + "@" + of.Dataset.Version}
	byVersion := make(map[string]eval.Scorecard)
	for _, card := range append([]eval.Scorecard{of}, like.Items...) {
		// Rates on other cases, or by another judge, would not be comparable.
		if card.PassRate == nil || *card.Dataset != *of.Dataset || card.Harness.Owner != of.Harness.Owner || *cmp.Or(card.Judge, new(spec.Pin)) != *cmp.Or(of.Judge, new(spec.Pin)) {
			continue
		}
		if _, seen := byVersion[card.Harness.Version]; !seen {
			byVersion[card.Harness.Version] = card
		}
		if t.Before == "" && card.ID < of.ID {
			t.Before = card.ID
		}
	}
	versions := slices.Collect(maps.Keys(byVersion))
	spec.SortVersions(versions)
	versions = versions[max(0, len(versions)-trendBars):]
	for i, version := range versions {
		const top, height = 12, 72
		card := byVersion[version]
		t.Bars = append(t.Bars, bar{
			Version: version, Href: v.In("scorecards", card.ID), Rate: *card.PassRate, Current: card.ID == of.ID,
			X: 100 * (float64(i) + 0.5) / float64(len(versions)), Y: top + height*(1-*card.PassRate), Height: height * *card.PassRate,
		})
	}
	return t, err
}
