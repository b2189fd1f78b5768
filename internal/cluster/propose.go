package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// ErrNotApplied means that a proposal took no effect and never will, because a
// condition failed or the leader changed. It is safe to plan it again.
var ErrNotApplied = errors.New("the write was overtaken")

type proposal struct {
	term    uint64
	outcome chan store.Outcome
}

// Propose appends txn to the log and returns its index once it has been applied
// here. After any error but ErrNotApplied, it may yet take effect.
func (n *Node) Propose(ctx context.Context, txn *store.Txn) (uint64, error) {
	n.mu.Lock()
	p := proposal{n.raft.BasicStatus().GetTerm(), make(chan store.Outcome, 1)}
	txn.ID, txn.Term = RandomID(), p.term
	err := n.raft.Propose(txn.Encode())
	if err == nil {
		n.proposals[txn.ID] = p
	}
	n.mu.Unlock()
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNotApplied, err)
	}
	signal(n.wake)
	outcome, err := receive(ctx, n, p.outcome, time.Now())
	if err != nil {
		n.mu.Lock()
		delete(n.proposals, txn.ID)
		n.mu.Unlock()
		return 0, err
	}
	if !outcome.Applied {
		return 0, ErrNotApplied
	}
	return outcome.Index, nil
}

// resolve tells the proposers what update means for them.
func (n *Node) resolve(update store.Update) {
	for _, outcome := range update.Outcomes {
		if p, ok := n.proposals[outcome.ID]; ok {
			p.outcome <- outcome
			delete(n.proposals, outcome.ID)
		}
	}
	if update.Applied.Term == n.applied.Term {
		return
	}
	for id, p := range n.proposals {
		if p.term < update.Applied.Term {
			p.outcome <- store.Outcome{}
			delete(n.proposals, id)
		}
	}
}
