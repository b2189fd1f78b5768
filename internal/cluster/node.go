// Package cluster follows a Raft log: it runs the node, applies what commits,
// and measures how old the applied state may be.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"go.etcd.io/raft/v3"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

const (
	tick           = 100 * time.Millisecond
	heartbeatTicks = 1
	electionTicks  = 8
)

// Config is what a Node is made from.
type Config struct {
	Store *store.Store
	// SpiffeID is this node's identity.
	SpiffeID string
	Log      *slog.Logger
}

// Node is one member of a Raft group.
type Node struct {
	store *store.Store
	log   *raftLog
	id    uint64

	wake      chan struct{} // Raft may have work
	wakeApply chan struct{} // entries await the state machine
	stopped   chan struct{}
	freshAt   atomic.Pointer[time.Time]

	mu        sync.Mutex
	raft      *raft.RawNode
	committed []store.Entry
	applied   store.EntryID
	changed   chan struct{} // closed, and replaced, when applied or freshAt moves
	proposals map[uint64]*Proposal
	probes    probes
}

// RandomID returns a number that is not zero and will not come up again.
func RandomID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])>>1 | 1
}

// Open loads a node. On an empty store it founds a group, with itself as the
// one voter.
func Open(cfg Config) (*Node, error) {
	saved, err := cfg.Store.LoadLog()
	if err == nil && saved.MemberID == 0 {
		if err = found(cfg); err == nil {
			saved, err = cfg.Store.LoadLog()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("load the log: %w", err)
	}
	var membership Membership
	if err := json.Unmarshal(saved.Membership, &membership); err != nil {
		return nil, fmt.Errorf("load the membership: %w", err)
	}
	n := &Node{
		store: cfg.Store, id: saved.MemberID, applied: saved.Applied,
		wake: make(chan struct{}, 1), wakeApply: make(chan struct{}, 1),
		stopped: make(chan struct{}), changed: make(chan struct{}),
		proposals: make(map[uint64]*Proposal),
	}
	if n.log, err = newRaftLog(cfg.Store, saved, membership); err != nil {
		return nil, err
	}
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID: n.id, Storage: n.log, Applied: saved.Applied.Index, Logger: raftLogger(cfg.Log),
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, CheckQuorum: true, PreVote: true,
		// A lease would let a leader that has been cut off vouch for old state.
		ReadOnlyOption: raft.ReadOnlySafe,
		MaxSizePerMsg:  1 << 20, MaxInflightMsgs: 256, MaxCommittedSizePerReady: 16 << 20,
	})
	if err != nil {
		return nil, err
	}
	return n, n.raft.Campaign()
}

func found(cfg Config) error {
	self := Member{ID: RandomID(), SpiffeID: cfg.SpiffeID, Voter: true}
	membership, err := json.Marshal(Membership{Members: []Member{self}})
	if err != nil {
		return err
	}
	return cfg.Store.Found(self.ID, hex.EncodeToString(binary.BigEndian.AppendUint64(nil, RandomID())), membership)
}

// Run drives the node until ctx ends or the disk fails. It calls onApply after
// each change of state, before anyone waiting for that change is woken, and
// with no other change under way.
func (n *Node) Run(ctx context.Context, onApply func(store.Update) error) error {
	defer close(n.stopped)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.runRaft(ctx) })
	// A large write takes seconds to apply, and Raft must keep its beat meanwhile.
	group.Go(func() error { return n.runMachine(ctx, onApply) })
	return group.Wait()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (n *Node) runRaft(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := n.advance(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-n.wake:
		case <-ticker.C:
			n.mu.Lock()
			n.raft.Tick()
			n.probe()
			applied := n.applied.Index
			n.mu.Unlock()
			if err := n.log.compact(applied); err != nil {
				return fmt.Errorf("compact the log: %w", err)
			}
		}
	}
}

// advance does one round of Raft's work. Proposals that arrive while the log
// is being synced share the next sync.
func (n *Node) advance() error {
	n.mu.Lock()
	if n.probes.due() {
		n.probe()
	}
	if !n.raft.HasReady() {
		n.mu.Unlock()
		return nil
	}
	rd := n.raft.Ready()
	n.answered(rd.ReadStates)
	n.mu.Unlock()

	if err := n.log.save(&rd); err != nil {
		return err
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range rd.CommittedEntries {
		n.committed = append(n.committed, store.Entry{EntryID: store.EntryID{Index: e.GetIndex(), Term: e.GetTerm()}, Data: e.GetData()})
		signal(n.wakeApply)
	}
	n.raft.Advance(rd)
	signal(n.wake)
	return nil
}

func (n *Node) runMachine(ctx context.Context, onApply func(store.Update) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.wakeApply:
		}
		n.mu.Lock()
		entries := n.committed
		n.committed = nil
		n.mu.Unlock()
		if len(entries) == 0 {
			continue
		}
		update, err := n.store.Apply(entries)
		if err == nil {
			err = onApply(update)
		}
		if err != nil {
			return err
		}
		// Only now, after onApply: whoever waits for this index reads as soon as it wakes.
		n.mu.Lock()
		n.resolve(update)
		n.applied = update.Applied
		n.settle()
		n.mu.Unlock()
	}
}

// Store returns the node's store, for reading.
func (n *Node) Store() *store.Store { return n.store }

// Status is a node's view of its group.
type Status struct {
	Leader             bool
	Committed, Applied uint64
}

// Status reports where the node stands.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := n.raft.BasicStatus()
	return Status{Leader: status.Lead == n.id, Committed: status.GetCommit(), Applied: n.applied.Index}
}
