package cluster

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// ErrNotApplied means that a proposal took no effect and never will, because a
// condition failed or the leader changed. It is safe to plan it again.
var ErrNotApplied = errors.New("the write was overtaken")

// Proposal is an entry on its way through the log.
type Proposal struct {
	node     *Node
	id, term uint64
	outcome  chan store.Outcome
}

// Propose hands txn to the log. The caller must Wait for the proposal or Forget it.
func (n *Node) Propose(txn *store.Txn) *Proposal {
	n.mustWrite()
	defer signal(n.wake)
	n.mu.Lock()
	defer n.mu.Unlock()
	p := &Proposal{n, RandomID(), n.status().Term, make(chan store.Outcome, 1)}
	txn.ID, txn.Term = p.id, p.term
	data := txn.Encode()
	n.proposals[p.id] = p
	n.queue.ids, n.queue.entries = append(n.queue.ids, p.id), append(n.queue.entries, &raftpb.Entry{Data: data})
	if n.queue.bytes += len(data); n.queue.bytes >= maxMessageBytes || n.raft == nil {
		n.submit()
	}
	return p
}

// proposalQueue is the proposals since Raft's last round. They go to Raft
// together, so that they share their messages as well as their sync.
type proposalQueue struct {
	ids     []uint64
	entries []*raftpb.Entry
	bytes   int
}

func (n *Node) submit() {
	queue := n.queue
	if n.queue = (proposalQueue{}); len(queue.ids) == 0 {
		return
	}
	if n.raft == nil || n.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(n.id), Entries: queue.entries}) != nil {
		for _, id := range queue.ids {
			n.conclude(store.Outcome{ID: id}) // there is no leader to take it
		}
	}
}

func (n *Node) conclude(outcome store.Outcome) {
	if p, ok := n.proposals[outcome.ID]; ok {
		p.outcome <- outcome
		delete(n.proposals, outcome.ID)
	}
}

// Wait returns the entry's index once it has been applied on this node. After
// any error but ErrNotApplied, it may yet take effect.
func (p *Proposal) Wait(ctx context.Context) (uint64, error) {
	switch outcome, err := p.node.receive(ctx, p.outcome, time.Now()); {
	case err != nil:
		p.Forget()
		return 0, err
	case outcome.ID == 0:
		return 0, errors.New("the node was seeded meanwhile")
	case !outcome.Applied:
		return 0, ErrNotApplied
	default:
		return outcome.Index, nil
	}
}

// Forget gives up on learning the outcome.
func (p *Proposal) Forget() {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	delete(p.node.proposals, p.id)
}

// resolve tells the proposers what update means for them.
func (n *Node) resolve(update store.Update) {
	for _, outcome := range update.Outcomes {
		n.conclude(outcome)
	}
	if update.Applied.Term == n.applied.Term {
		return
	}
	for id, p := range n.proposals {
		if p.term < update.Applied.Term {
			n.conclude(store.Outcome{ID: id})
		}
	}
}
