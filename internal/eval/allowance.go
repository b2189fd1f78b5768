package eval

import (
	"context"
	"fmt"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

const maxConcurrency = 1000

// Allowance is how much a workspace may run.
type Allowance struct {
	Concurrency    int   `json:"concurrency" doc:"Most cases under way at once." help:"Most cases that a workspace has under way at once." default:"4"`
	Queue          int   `json:"queue" doc:"Most runs and scorecards that are not finished." help:"Most unfinished runs and scorecards of a workspace." default:"1000"`
	MonthlyCases   int64 `json:"monthlyCases" doc:"In a calendar month, by UTC." help:"Most cases that a workspace runs in a month." default:"1000000"`
	MonthlySeconds int64 `json:"monthlySeconds" doc:"The time of all its cases in that month." help:"Most seconds that a workspace's cases take in a month." default:"360000"`
}

func (a Allowance) check() error {
	if a.Concurrency < 1 || a.Concurrency > maxConcurrency || a.Queue < 1 || a.MonthlyCases < 0 || a.MonthlySeconds < 0 {
		return fmt.Errorf("--tenant-concurrency must be from 1 to %d, --tenant-queue at least 1, and the monthly budgets at least 0", maxConcurrency)
	}
	return nil
}

// Usage is a workspace's allowance, and what it has used of it.
type Usage struct {
	Month      string    `json:"month"`
	Cases      int64     `json:"cases" doc:"Those that are waiting count, until they are cancelled."`
	Seconds    float64   `json:"seconds"`
	Unfinished int       `json:"unfinished"`
	Allowance  Allowance `json:"allowance"`
}

func month(at iam.Instant) string { return at.Time().Format("2006-01") }

// The counters of a month.
func caseCounter(at iam.Instant) string { return "cases/" + month(at) }
func timeCounter(at iam.Instant) string { return "milliseconds/" + month(at) }

var (
	readAllowance = content.Scoped(`SELECT body FROM corbel_allowances WHERE tenant = $1`)
	saveAllowance = content.Scoped(`INSERT INTO corbel_allowances (tenant, body) VALUES ($1, $2) ON CONFLICT (tenant) DO UPDATE SET body = excluded.body`)
	readCounters  = content.Scoped(`SELECT name, value FROM corbel_counters WHERE tenant = $1 AND name IN ($2, $3)`)
	countOpen     = content.Scoped(`SELECT count(*) FROM corbel_runs WHERE tenant = $1 AND status IN ('queued', 'running')`)
)

// allowance returns the server's, less what the operator has set for this tenant.
func (s *Service) allowance(ctx context.Context, t content.Tenant) (Allowance, error) {
	a := s.options.Allowance
	_, err := t.Rows(ctx, readAllowance, func(*struct{}) []any { return []any{content.JSON(&a)} })
	return a, err
}

func (s *Service) usage(ctx context.Context, t content.Tenant) (u Usage, err error) {
	at := iam.Now()
	if u.Allowance, err = s.allowance(ctx, t); err != nil {
		return u, err
	}
	used, err := t.Pairs[int64](ctx, readCounters, caseCounter(at), timeCounter(at))
	if err != nil {
		return u, err
	}
	open, err := t.Column[int](ctx, countOpen)
	if err != nil {
		return u, err
	}
	u.Month, u.Cases, u.Seconds, u.Unfinished = month(at), used[caseCounter(at)], float64(used[timeCounter(at)])/1000, open[0]
	return u, nil
}

// Usage describes the active workspace's.
func (s *Service) Usage(ctx context.Context, by *tenant.Principal, _ route.None) (Usage, error) {
	return s.usage(ctx, s.tenants.ContentOf(by))
}

func (a Allowance) errOutOfTime() error {
	return problem.Newf(problem.OverBudget, "the workspace has used its %d run seconds for this month: the operator can raise that", a.MonthlySeconds)
}

// admits refuses work of so many cases that the allowance has no room for.
func (u Usage) admits(cases int) error {
	switch a := u.Allowance; {
	case u.Cases+int64(cases) > a.MonthlyCases:
		return problem.Newf(problem.OverBudget, "this has %d cases, and the workspace has %d left of its %d for this month: the operator can raise that",
			cases, max(0, a.MonthlyCases-u.Cases), a.MonthlyCases)
	case u.Seconds >= float64(a.MonthlySeconds):
		return a.errOutOfTime()
	case u.Unfinished >= a.Queue:
		return problem.Newf(problem.QueueFull, "the workspace has %d runs and scorecards that are not finished, which is the limit: wait, or cancel some", a.Queue)
	}
	return nil
}

// AllowanceChange sets one workspace's own allowance. What it leaves out is the server's.
type AllowanceChange struct {
	tenant.Ref     `embed:""`
	Concurrency    *int   `json:"concurrency,omitzero" minimum:"1" maximum:"1000" doc:"Most cases under way at once."`
	Queue          *int   `json:"queue,omitzero" minimum:"1" doc:"Most runs and scorecards that are not finished."`
	MonthlyCases   *int64 `json:"monthlyCases,omitzero" minimum:"0" doc:"Most cases in a month."`
	MonthlySeconds *int64 `json:"monthlySeconds,omitzero" minimum:"0" doc:"Most seconds that its cases take in a month."`
}

// SetAllowance replaces a workspace's own allowance, for the operator.
func (s *Service) SetAllowance(ctx context.Context, _ *tenant.Principal, c AllowanceChange) (usage Usage, _ error) {
	t, err := s.tenants.ContentByID(c.ID)
	if err != nil {
		return usage, err
	}
	var opened []content.Lane
	err = t.Exclusively(ctx, func(t content.Tenant) (err error) {
		if _, err := t.Exec(ctx, saveAllowance, encode(c)); err != nil {
			return err
		}
		// Work that is under way gets any more room at once.
		if usage, err = s.usage(ctx, t); err == nil && usage.Unfinished > 0 {
			opened, err = openLanes(ctx, t, usage.Allowance.Concurrency, usage.Allowance.Concurrency)
		}
		return err
	})
	if err == nil {
		s.enqueue(ctx, inTurn, opened...)
	}
	return usage, err
}
