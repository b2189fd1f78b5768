package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

var sideBySide = []System{Corbel, CorbelNoIndex, KeystoneQueries, KeystoneIndex, CorbelLarge, CorbelHuge, CorbelHard, Voter, Replica, Bare, Memcached, OpenFGA, SpiceDB, OpenFGACached, SpiceDBCached}

// Markdown returns the report.
func (r *Results) Markdown() string {
	var d document
	fmt.Fprintf(&d, "# Corbel benchmark\n\n%s\n", r.Conditions)

	d.table("Goals", "Goal", "Measured", "Result", "Limit", "Verdict")
	for _, g := range r.goals() {
		measured, result := g.measured, figure(g.value)+g.limit.unit
		if math.IsNaN(g.value) {
			measured, result = "", ""
		}
		bound := g.limit.String()
		if g.context {
			bound = ""
		}
		d.row(g.name, measured, result, bound, g.verdict())
	}

	r.growthTable(&d)

	d.table("Side by side", "Decisions a second", "Single", "Batch of 50", "Batch of 1,000", "p50, one connection (µs)", "p99, one connection (µs)")
	for _, system := range sideBySide {
		if slices.ContainsFunc(r.Series, func(s *Series) bool { return s.System == system }) {
			latency := r.find(system, Latency)
			d.row(string(system), whole(r.find(system, Single).rate()), whole(r.find(system, Batch50).rate()),
				whole(r.find(system, Batch1000).rate()), figure(latency.p50()), figure(latency.p99()))
		}
	}

	d.table("Every series", "Scenario", "System", "Connections", "Decisions a second", "Slowest round", "Fastest round",
		"Server CPU a decision (µs)", "p50 (µs)", "p99 (µs)")
	for _, s := range r.Series {
		d.row(string(s.Scenario), string(s.System), strconv.Itoa(s.Conns), whole(s.rate()),
			whole(slices.Min(s.rates())), whole(slices.Max(s.rates())), figure(s.cpu()), figure(s.p50()), figure(s.p99()))
	}
	d.WriteString("\nServer CPU leaves out the peers' PostgreSQL. Percentiles are of whole requests. Where a request is no check, read requests for decisions. The CPU includes any writes or flood beside, and in grant-writes is that of all nodes.\n")

	d.table("Requests", "Cloud", "Targets a request", "Distinct requests", "Decisions allowed")
	for _, q := range r.Questions {
		d.row(q.Cloud, whole(float64(q.Size)), whole(float64(q.Count)), fmt.Sprintf("%.1f%%", 100*q.AllowedShare))
	}
	return d.String()
}

type document struct{ strings.Builder }

func (d *document) table(title string, columns ...string) {
	fmt.Fprintf(d, "\n## %s\n\n", title)
	d.row(columns...)
	d.row(slices.Repeat([]string{"---"}, len(columns))...)
}

func (d *document) row(cells ...string) {
	fmt.Fprintf(d, "| %s |\n", strings.Join(cells, " | "))
}

// whole formats a count with separators, and NaN as nothing.
func whole(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return humanize.Comma(int64(math.Round(v)))
}

// figure formats a measurement to at least three significant digits.
func figure(v float64) string {
	if math.Abs(v) < 99.95 {
		return fmt.Sprintf("%#.3g", v)
	}
	return whole(v)
}
