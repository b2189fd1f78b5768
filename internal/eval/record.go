package eval

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Status is how far a run or a scorecard is.
type Status string

// The statuses. A scorecard whose cases have all been run has Succeeded, however they went.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Finished reports whether nothing more will happen.
func (s Status) Finished() bool { return s != Queued && s != Running }

// The kinds of record. A run is a scorecard of one case that is in no dataset.
const (
	runKind       = "run"
	scorecardKind = "scorecard"
)

// Order is what was asked for, with each reference pinned. It never changes.
type Order struct {
	Harness        spec.Pin    `json:"harness"`
	Dataset        *spec.Pin   `json:"dataset,omitzero"`
	CaseID         string      `json:"caseId,omitzero"`
	Judge          *spec.Pin   `json:"judge,omitzero"`
	JudgeHarness   *spec.Pin   `json:"judgeHarness,omitzero"`
	Runtime        *spec.Pin   `json:"runtime,omitzero" doc:"With none, it is local."`
	TimeoutSeconds int         `json:"timeoutSeconds,omitzero"`
	CreatedBy      string      `json:"createdBy"`
	CreatedAt      iam.Instant `json:"createdAt"`
}

// Summary counts cases by verdict.
type Summary struct {
	Total    int `json:"total"`
	Passed   int `json:"passed"`
	Failed   int `json:"failed"`
	Errored  int `json:"errored"`
	Unscored int `json:"unscored"`
}

// Done is the number of cases that have a verdict.
func (s Summary) Done() int { return s.Passed + s.Failed + s.Errored + s.Unscored }

func (s *Summary) byVerdict() map[attempt.Verdict]*int {
	return map[attempt.Verdict]*int{attempt.Passed: &s.Passed, attempt.Failed: &s.Failed, attempt.Errored: &s.Errored, attempt.Unscored: &s.Unscored}
}

// Progress is what runs and scorecards have in common.
type Progress struct {
	ID     string `json:"id"`
	Status Status `json:"status" enum:"queued,running,succeeded,failed,cancelled"`
	Order
	StartedAt  iam.Instant `json:"startedAt,omitzero"`
	FinishedAt iam.Instant `json:"finishedAt,omitzero"`
	Error      string      `json:"error,omitzero" doc:"Why it failed."`
}

// record is a row of runs.
type record struct {
	Progress
	kind    string
	summary Summary
	// claimed is the number of cases that have been given to a lane.
	claimed int
}

const recordColumns = `kind, id, status, total, claimed, passed, failed, errored, unscored, started_at, finished_at, error, body`

func (r *record) columns() []any {
	s := &r.summary
	return []any{
		&r.kind, &r.ID, &r.Status, &s.Total, &r.claimed, &s.Passed, &s.Failed, &s.Errored, &s.Unscored,
		(*content.Time)(&r.StartedAt), (*content.Time)(&r.FinishedAt), &r.Error, content.JSON(&r.Order),
	}
}

var (
	readRecord = content.Scoped(`SELECT ` + recordColumns + ` FROM corbel_runs WHERE tenant = $1 AND kind = $2 AND id = $3`)
	endRecord  = content.Scoped(`UPDATE corbel_runs SET status = $4, finished_at = $5, error = $6 WHERE tenant = $1 AND kind = $2 AND id = $3`)
)

func recordIn(ctx context.Context, t content.Tenant, kind, id string) (*record, error) {
	if len(id) == secrets.IDLength && iam.CheckID(id) == nil {
		if rows, err := t.Rows(ctx, readRecord, (*record).columns, kind, id); err != nil {
			return nil, err
		} else if rows != nil {
			return &rows[0], nil
		}
	}
	return nil, problem.Newf(problem.NotFound, "the workspace has no such %s", kind)
}

// end finishes a record, and gives the cases that were never started back to the budget.
func (r *record) end(ctx context.Context, t content.Tenant, status Status, why string) error {
	r.Status, r.FinishedAt, r.Error = status, iam.Now(), strings.ReplaceAll(why, "\x00", "")
	_, err := t.Exec(ctx, endRecord, r.kind, r.ID, string(r.Status), content.Time(r.FinishedAt), r.Error)
	if unused := r.summary.Total - r.claimed; err == nil && unused > 0 {
		_, err = t.Add(ctx, caseCounter(r.CreatedAt), -int64(unused))
	}
	return err
}

// Query asks for a page of runs or scorecards.
type Query struct {
	Status       Status `json:"status,omitzero" pattern:"^(queued|running|succeeded|failed|cancelled)$" doc:"Only those that are queued, running, succeeded, failed or cancelled."`
	Harness      string `json:"harness,omitzero" pattern:"^[A-Za-z0-9._-]*$" maxLength:"100" doc:"Only those of the harness with this id."`
	route.Paging `embed:""`
}

// records returns a page of one kind, the latest first. Each filter has an index that ends in the id.
func (s *Service) records(ctx context.Context, by *tenant.Principal, kind string, q Query, dataset string) (list route.Listing[record], _ error) {
	page, err := q.Page()
	if err != nil {
		return list, err
	}
	where, args := "", []any{kind, cmp.Or(page.After, "~"), page.Limit + 1}
	for _, filter := range [...][2]string{{"status", string(q.Status)}, {"harness_id", q.Harness}, {"dataset_id", dataset}} {
		if filter[1] != "" {
			args = append(args, filter[1])
			where += fmt.Sprintf(" AND %s = $%d", filter[0], len(args)+1)
		}
	}
	statement := content.Scoped(`SELECT ` + recordColumns + ` FROM corbel_runs WHERE tenant = $1 AND kind = $2 AND id < $3` + where + ` ORDER BY id DESC LIMIT $4`)
	rows, err := s.tenants.ContentOf(by).Rows(ctx, statement, (*record).columns, args...)
	return route.Cut(rows, page.Limit, func(r record) string { return r.ID }), err
}

func mapped[From, To any](list route.Listing[From], convert func(*From) To) route.Listing[To] {
	items := make([]To, len(list.Items))
	for i := range items {
		items[i] = convert(&list.Items[i])
	}
	return route.Listing[To]{Items: items, Next: list.Next}
}

// cancel ends a record that is not finished, and stops its cases.
func (s *Service) cancel(ctx context.Context, by *tenant.Principal, kind, id string) (r *record, _ error) {
	t := s.tenants.ContentOf(by)
	err := t.Exclusively(ctx, func(t content.Tenant) (err error) {
		switch r, err = recordIn(ctx, t, kind, id); {
		case err != nil || r.Status == Cancelled:
			return err
		case r.Status.Finished():
			return problem.Newf(problem.Conflict, "the %s has %s already", kind, r.Status)
		}
		if err := r.end(ctx, t, Cancelled, ""); err != nil {
			return err
		}
		return t.Append(ctx, by.Event(kind+".cancelled", id, nil))
	})
	if err == nil {
		s.queue.interrupt(func(lane content.Lane, runID string) bool { return lane.Tenant == t.Key() && runID == id })
	}
	return r, err
}
