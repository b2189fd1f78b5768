package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

func (n *Node) runRaft(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks, ticked := 0, false; ; {
		if err := n.advance(ticked, ticks%heartbeatTicks == 0); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-n.wake:
			ticked = false
		case <-ticker.C:
			ticks, ticked = ticks+1, true
		}
	}
}

// advance does one round of Raft's work. Proposals that arrive while the log
// is being synced share the next sync.
func (n *Node) advance(ticked, beat bool) error {
	n.working.RLock()
	defer n.working.RUnlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.raft == nil {
		return nil
	}
	if ticked {
		if err := n.compact(); err != nil {
			return fmt.Errorf("compact the log: %w", err)
		}
		n.raft.Tick()
	}
	n.submit()
	if ticked && beat || n.probes.due() {
		n.probe()
	}
	if !n.raft.HasReady() {
		return nil
	}
	rd := n.raft.Ready()
	n.answered(rd.ReadStates)

	// Whatever does not rest on this round's sync goes first: entries that are on
	// disk already, and the leader's requests, so that it syncs beside its followers.
	saved := len(rd.CommittedEntries)
	for len(rd.Entries) > 0 && saved > 0 && rd.CommittedEntries[saved-1].GetIndex() >= rd.Entries[0].GetIndex() {
		saved--
	}
	if err := n.commit(rd.CommittedEntries[:saved]); err != nil {
		return err
	}
	replies := slices.DeleteFunc(rd.Messages, func(m *raftpb.Message) bool {
		early := m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgHeartbeat || m.GetType() == raftpb.MsgProp
		if early {
			n.deliver(m)
		}
		return early
	})

	n.mu.Unlock()
	err := n.log.save(&rd)
	n.mu.Lock()
	if err != nil {
		return err
	}
	for _, m := range replies {
		n.deliver(m)
	}
	if err := n.commit(rd.CommittedEntries[saved:]); err != nil {
		return err
	}
	if n.raft.Advance(rd); rd.SoftState != nil {
		n.cfg.Log.Info("the leader changed", "leader", n.nameOf(rd.Lead), "term", n.status().Term)
		n.probes.wanted = true
		n.settle()
	}
	signal(n.wake)
	return nil
}

// compact lets go of the lock while it writes: nobody may wait on it for a disk.
func (n *Node) compact() error {
	through, err := n.log.compact(n.applied.Index)
	if err != nil || through.Index == 0 {
		return err
	}
	n.mu.Unlock()
	defer n.mu.Lock()
	return n.cfg.Store.CompactLog(through)
}

func (n *Node) nameOf(id uint64) string {
	if member, ok := n.membership.Find(id); ok {
		return member.Name()
	}
	return "none"
}

func (n *Node) deliver(m *raftpb.Message) {
	if !n.send(m) {
		n.raft.ReportUnreachable(m.GetTo())
	}
	if m.GetType() == raftpb.MsgSnap {
		// It carries no state: it only tells the member to fetch one. Raft repeats
		// it with each heartbeat until the member has.
		n.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
	}
}

// commit queues entries for the state machine. A change of membership takes
// effect in Raft at once, so that it never waits behind a large write.
func (n *Node) commit(entries []*raftpb.Entry) error {
	for _, e := range entries {
		entry, change, err := toEntry(e)
		if err == nil && change != nil {
			n.raft.ApplyConfChange(change)
			n.membership, err = decodeMembership(entry.Membership)
			n.changes++
			n.settle()
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", e.GetIndex(), err)
		}
		n.committed = append(n.committed, entry)
		signal(n.wakeApply)
	}
	return nil
}

func (n *Node) runMachine(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.wakeApply:
			if err := n.apply(); err != nil {
				return err
			}
		}
	}
}

func (n *Node) apply() error {
	n.working.RLock()
	defer n.working.RUnlock()
	n.mu.Lock()
	entries := n.capture.limit(n.committed)
	if n.committed = n.committed[len(entries):]; len(n.committed) > 0 {
		signal(n.wakeApply)
	} else {
		n.committed = nil
	}
	stuck := n.need == NeedsNewStart
	n.mu.Unlock()
	if len(entries) == 0 || stuck {
		return nil
	}
	update, err := n.cfg.Store.Apply(entries, n.cfg.Replica)
	if errors.Is(err, store.ErrPartsMissing) {
		n.Distrust(err)
		return nil
	} else if err != nil {
		return err
	}
	if err := n.onApply(update); err != nil {
		return err // what is served lacks these entries, so nobody may be told that they are applied
	}
	// Only now, after the hook: whoever waits for this index reads as soon as it wakes.
	n.mu.Lock()
	defer n.mu.Unlock()
	n.resolve(update)
	n.applied = update.Applied
	n.takeCapture()
	n.settle()
	return nil
}
