package cluster

import (
	"go.etcd.io/raft/v3/raftpb"
)

// Member is one data folder's place in the group.
type Member struct {
	// ID is drawn afresh for each data folder: Raft cannot take back a member
	// that has forgotten what it acknowledged.
	ID       uint64 `json:"id,string"`
	SpiffeID string `json:"spiffe_id"`
	Voter    bool   `json:"voter"`
}

// Membership is the replicated list of members.
type Membership struct {
	Members []Member `json:"members"`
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
