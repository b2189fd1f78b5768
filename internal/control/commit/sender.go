package commit

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
)

// sender proposes the entries of one write. Its first error sticks, and skips the rest.
type sender struct {
	node     *cluster.Node
	inFlight []*cluster.Proposal
	// stageID is not zero once it has asked for the stage.
	stageID  uint64
	stopBeat context.CancelFunc
	index    uint64
	err      error
}

// propose sends txn, and then waits until no more than keep entries are in flight.
func (s *sender) propose(ctx context.Context, txn *store.Txn, keep int) {
	if txn.StageID = s.stageID; s.err == nil {
		s.inFlight = append(s.inFlight, s.node.Propose(txn))
	}
	for ; s.err == nil && len(s.inFlight) > keep; s.inFlight = s.inFlight[1:] {
		if s.index, s.err = s.inFlight[0].Wait(ctx); s.err != nil && !errors.Is(s.err, cluster.ErrNotApplied) {
			s.err = problem.New(problem.Unavailable, "the write was not confirmed, and may yet take effect: it is safe to repeat")
		}
	}
}

// hold takes the stage, if this write does not have it already.
func (s *sender) hold(ctx context.Context) {
	if s.stageID != 0 {
		return
	}
	s.stageID = cluster.RandomID()
	s.propose(ctx, &store.Txn{Step: store.Hold}, 0)
	ctx, s.stopBeat = context.WithCancel(ctx)
	go func() {
		for beats := time.Tick(holdBeat); ; {
			select {
			case <-ctx.Done():
				return
			case <-beats:
				s.node.Propose(&store.Txn{Step: store.Hold, StageID: s.stageID, Part: 1}).Forget()
			}
		}
	}()
}

// release gives the stage up. After a write that took effect, that changes nothing.
func (s *sender) release() {
	if s.stageID != 0 {
		s.stopBeat()
		s.inFlight = append(s.inFlight, s.node.Propose(&store.Txn{Step: store.Discard, StageID: s.stageID}))
	}
	for _, p := range s.inFlight {
		p.Forget()
	}
}

// send proposes ops in final or, if they do not fit, in parts that final commits.
func (s *sender) send(ctx context.Context, ops iter.Seq[store.Op], final *store.Txn) (uint64, error) {
	part := &store.Txn{Step: store.Stage}
	stage := func(keep int) {
		s.hold(ctx)
		s.propose(ctx, part, keep)
		part.Part++
		part.Ops.Continue()
	}
	for op := range ops {
		if part.Ops.Size() >= entryBytes {
			stage(partsInFlight)
		}
		if s.err = cmp.Or(s.err, part.Ops.Add(op)); s.err != nil {
			return 0, s.err
		}
	}
	if part.Part == 0 {
		final.Step, final.Ops = store.Write, part.Ops
	} else {
		stage(0)
		final.Step, final.Part = store.Commit, part.Part
	}
	s.propose(ctx, final, 0)
	return s.index, s.err
}
