package cluster

import (
	"context"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func open(t testing.TB, replica bool) *Node {
	st := testkit.Must(store.Open(t.TempDir(), testkit.Quiet))
	testkit.OK(t, Found(st, Member{SpiffeID: "voter"}, nil))
	n := testkit.Must(Open(Config{Store: st, Replica: replica, KeptEntries: 4, Log: testkit.Quiet}))
	n.OnSend(func(*raftpb.Message) bool { return true })
	done := make(chan error)
	go func() { done <- n.Run(t.Context()) }()
	t.Cleanup(func() {
		testkit.OK(t, <-done)
		testkit.OK(t, st.Close())
	})
	return n
}

func TestNoMessageOfALearnersHarmsALeader(t *testing.T) {
	n, ctx := open(t, false), t.Context()
	testkit.OK(t, n.Barrier(ctx))
	learner, status := Member{ID: 7, SpiffeID: "learner"}, n.Status()
	testkit.OK(t, n.ChangeMember(ctx, status, learner.ID, status.Membership.With(learner)))
	before, acknowledged := n.Status(), false

	rapid.Check(t, func(t *rapid.T) {
		status := n.Status()
		number := rapid.SampledFrom([]uint64{0, 1, status.Term, status.Term, status.Term + 1, status.Committed, status.Committed + 1, 1 << 62, 1<<64 - 1})
		id := rapid.SampledFrom([]uint64{learner.ID, learner.ID, learner.ID, status.ID, 0})
		data := rapid.SliceOfN(rapid.Byte(), 0, 9)
		for kind := range len(raftpb.MessageType_name) + 1 {
			for range 8 {
				m := &raftpb.Message{
					Type: raftpb.MessageType(kind).Enum(), From: new(id.Draw(t, "from")), To: &status.ID,
					Term: new(number.Draw(t, "term")), LogTerm: new(number.Draw(t, "log term")), Index: new(number.Draw(t, "index")),
					Commit: new(number.Draw(t, "commit")), RejectHint: new(number.Draw(t, "hint")), Reject: new(rapid.Bool().Draw(t, "reject")),
					Context: data.Draw(t, "context"),
				}
				for range rapid.IntRange(0, 2).Draw(t, "entries") {
					m.Entries = append(m.Entries, &raftpb.Entry{Type: raftpb.EntryType(rapid.IntRange(0, 2).Draw(t, "type")).Enum(), Data: data.Draw(t, "data")})
				}
				n.Step(Sender{ID: id.Draw(t, "link"), SpiffeID: learner.SpiffeID}, m)
			}
		}
		// The next index is this write's, so the learner has added no entry.
		index, err := n.Propose(&store.Txn{Step: store.Write}).Wait(context.Background())
		if after := n.Status(); err != nil || index != status.Committed+1 || !after.Leads() || after.Term != before.Term || after.changes != before.changes {
			t.Fatalf("a write gave %d, %v, and the leader is %+v", index, err, after)
		}
		acknowledged = acknowledged || n.Matched()[learner.ID] > 0
	})
	if !acknowledged {
		t.Error("no message got as far as Raft")
	}
}

func TestAWriteThroughAReplicaFailsLoudly(t *testing.T) {
	n := open(t, true)
	defer func() {
		if recover() == nil {
			t.Error("the write was taken")
		}
	}()
	n.Propose(&store.Txn{Step: store.Write})
}
