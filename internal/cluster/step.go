package cluster

import (
	"errors"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// Sender is the authenticated origin of a message.
type Sender struct {
	ID       uint64
	SpiffeID string
	// Trusted means that its SVID is a voter's. The role decides, not the membership.
	Trusted bool
}

// Step hands Raft a message from another node. One that its sender has no
// business sending is dropped.
func (n *Node) Step(from Sender, m *raftpb.Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.raft == nil || m.GetFrom() != from.ID || m.GetTo() != n.id || from.ID == n.id {
		return
	}
	// A voter may be unknown here, if it joined while this node was away.
	member, known := n.membership.Find(from.ID)
	if known && member.SpiffeID != from.SpiffeID || !known && !from.Trusted {
		return
	}
	if from.Trusted {
		m = n.fromVoter(m)
	} else {
		m = n.fromLearner(m)
	}
	if m == nil || m.GetType() == raftpb.MsgReadIndex && !n.committedInTerm() {
		return
	}
	_ = n.raft.Step(m) // Raft recovers from a dropped message
	signal(n.wake)
}

// fromLearner returns what may be taken from a learner's message, or nil.
//
// Raft trusts every member, so a higher term would depose the leader, and a
// short context or an index past the end of the log would panic it. Nothing of
// the learner's is passed on: the message is built anew from checked fields.
func (n *Node) fromLearner(m *raftpb.Message) *raftpb.Message {
	status := n.status()
	last, _ := n.log.LastIndex() // never fails
	if !status.Leads() {
		return nil
	}
	clean := &raftpb.Message{Type: m.GetType().Enum(), From: new(m.GetFrom()), To: new(n.id)}
	switch entries := m.GetEntries(); {
	case m.GetType() == raftpb.MsgReadIndex && len(entries) == 1 && len(entries[0].GetData()) == probeIDBytes:
		clean.Entries = []*raftpb.Entry{{Data: entries[0].GetData()}}
		return clean
	case m.GetTerm() != status.Term:
		return nil
	case m.GetType() == raftpb.MsgAppResp:
		// The leader sends before it has saved, so an honest answer can run ahead.
		clean.Index, clean.Reject, clean.RejectHint = new(min(m.GetIndex(), last)), new(m.GetReject()), new(min(m.GetRejectHint(), last))
	case m.GetType() != raftpb.MsgHeartbeatResp:
		return nil
	}
	clean.Term = &status.Term
	return clean
}

var errDiverged = errors.New("the leader lacks entries that were committed; was its data folder put back from a copy?")

// contradicts reports that a leader's log has, at an index that is committed
// here, an entry of a later term than any committed here.
func (n *Node) contradicts(m *raftpb.Message, committed uint64) bool {
	term, err := n.log.Term(committed)
	if err != nil {
		return false // it has not been saved yet
	}
	return m.GetIndex() <= committed && m.GetLogTerm() > term ||
		slices.ContainsFunc(m.GetEntries(), func(e *raftpb.Entry) bool { return e.GetIndex() <= committed && e.GetTerm() > term })
}

func (n *Node) fromVoter(m *raftpb.Message) *raftpb.Message {
	status := n.status()
	switch m.GetType() {
	case raftpb.MsgProp:
		// Only the leader itself changes the membership.
		for _, e := range m.GetEntries() {
			if e.GetType() != raftpb.EntryNormal {
				return nil
			}
		}
		if !status.Leads() || len(m.GetEntries()) == 0 {
			return nil
		}
	case raftpb.MsgSnap:
		// With no members in it Raft will not restore from this; it answers with its commit index.
		meta := m.GetSnapshot().GetMetadata()
		m.Snapshot = &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(meta.GetIndex()), Term: new(meta.GetTerm())}}
		if meta.GetIndex() > status.Committed && m.GetTerm() >= status.Term {
			n.need, n.neededAt = max(n.need, NeedsSeed), time.Now()
		}
	case raftpb.MsgApp:
		if m.GetTerm() >= status.Term && n.contradicts(m, status.Committed) {
			n.distrust(errDiverged)
			return nil
		}
	case raftpb.MsgHeartbeat:
		if last, _ := n.log.LastIndex(); m.GetCommit() > last && m.GetTerm() >= status.Term {
			n.distrust(errors.New("the leader counts on entries that this data folder does not have; was it put back from a copy?"))
			return nil
		}
	}
	return m
}
