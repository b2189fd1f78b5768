package cluster

import (
	"context"
	"errors"
	"time"
)

// patience is how long anything waits on the group. Time that this node spends
// on applying a large write does not count: that is progress, unless the disk has stalled.
const patience = 10 * time.Second

var (
	errStopped  = errors.New("the node has stopped")
	errNoQuorum = errors.New("the group does not answer")
)

// receive waits for a value, with the patience that is left since start.
func (n *Node) receive[T any](ctx context.Context, c <-chan T, start time.Time) (zero T, _ error) {
	timer := time.NewTimer(max(tick, patience-time.Since(start)))
	defer timer.Stop()
	for {
		select {
		case value := <-c:
			return value, nil
		case <-n.stopped:
			return zero, errStopped
		case <-ctx.Done():
			return zero, ctx.Err()
		case <-timer.C:
			if status := n.Status(); status.Applied == status.Committed || status.Need == NeedsNewStart || n.cfg.Store.Stalled() {
				return zero, errNoQuorum
			}
			timer.Reset(patience)
		}
	}
}

// await waits until done, which is called with the lock held, reports true.
func (n *Node) await(ctx context.Context, done func() bool) error {
	for start := time.Now(); ; {
		n.mu.Lock()
		ok, changed := done(), n.changed
		n.mu.Unlock()
		if ok {
			return nil
		}
		if _, err := n.receive(ctx, changed, start); err != nil {
			return err
		}
	}
}

// AwaitApplied waits until the state includes index.
func (n *Node) AwaitApplied(ctx context.Context, index uint64) error {
	return n.await(ctx, func() bool { return n.applied.Index >= index })
}
