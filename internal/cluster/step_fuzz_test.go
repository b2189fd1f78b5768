package cluster

import (
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// No frame that a learner's link can carry changes who leads, the term, the members or the log.
func FuzzALearnersFrame(f *testing.F) {
	n := open(f, false)
	testkit.OK(f, n.Barrier(f.Context()))
	learner, status := Member{ID: 7, SpiffeID: "learner"}, n.Status()
	testkit.OK(f, n.ChangeMember(f.Context(), status, learner.ID, status.Membership.With(learner)))
	before := n.Status()
	for kind := range len(raftpb.MessageType_name) {
		f.Add(testkit.Must(proto.Marshal(&raftpb.Message{
			Type: raftpb.MessageType(kind).Enum(), Term: &before.Term, Index: &before.Committed, Entries: []*raftpb.Entry{{Data: make([]byte, probeIDBytes)}},
		})))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m := new(raftpb.Message)
		if proto.Unmarshal(frame, m) != nil {
			return
		}
		m.From, m.To = &learner.ID, &before.ID
		n.Step(Sender{ID: learner.ID, SpiffeID: learner.SpiffeID}, m)
		testkit.OK(t, n.Barrier(t.Context()))
		if after := n.Status(); !after.Leads() || after.Term != before.Term || after.Committed != before.Committed || after.changes != before.changes {
			t.Fatalf("after %v the leader is %+v", m, after)
		}
	})
}
