package eval

import (
	"cmp"
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Means is what cases are run and scored with.
type Means struct {
	Harness        spec.Ref  `json:"harness" doc:"The harness." required:"true" placeholder:"ID[@VERSION]"`
	Judge          *spec.Ref `json:"judge,omitzero" doc:"A judge that scores every case, in place of any grader." placeholder:"ID[@VERSION]"`
	Runtime        *spec.Ref `json:"runtime,omitzero" doc:"Where commands run; by default in this server's sandbox." placeholder:"ID[@VERSION]"`
	TimeoutSeconds int       `json:"timeoutSeconds,omitzero" minimum:"1" maximum:"3600" doc:"For each case; by default the harness's."`
}

// pin returns what a reference stands for, or nil for none.
func (r Registry[S]) pin(ctx context.Context, from owner, ref *spec.Ref) (found[S], *spec.Pin, error) {
	if ref == nil {
		return found[S]{}, nil, nil
	}
	if err := ref.Check(r.Kind); err != nil {
		return found[S]{}, nil, invalid(err)
	}
	f, err := r.find(ctx, from, *ref)
	return f, &f.pin, err
}

func (s *Service) order(ctx context.Context, by *tenant.Principal, m Means) (Order, error) {
	from := s.ownerOf(by)
	harness, _, harnessErr := Harnesses.pin(ctx, from, &m.Harness)
	judge, judgePin, judgeErr := Judges.pin(ctx, from, m.Judge)
	_, judgeHarness, judgeHarnessErr := Harnesses.pin(ctx, from, judge.value.Harness)
	_, runtime, runtimeErr := Runtimes.pin(ctx, from, m.Runtime)
	return Order{
		Harness: harness.pin, Judge: judgePin, JudgeHarness: judgeHarness, Runtime: runtime,
		TimeoutSeconds: m.TimeoutSeconds, CreatedBy: by.Subject, CreatedAt: iam.Now(),
	}, cmp.Or(harnessErr, judgeErr, judgeHarnessErr, runtimeErr)
}

// work is an order with its specs read.
type work struct {
	attempt.Plan
	dataset found[spec.Dataset]
}

func workOf(ctx context.Context, t content.Tenant, o Order) (*work, error) {
	harness, harnessErr := Harnesses.pinned(ctx, t, &o.Harness)
	dataset, datasetErr := Datasets.pinned(ctx, t, o.Dataset)
	judge, judgeErr := Judges.pinned(ctx, t, o.Judge)
	judgeHarness, judgeHarnessErr := Harnesses.pinned(ctx, t, o.JudgeHarness)
	runtime, runtimeErr := Runtimes.pinned(ctx, t, o.Runtime)
	w := &work{
		dataset: dataset, Harness: harness.value, Runtime: runtime.value.Spec, JudgeHarness: judgeHarness.value,
		Grader: dataset.value.Grader, Timeout: time.Duration(o.TimeoutSeconds) * time.Second,
	}
	if w.Runtime.Kind = cmp.Or(w.Runtime.Kind, runtimes.Local); o.Judge != nil {
		w.Judge = &judge.value
	}
	return w, cmp.Or(harnessErr, datasetErr, judgeErr, judgeHarnessErr, runtimeErr)
}

var insertRecord = content.Scoped(`INSERT INTO corbel_runs (tenant, kind, id, status, harness_id, dataset_id, total, served_at, body, input)
	VALUES ($1, $2, $3, 'queued', $4, $5, $6, $7, $8, $9)`)

// submit queues an order of so many cases. input is a run's case.
func (s *Service) submit(ctx context.Context, by *tenant.Principal, kind string, order Order, cases int, input string) (*record, error) {
	t := s.tenants.ContentOf(by)
	// Each case asks again, but one refusal now is better than a scorecard of errors.
	w, err := workOf(ctx, t, order)
	if err == nil {
		_, err = s.secretsFor(ctx, t, &w.Plan)
	}
	if err != nil {
		return nil, err
	}
	r := &record{ID: secrets.NewID(), Status: Queued, Order: order, kind: kind, summary: Summary{Total: cases}}
	var opened []content.Lane
	err = t.Exclusively(ctx, func(t content.Tenant) error {
		usage, err := s.usage(ctx, t)
		if err := cmp.Or(err, usage.admits(cases)); err != nil {
			return err
		}
		if _, err := t.Add(ctx, caseCounter(order.CreatedAt), int64(cases)); err != nil {
			return err
		}
		if _, err := t.Exec(ctx, insertRecord, kind, r.ID, order.Harness.ID, w.dataset.pin.ID, cases, content.Time(order.CreatedAt), encode(order), input); err != nil {
			return err
		}
		opened, err = openLanes(ctx, t, cases, usage.Allowance.Concurrency)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.enqueue(ctx, inTurn, opened...)
	return r, nil
}
