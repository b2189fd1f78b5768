// Package records commits batches of records, and audits each write.
package records

import (
	"context"
	"crypto/rand"
	"iter"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
)

// MaxAudited is how many of a write's changes are listed. The counts are always whole.
const MaxAudited = 1000

// Writer writes the records of the authorization group.
type Writer struct {
	*commit.Writer
	Source *raftsource.Source
	Audit  *journal.Journal
}

// Build authorizes a write on the state that r reads, and returns the acting
// user and the batch; a nil batch writes nothing. All that it reads is among the
// write's conditions, so a caller who loses authority meanwhile changes nothing.
type Build func(r store.Reader) (user string, _ *apply.Batch, _ error)

// Written is the outcome of a write.
type Written struct {
	apply.Counts
	// Version is one at which the state includes the write.
	Version iam.Version `json:"version,omitzero"`
}

// A write is audited twice. The first event comes before it can take effect,
// so that no crash leaves a change without a trace; the second has its version.
type writeEvent struct {
	Write string `json:"write"`
	User  string `json:"user"`
	Written
	Changes []apply.Difference `json:"changes,omitzero"`
}

// Write commits a batch, whole or not at all. caller is the SPIFFE ID that
// asks, if it has one.
func (w *Writer) Write(ctx context.Context, caller string, bulk bool, build Build) (Written, error) {
	event := writeEvent{Write: rand.Text()}
	var batch *apply.Batch
	index, err := w.Update(ctx, bulk, func(r store.Reader) (_ iter.Seq[store.Op], err error) {
		event.Counts = apply.Counts{}
		if event.User, batch, err = build(r); err != nil || batch == nil {
			return nil, err
		}
		batch.Actor, batch.PolicyOf = event.User, w.Source.PolicyOf
		plan, err := batch.Plan(r, iam.Now())
		if err != nil {
			return nil, err
		}
		if event.Counts = plan.Counts; plan.Ops() == nil {
			return nil, nil
		}
		proposed := event
		if proposed.Changes, err = plan.Differences(MaxAudited); err != nil {
			return nil, err
		}
		return plan.Ops(), audit.Record(w.Audit, "write.proposed", caller, proposed)
	})
	if err != nil {
		return Written{}, err
	}
	if event.Version = w.Source.Version(index); batch != nil {
		// The write stands whether or not this is logged, and its trace exists.
		_ = audit.Record(w.Audit, "write.committed", caller, event)
	}
	return event.Written, nil
}

// Present calls read on the graph, once that holds every write acknowledged so far.
func (w *Writer) Present(ctx context.Context, read func(source.View) error) error {
	if err := w.Barrier(ctx); err != nil {
		return err
	}
	return source.Read(w.Source, read)
}
