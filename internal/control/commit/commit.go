// Package commit turns planned writes into log entries. Rules run here, on the
// proposer; the conditions on each entry are what make them atomic.
package commit

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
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
	// A write that has been overtaken this often holds the stage, and so runs alone.
	sharedAttempts = 3
	maxAttempts    = 32
	// holdBeat is how often the stage's holder shows that it is alive.
	holdBeat = time.Second
)

// Writer reads and writes one group linearizably, from any of its voters.
type Writer struct {
	Node *cluster.Node
	// holding lets one of this node's writes at a time contend for the stage.
	holding *semaphore.Weighted
}

// NewWriter returns a Writer for a voter.
func NewWriter(node *cluster.Node) *Writer { return &Writer{node, semaphore.NewWeighted(1)} }

var errNoLeader = problem.New(problem.Unavailable, "this node cannot reach a leader")

// View calls read on a state that holds every write acknowledged so far.
func (w *Writer) View(ctx context.Context, read func(*store.Snapshot) error) error {
	if err := w.Barrier(ctx); err != nil {
		return err
	}
	return w.Node.Store().Read(read)
}

// Barrier waits until this node holds every write acknowledged so far.
func (w *Writer) Barrier(ctx context.Context) error {
	if err := w.fit(); err != nil {
		return err
	}
	if w.Node.Barrier(ctx) != nil {
		return cmp.Or(w.fit(), error(errNoLeader))
	}
	return nil
}

// fit returns a refusal if this node's own disk or clock is at fault.
func (w *Writer) fit() error {
	if w.Node.Store().Stalled() {
		return problem.New(problem.Unavailable, "this node's disk is full, or has stalled")
	}
	return w.Node.Clock().Check(time.Now())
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
	pace := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Microsecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 100 * time.Millisecond}
	index, err := backoff.Retry(ctx, func() (uint64, error) {
		attempts++
		index, err := w.attempt(ctx, bulk || attempts > sharedAttempts, bulk || attempts > 1, func(r *store.Recorder) (iter.Seq[store.Op], error) {
			// Any other write overtakes one that has read this much, so it gets no second try beside them.
			defer func() { bulk = bulk || r.Coarse() }()
			return plan(r)
		})
		if err != nil && !errors.Is(err, cluster.ErrNotApplied) {
			err = backoff.Permanent(err)
		}
		return index, err
	}, backoff.WithBackOff(pace), backoff.WithMaxTries(maxAttempts))
	if errors.Is(err, backoff.ErrExhausted) {
		return 0, problem.New(problem.Unavailable, "other writes kept overtaking this one; nothing was changed")
	}
	return index, backoff.LastError(err)
}

// attempt plans and proposes once. With current, it first waits until this node
// is up to date. Without, it saves that round trip: if the state that it plans
// on is old, the conditions fail.
func (w *Writer) attempt(ctx context.Context, alone, current bool, plan func(*store.Recorder) (iter.Seq[store.Op], error)) (uint64, error) {
	if err := w.fit(); err != nil {
		return 0, err
	}
	if alone {
		if err := w.holding.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer w.holding.Release(1)
	}
	if current {
		if err := w.awaitTurn(ctx); err != nil {
			return 0, err
		}
	}
	out := &sender{node: w.Node}
	defer out.release()
	if alone {
		if out.hold(ctx); out.err != nil {
			return 0, out.err
		}
	}
	var ops iter.Seq[store.Op]
	final := new(store.Txn)
	err := w.Node.Store().Read(func(snap *store.Snapshot) (err error) {
		recorder := snap.Record()
		ops, err = plan(recorder)
		final.ReadAt, final.Conditions = snap.Applied().Index, recorder.Conditions()
		return err
	})
	switch {
	case err == nil && ops != nil:
		return out.send(ctx, ops, final)
	case !current:
		// No entry will test this outcome, so it has to come from a current state.
		return 0, cluster.ErrNotApplied
	}
	return final.ReadAt, err
}

// awaitTurn waits until this node is up to date, and no other write holds the stage.
func (w *Writer) awaitTurn(ctx context.Context) error {
	for err := w.Barrier(ctx); ; {
		var next uint64
		if err == nil {
			err = w.Node.Store().Read(func(snap *store.Snapshot) error {
				if snap.Stage().ID != 0 {
					next = snap.Applied().Index + 1
				}
				return nil
			})
		}
		if err != nil || next == 0 {
			return err
		}
		if w.Node.AwaitApplied(ctx, next) != nil {
			return errNoLeader
		}
	}
}

// Put is a plan's result for a few operations, in any order.
func Put(ops ...store.Op) iter.Seq[store.Op] {
	if len(ops) == 0 {
		return nil
	}
	return slices.Values(slices.SortedFunc(slices.Values(ops), func(a, b store.Op) int { return cmp.Compare(a.Key, b.Key) }))
}

// sweepBatch is how many keys Delete removes in one entry.
const sweepBatch = 1000

// Delete removes keys that no link refers to, in batches. still, unless nil, has the last word on each.
func (w *Writer) Delete(ctx context.Context, keys []string, still func(r store.Reader, key string) bool) error {
	for batch := range slices.Chunk(keys, sweepBatch) {
		_, err := w.Update(ctx, false, func(r store.Reader) (iter.Seq[store.Op], error) {
			var ops []store.Op
			for _, key := range batch {
				if still == nil || still(r, key) {
					ops = append(ops, store.Op{Key: key, Delete: true})
				}
			}
			return Put(ops...), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
