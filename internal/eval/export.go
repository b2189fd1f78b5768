package eval

import (
	"cmp"
	"context"
	"encoding/csv"
	"io"
	"regexp"
	"strconv"

	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Export returns a scorecard's results as CSV.
func (s *Service) Export(ctx context.Context, by *tenant.Principal, ref tenant.Ref) (route.Download, error) {
	t := s.tenants.ContentOf(by)
	if _, err := recordIn(ctx, t, scorecardKind, ref.ID); err != nil {
		return route.Download{}, err
	}
	return route.Download{Name: "scorecard-" + ref.ID + ".csv", Write: func(w io.Writer) error {
		out := csv.NewWriter(w)
		err := out.Write([]string{"case", "verdict", "score", "task", "expected", "output", "reason", "error", "duration_ms"})
		for from, more := 0, true; more && err == nil; {
			var results []CaseResult
			results, err = resultsOf(ctx, t, ref.ID, "", from, route.MaxPage)
			for _, r := range results {
				from, err = r.place+1, cmp.Or(err, out.Write(r.row()))
			}
			more = len(results) == route.MaxPage
		}
		out.Flush()
		return cmp.Or(err, out.Error())
	}}, nil
}

func (r CaseResult) row() []string {
	var score string
	if r.Score != nil {
		score = strconv.FormatFloat(*r.Score, 'f', -1, 64)
	}
	return []string{
		cell(r.CaseID), string(r.Verdict), score, cell(r.Task), cell(*cmp.Or(r.Expected, new(""))),
		cell(r.Output), cell(r.Reason), cell(r.Error), strconv.FormatInt(r.DurationMS, 10),
	}
}

var (
	formulaStart = regexp.MustCompile(`^(\s*[-=+@＝＋－＠]|[\t\r])`)
	plainNumber  = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?\s*$`)
)

// cell keeps a spreadsheet from taking text for a formula.
func cell(text string) string {
	if formulaStart.MatchString(text) && !plainNumber.MatchString(text) {
		return "'" + text
	}
	return text
}
