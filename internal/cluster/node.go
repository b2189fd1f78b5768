// Package cluster follows a Raft log: it runs the node, applies what commits,
// and measures how old the applied state may be. Package mesh connects the nodes.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// A leader that is silent for 0.7 to 1.4 s is replaced.
const (
	tick           = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 14
)

const maxMessageBytes = 1 << 20

// Config is what a Node is made from.
type Config struct {
	Store *store.Store
	// Replica makes the node one that only ever follows. It keeps its freshness
	// across a restart, and panics if anything tries to write through it.
	Replica bool
	// KeptEntries is how much of the applied log is kept for members that fall behind.
	KeptEntries int
	// Clock, unless nil, can find the wall clock unfit to answer or write by.
	Clock *clock.Watch
	Log   *slog.Logger
}

// Node is one member of a Raft group or, until it is seeded, a store that waits to be.
type Node struct {
	cfg Config
	// send and onApply are set before Run.
	send    func(*raftpb.Message) bool
	onApply func(store.Update) error

	wake      chan struct{} // Raft may have work
	wakeApply chan struct{} // entries await the state machine
	stopped   chan struct{}
	freshAt   atomic.Pointer[time.Time]

	// working is held shared while the log is saved or applied, and alone while a seed is installed.
	working sync.RWMutex

	mu         sync.Mutex
	raft       *raft.RawNode // nil while there is no state
	log        *raftLog
	id         uint64
	history    store.History
	membership Membership
	changes    uint64 // how often the membership has changed
	need       Need
	neededAt   time.Time
	unverified bool
	committed  []store.Entry
	applied    store.EntryID
	capture    *capture
	changed    chan struct{} // closed, and replaced, when anything that is waited for moves
	proposals  map[uint64]*Proposal
	queue      proposalQueue
	probes     probes
}

// RandomID returns a number that is not zero and will not come up again.
func RandomID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])>>1 | 1
}

// Open loads a node from its store.
func Open(cfg Config) (*Node, error) {
	n := &Node{
		cfg: cfg, send: func(*raftpb.Message) bool { return false }, onApply: func(store.Update) error { return nil },
		wake: make(chan struct{}, 1), wakeApply: make(chan struct{}, 1),
		stopped: make(chan struct{}), changed: make(chan struct{}),
	}
	standing, err := n.load()
	// A voter applies without a sync, so its stamp could vouch for a state that a crash took back.
	if cfg.Replica {
		n.inherit(standing)
	}
	return n, err
}

// load starts Raft on what the store holds.
func (n *Node) load() (store.Standing, error) {
	saved, err := n.cfg.Store.LoadLog()
	if err != nil {
		return store.Standing{}, fmt.Errorf("load the log: %w", err)
	}
	for _, p := range n.proposals {
		close(p.outcome) // a seed hides what became of it
	}
	n.raft, n.committed, n.probes, n.proposals = nil, nil, probes{}, make(map[uint64]*Proposal)
	n.id, n.history, n.applied, n.unverified, n.need = saved.MemberID, saved.History, saved.Applied, saved.Standing.Unverified, NeedsNothing
	n.queue = proposalQueue{}
	n.changes++
	if n.membership, err = decodeMembership(saved.Membership); err != nil || n.id == 0 {
		return store.Standing{}, err
	}
	voters := n.membership.confState().GetVoters()
	sole := len(voters) == 1 && voters[0] == n.id
	if sole {
		// No other voter would notice that this folder was put back from a copy. A term
		// that it has never used lets replicas tell its entries from the lost ones.
		saved.HardState.Term, saved.HardState.Vote = new(max(saved.HardState.GetTerm()+1, uint64(time.Now().UnixMilli()))), nil
	}
	if n.log, err = newRaftLog(n.cfg, saved, n.membership); err != nil {
		return store.Standing{}, err
	}
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID: n.id, Storage: n.log, Applied: saved.Applied.Index, Logger: raftLogger(n.cfg.Log),
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true,
		// A lease would let a leader that has been cut off vouch for old state.
		ReadOnlyOption: raft.ReadOnlySafe,
		MaxSizePerMsg:  maxMessageBytes, MaxInflightMsgs: 256, MaxInflightBytes: 32 << 20, MaxCommittedSizePerReady: 16 << 20,
	})
	if err == nil && sole {
		err = n.raft.Campaign()
	}
	return saved.Standing, err
}

// Store returns the node's store, for reading.
func (n *Node) Store() *store.Store { return n.cfg.Store }

// Clock returns the watch on the node's wall clock.
func (n *Node) Clock() *clock.Watch { return n.cfg.Clock }

// OnApply adds a hook, before Run. It is called after each change of state,
// before anyone who waits for that change is woken, and with no other under way.
func (n *Node) OnApply(hook func(store.Update) error) {
	earlier := n.onApply
	n.onApply = func(update store.Update) error { return errors.Join(earlier(update), hook(update)) }
}

// OnSend sets the transport, before Run. send must not block, and reports
// whether the message is on its way.
func (n *Node) OnSend(send func(*raftpb.Message) bool) { n.send = send }

func (n *Node) mustWrite() {
	if n.cfg.Replica {
		panic("cluster: a write was attempted through a replica")
	}
}

// Run drives the node until ctx ends or the disk fails.
func (n *Node) Run(ctx context.Context) error {
	defer close(n.stopped)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.runRaft(ctx) })
	// A large write takes seconds to apply, and Raft must keep its beat meanwhile.
	group.Go(func() error { return n.runMachine(ctx) })
	group.Go(func() error { return n.cfg.Store.AwaitDamage(ctx) })
	if n.cfg.Replica {
		group.Go(func() error { return n.keepStanding(ctx) })
	}
	return group.Wait()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Status is a node's view of itself and its group.
type Status struct {
	// ID is zero while the node has no state.
	ID, Leader, Term   uint64
	Committed, Applied uint64
	History            store.History
	Membership         Membership
	Need               Need
	Unverified         bool

	changes uint64
}

// Leads reports whether the node is the leader.
func (s Status) Leads() bool { return s.ID != 0 && s.Leader == s.ID }

// Votes reports whether the node is a voter.
func (s Status) Votes() bool {
	self, _ := s.Membership.Find(s.ID)
	return self.Voter
}

// Status reports where the node stands.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.status()
}

func (n *Node) status() Status {
	s := Status{ID: n.id, Applied: n.applied.Index, History: n.history, Membership: n.membership, Need: n.need, Unverified: n.unverified, changes: n.changes}
	if s.Committed = s.Applied; n.raft != nil {
		basic := n.raft.BasicStatus()
		s.Leader, s.Term, s.Committed = basic.Lead, basic.GetTerm(), basic.GetCommit()
	}
	return s
}

// Matched returns how far each member's log is known to match. Only a leader knows.
func (n *Node) Matched() map[uint64]uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	matched := make(map[uint64]uint64)
	if n.status().Leads() {
		n.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { matched[id] = p.Match })
	}
	return matched
}
