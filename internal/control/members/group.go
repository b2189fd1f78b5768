// Package members is the leader's side of membership: who joins, who votes and
// who is removed.
package members

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/mesh"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	// maxSharing bounds the replicas that have one SPIFFE ID.
	maxSharing = 64
	// A joining voter gets its vote when it is this close to the commit index.
	promotionGap = 1000
	// abandonedAfter is how long the stage may be held with no sign of life.
	abandonedAfter = 6 * time.Second
	upkeepInterval = 250 * time.Millisecond
)

// Group manages the members of one Raft group, whenever this node leads it.
type Group struct {
	*mesh.Mesh
	// forgetAfter is how long a member that does not vote may be away.
	forgetAfter time.Duration
	// unwanted returns the identities that an operator has removed.
	unwanted func() []string

	changing sync.Mutex // one change at a time
	away     map[uint64]time.Duration
	stage    store.StageState
	stageAt  time.Time
}

// NewGroup takes over the joining of m's group.
func NewGroup(m *mesh.Mesh, mux route.Mux, forgetAfter time.Duration, unwanted func() []string) *Group {
	g := &Group{Mesh: m, forgetAfter: forgetAfter, unwanted: unwanted}
	m.JoinHere = g.join
	m.Route(mux, "POST", mesh.JoinPath, route.JSON(func(c *route.Call, a mesh.Application) (route.None, error) {
		return route.None{}, g.join(c.R.Context(), c.By, a)
	}))
	return g
}

var errNotLeader = problem.New(problem.Unavailable, "the leader is changing; try again")

// edit changes one member, as decide says; zero is none.
func (g *Group) edit(ctx context.Context, decide func(cluster.Status) (uint64, cluster.Membership, error)) (changed bool, _ error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	status := g.Node.Status()
	if !status.Leads() {
		return false, errNotLeader
	}
	id, next, err := decide(status)
	if err != nil || id == 0 {
		return false, err
	}
	// The change stands whether or not whoever asked is still there.
	if g.Node.ChangeMember(context.WithoutCancel(ctx), status, id, next) != nil {
		return false, errNotLeader
	}
	member, is := next.Find(id)
	if !is {
		member, _ = status.Membership.Find(id)
	}
	g.Log.Info("the membership changed", "node", member.SpiffeID, "member", is, "votes", is && member.Voter)
	return true, nil
}

// editAll repeats edit until there is nothing more to change.
func (g *Group) editAll(ctx context.Context, decide func(cluster.Status) (uint64, cluster.Membership, error)) (err error) {
	for changed := true; changed; {
		changed, err = g.edit(ctx, decide)
	}
	return err
}

func (g *Group) alive(status cluster.Status, id uint64) bool {
	linked, _ := g.Linked(id)
	return linked || id == status.ID
}

// join takes an applicant as far as it can go now. Everyone starts without a
// vote, and only a voter's SVID ever gets one.
func (g *Group) join(ctx context.Context, by svid.Peer, a mesh.Application) error {
	want := cluster.Member{ID: a.ID, SpiffeID: by.ID.String()}
	if by.Role == svid.Voter {
		if _, _, err := net.SplitHostPort(a.Address); err != nil {
			return problem.New(problem.BadRequest, "a voter needs an address")
		}
		want.Address = a.Address
	}
	return g.editAll(ctx, func(status cluster.Status) (uint64, cluster.Membership, error) {
		members := status.Membership
		have, known := members.Find(a.ID)
		switch want.Voter = have.Voter; {
		case g.Admit(by) != nil:
			return 0, members, g.Admit(by)
		case a.History != status.History.ID:
			return 0, members, problem.New(problem.ForeignVersion, "the applicant has another history")
		case a.ID == 0 || a.ID>>63 != 0 || known && have.SpiffeID != want.SpiffeID:
			return 0, members, problem.New(problem.NotPermitted, "that member id is not the applicant's")
		case !known:
			return g.makeRoom(status, by, want)
		case have != want:
			return a.ID, members.With(want), nil
		case have.Voter || by.Role != svid.Voter:
			return 0, members, nil
		}
		linked, dialled := g.Linked(a.ID)
		if matched := g.Node.Matched()[a.ID]; !linked || matched == 0 || matched+promotionGap < status.Committed {
			return 0, members, nil
		}
		if !dialled {
			return 0, members, problem.Newf(problem.Unavailable, "the leader has not reached this voter at %s; if that lasts, set --advertise", a.Address)
		}
		want.Voter = true
		return a.ID, members.With(want), nil
	})
}

// makeRoom adds a new member, after removing any that it replaces: a voter whose
// folder was emptied comes back with its old identity and a new member id.
func (g *Group) makeRoom(status cluster.Status, by svid.Peer, applicant cluster.Member) (uint64, cluster.Membership, error) {
	members := status.Membership
	namesakes := slices.DeleteFunc(slices.Clone(members.Members), func(m cluster.Member) bool { return m.SpiffeID != applicant.SpiffeID })
	limit := maxSharing
	if by.Role == svid.Voter {
		limit = 1
	}
	if len(namesakes) < limit {
		return applicant.ID, members.With(applicant), nil
	}
	for _, old := range namesakes {
		if !g.alive(status, old.ID) {
			return old.ID, members.Without(old.ID), nil
		}
	}
	return 0, members, problem.Newf(problem.Conflict, "%s is in use by a running node: give this one an SVID of its own", by.ID)
}

// countAbsences adds one upkeepInterval for each member that is away. Members link
// to every voter, so each voter counts, and a new leader goes on with its own
// count. One that has no leader may itself be cut off, and adds nothing.
func (g *Group) countAbsences(status cluster.Status) {
	away := make(map[uint64]time.Duration)
	for _, m := range status.Membership.Members {
		if g.alive(status, m.ID) {
			continue
		}
		if away[m.ID] = g.away[m.ID]; status.Leader != 0 {
			away[m.ID] += upkeepInterval
		}
	}
	g.away = away
}

// upkeep does the leader's chores, once.
func (g *Group) upkeep(ctx context.Context, now time.Time) error {
	status := g.Node.Status()
	if g.countAbsences(status); !status.Leads() {
		return nil
	}
	err := g.Node.Store().Read(func(snap *store.Snapshot) error {
		if stage, status := snap.Stage(), g.Node.Status(); stage != g.stage || status.Applied < status.Committed {
			g.stage, g.stageAt = stage, now
		} else if stage.ID != 0 && now.Sub(g.stageAt) > abandonedAfter {
			g.Node.Propose(&store.Txn{Step: store.Discard, StageID: stage.ID}).Forget()
		}
		return nil
	})
	_, removeErr := g.edit(ctx, func(status cluster.Status) (gone uint64, _ cluster.Membership, _ error) {
		barred := g.unwanted()
		for _, m := range status.Membership.Members {
			// Barring is decided in the authorization group, and the other follows.
			if !m.Voter && g.away[m.ID] > g.forgetAfter || slices.Contains(barred, m.SpiffeID) && m.ID != status.ID {
				gone = m.ID
			}
		}
		return gone, status.Membership.Without(gone), nil
	})
	if errors.Is(removeErr, errNotLeader) {
		removeErr = nil
	}
	return errors.Join(err, removeErr)
}

// Yield hands the leadership, if this node has it, to the live voter that is furthest along.
func (g *Group) Yield(ctx context.Context) error {
	status, matched := g.Node.Status(), g.Node.Matched()
	var best uint64
	for _, m := range status.Membership.Members {
		if m.Voter && m.ID != status.ID && g.alive(status, m.ID) && (best == 0 || matched[m.ID] > matched[best]) {
			best = m.ID
		}
	}
	if !status.Leads() {
		return nil
	}
	if best == 0 {
		return problem.New(problem.Conflict, "no other voter is running")
	}
	return g.transfer(ctx, best)
}

func (g *Group) transfer(ctx context.Context, to uint64) error {
	if g.Node.TransferLeadership(ctx, to) != nil {
		return problem.New(problem.Unavailable, "the other voter did not take over")
	}
	return nil
}
