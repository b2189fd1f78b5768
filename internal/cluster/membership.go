package cluster

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"path"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Member is one data folder's place in the group.
type Member struct {
	// ID is drawn afresh for each data folder: Raft cannot take back a member
	// that has forgotten what it acknowledged.
	ID       uint64 `json:"id,string"`
	SpiffeID string `json:"spiffe_id"`
	// Address is where a voter is reached. A replica has none: it does the calling.
	Address string `json:"address,omitzero"`
	// Voter is false for a replica, and for a voter that is still catching up.
	Voter bool `json:"voter"`
}

// Name is the last part of the member's SPIFFE ID.
func (m Member) Name() string { return path.Base(m.SpiffeID) }

// Membership is the replicated list of members. Its slices are never changed in place.
type Membership struct {
	Members []Member `json:"members"`
	// Barred is the identities that an operator removed, which may not join.
	Barred []string `json:"barred,omitempty"`
}

// Find returns a member by its ID.
func (m Membership) Find(id uint64) (Member, bool) {
	if i := slices.IndexFunc(m.Members, func(member Member) bool { return member.ID == id }); i >= 0 {
		return m.Members[i], true
	}
	return Member{}, false
}

// Without returns m less a member.
func (m Membership) Without(id uint64) Membership {
	m.Members = slices.DeleteFunc(slices.Clone(m.Members), func(member Member) bool { return member.ID == id })
	return m
}

// With returns m with a member added or replaced.
func (m Membership) With(member Member) Membership {
	m = m.Without(member.ID)
	m.Members = append(m.Members, member)
	return m
}

// Includes reports whether some member has an identity.
func (m Membership) Includes(spiffeID string) bool {
	return slices.ContainsFunc(m.Members, func(member Member) bool { return member.SpiffeID == spiffeID })
}

// Addresses returns the voters' addresses, but for one member's.
func (m Membership) Addresses(except uint64) (addresses []string) {
	for _, member := range m.Members {
		if member.Address != "" && member.ID != except {
			addresses = append(addresses, member.Address)
		}
	}
	return addresses
}

// Voters counts the members that vote.
func (m Membership) Voters() (n int) {
	for _, member := range m.Members {
		if member.Voter {
			n++
		}
	}
	return n
}

func (m Membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{AutoLeave: new(false)}
	for _, member := range m.Members {
		if member.Voter {
			state.Voters = append(state.Voters, member.ID)
		} else {
			state.Learners = append(state.Learners, member.ID)
		}
	}
	return state
}

func decodeMembership(data []byte) (m Membership, err error) {
	if len(data) > 0 {
		if err = json.Unmarshal(data, &m); err != nil {
			err = fmt.Errorf("read the membership: %w", err)
		}
	}
	return m, err
}

// ErrNotLeader means that only the leader can do this.
var ErrNotLeader = errors.New("this node is not the leader")

// ChangeMember makes the membership next, which differs from the one in status
// in one member at most, and waits until that is so here. Only one change may be
// under way at a time: Raft silently drops a second.
func (n *Node) ChangeMember(ctx context.Context, status Status, id uint64, next Membership) error {
	n.mustWrite()
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	// The type is always spelled out, since a change without one adds a voter.
	change := &raftpb.ConfChange{NodeId: &id, Context: encoded}
	before, was := status.Membership.Find(id)
	switch after, is := next.Find(id); {
	case was && !is:
		change.Type = raftpb.ConfChangeRemoveNode.Enum()
	case !is || was && before.Voter == after.Voter:
		change.Type = raftpb.ConfChangeUpdateNode.Enum()
	case after.Voter:
		change.Type = raftpb.ConfChangeAddNode.Enum()
	default:
		change.Type = raftpb.ConfChangeAddLearnerNode.Enum()
	}

	n.mu.Lock()
	now := n.status()
	if !now.Leads() || now.Term != status.Term || now.changes != status.changes || !n.committedInTerm() {
		err = ErrNotLeader
	} else {
		err = n.raft.ProposeConfChange(change)
	}
	n.mu.Unlock()
	if err != nil {
		return ErrNotLeader
	}
	signal(n.wake)
	err = n.await(ctx, func() bool {
		now = n.status()
		return now.changes != status.changes || now.Term != status.Term
	})
	if got, _ := json.Marshal(now.Membership); err == nil && string(got) != string(encoded) {
		err = ErrNotLeader
	}
	return err
}

// toEntry turns a committed Raft entry into one for the state machine.
func toEntry(e *raftpb.Entry) (entry store.Entry, change *raftpb.ConfChange, err error) {
	entry.EntryID = store.EntryID{Index: e.GetIndex(), Term: e.GetTerm()}
	if e.GetType() == raftpb.EntryNormal {
		entry.Data = e.GetData()
		return entry, nil, nil
	}
	change = new(raftpb.ConfChange)
	err = proto.Unmarshal(e.GetData(), change)
	entry.Membership = change.GetContext()
	return entry, change, err
}

// TransferLeadership asks a voter to take over, and waits until one has.
func (n *Node) TransferLeadership(ctx context.Context, to uint64) error {
	n.mustWrite()
	n.mu.Lock()
	leads := n.status().Leads()
	if leads {
		n.raft.TransferLeader(to)
	}
	n.mu.Unlock()
	if !leads {
		return ErrNotLeader
	}
	signal(n.wake)
	ctx, cancel := context.WithTimeout(ctx, 2*electionTicks*tick)
	defer cancel()
	return n.await(ctx, func() bool {
		leader := n.status().Leader
		return leader != n.id && leader != raft.None
	})
}
