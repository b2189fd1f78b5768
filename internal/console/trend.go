package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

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
	like, err := v.call(tenantapi.ListScorecards, eval.ScorecardQuery{
		Dataset: of.Dataset.ID, Harness: of.Harness.ID, Limit: trendScorecards,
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
