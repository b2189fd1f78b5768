// Package commit turns planned writes into log entries. Rules run here, on the
// proposer; the conditions on each entry are what make them atomic.
package commit

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// entryBytes is the size past which a write is staged in parts.
	entryBytes = 4 << 20
	// partsInFlight lets encoding, logging and applying overlap.
	partsInFlight = 3
	// maxWriters bounds the writes in flight on one node.
	maxWriters = 1024
	// A write that has been overtaken this often waits until it can run alone.
	sharedAttempts = 3
	maxAttempts    = 16
)

// Writer reads and writes one group linearizably.
type Writer struct {
	node  *cluster.Node
	turns *semaphore.Weighted
}

// NewWriter returns a Writer for a voter.
func NewWriter(node *cluster.Node) *Writer {
	return &Writer{node, semaphore.NewWeighted(maxWriters)}
}

// View calls read on a state that holds every write acknowledged so far.
func (w *Writer) View(ctx context.Context, read func(*store.Snapshot) error) error {
	if err := w.barrier(ctx); err != nil {
		return err
	}
	return w.node.Store().Read(read)
}

func (w *Writer) barrier(ctx context.Context) error {
	if w.node.Barrier(ctx) != nil {
		return problem.New(problem.Unavailable, "this node cannot reach a leader")
	}
	return nil
}

// Plan reads what it needs and returns the operations to commit, in order of
// key, or nil for none. It may be called again, if another write gets in between.
type Plan func(store.Reader) (iter.Seq[store.Op], error)

// Update commits a plan as if nothing else ran between its first read and its
// last write, and returns an index at which the state includes it.
//
// Writes that read different keys commit side by side. A bulk write, which
// reads too much for that, should say so: it then runs alone from the start.
func (w *Writer) Update(ctx context.Context, bulk bool, plan Plan) (uint64, error) {
	attempts := 0
	pace := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Microsecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: time.Second}
	index, err := backoff.Retry(ctx, func() (uint64, error) {
		attempts++
		index, err := w.attempt(ctx, bulk || attempts > sharedAttempts, bulk || attempts > 1, plan)
		if err != nil && !errors.Is(err, cluster.ErrNotApplied) {
			err = backoff.Permanent(err)
		}
		return index, err
	}, backoff.WithBackOff(pace), backoff.WithMaxTries(maxAttempts))
	if errors.Is(err, cluster.ErrNotApplied) {
		return 0, problem.New(problem.Unavailable, "other writes kept overtaking this one; nothing was changed")
	}
	return index, err
}

// attempt plans and proposes once. With current, it first waits until this node
// is up to date. Without, it saves that round trip: if the state that it plans
// on is old, the conditions fail.
func (w *Writer) attempt(ctx context.Context, alone, current bool, plan Plan) (uint64, error) {
	turns := int64(1)
	if alone {
		turns = maxWriters
	}
	if err := w.turns.Acquire(ctx, turns); err != nil {
		return 0, err
	}
	defer w.turns.Release(turns)
	if current {
		if err := w.barrier(ctx); err != nil {
			return 0, err
		}
	}

	var ops iter.Seq[store.Op]
	final := new(store.Txn)
	err := w.node.Store().Read(func(snap *store.Snapshot) (err error) {
		recorder := snap.Record()
		ops, err = plan(recorder)
		final.ReadAt, final.Conditions = snap.Applied().Index, recorder.Conditions()
		return err
	})
	switch {
	case err == nil && ops != nil:
		return w.send(ctx, ops, final)
	case !current:
		// No entry will test this outcome, so it has to come from a current state.
		return 0, cluster.ErrNotApplied
	}
	return final.ReadAt, err
}

// send proposes ops in final or, if they do not fit, in stages that final commits.
func (w *Writer) send(ctx context.Context, ops iter.Seq[store.Op], final *store.Txn) (index uint64, err error) {
	part := &store.Txn{Step: store.Stage, StageID: cluster.RandomID()}
	var inFlight []*cluster.Proposal
	// settle waits until no more than keep proposals are in flight.
	settle := func(keep int) {
		for ; err == nil && len(inFlight) > keep; inFlight = inFlight[1:] {
			if index, err = inFlight[0].Wait(ctx); err != nil && !errors.Is(err, cluster.ErrNotApplied) {
				err = problem.New(problem.Unavailable, "the write was not confirmed, and may yet take effect: it is safe to repeat")
			}
		}
	}
	stage := func() {
		inFlight = append(inFlight, w.node.Propose(part))
		part.Part++
		part.Ops.Continue()
	}
	for op := range ops {
		if part.Ops.Size() >= entryBytes {
			stage()
			settle(partsInFlight)
		}
		if err = cmp.Or(err, part.Ops.Add(op)); err != nil {
			break
		}
	}
	if err == nil && part.Part > 0 {
		stage()
		settle(0)
		final.Step, final.StageID, final.Part = store.Commit, part.StageID, part.Part
	} else {
		final.Step, final.Ops = store.Write, part.Ops
	}
	if err == nil {
		inFlight = append(inFlight, w.node.Propose(final))
		settle(0)
	}
	if err != nil && part.Part > 0 {
		// Only to free the space: a stage that is left takes no effect.
		for _, p := range append(inFlight, w.node.Propose(&store.Txn{Step: store.Discard, StageID: part.StageID})) {
			p.Forget()
		}
	}
	return index, err
}
