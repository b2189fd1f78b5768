package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	// JoinPath is the name of the leader's route for an Application.
	JoinPath = "join"

	tendInterval = 100 * time.Millisecond
	// retryInterval is the pace of a node that is not getting anywhere.
	retryInterval = 300 * time.Millisecond
	// A node whose lag is below currentLag is in touch with its leader.
	currentLag = time.Second
)

// Application asks to be a member, or is a member's news of its address. It is
// safe to repeat. Whether the applicant may vote follows from its SVID alone.
type Application struct {
	ID      uint64 `json:"id,string"`
	History string `json:"history"`
	Address string `json:"address,omitzero"`
}

// follower is the state of the loop that keeps a node in its group.
type follower struct {
	*Mesh
	tasks     sync.WaitGroup
	dialling  sync.Map // of addresses
	verifying atomic.Bool
	// rebuffed is set when a voter turns a link down for a reason that will not pass.
	rebuffed atomic.Bool
}

var errReplaced = errors.New("this voter's history has been replaced by a restore or a recovery: empty its data folder, and join it again")

func (m *Mesh) follow(ctx context.Context) error {
	f := &follower{Mesh: m}
	defer f.tasks.Wait()
	defer m.end()
	var latest problem.Latest
	for {
		err := f.tend(ctx)
		wait := tendInterval
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errInstall) || errors.Is(err, errReplaced) || m.self.Role == svid.Voter && problem.Is(err, problem.Barred):
			return err
		case err != nil: // a replica goes on answering for as long as it may
			wait = retryInterval
		}
		if latest.IsNew(err) {
			m.Log.Warn("this node is not in step with its group", "reason", err.Error())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (m *Mesh) current() bool {
	lag, ok := m.Node.Lag(time.Now())
	return ok && lag < currentLag
}

// tend takes the next step toward being a current member.
func (f *follower) tend(ctx context.Context) error {
	status := f.Node.Status()
	if status.ID == 0 && len(f.Join()) == 0 {
		return nil // there is no group to look for yet
	}
	unverified := status.Unverified && !f.verifying.Load()
	if status.ID != 0 && !unverified {
		f.dialVoters(ctx)
	}
	self, member := status.Membership.Find(status.ID)
	enrolled := member && self.Address == f.Address && self.Voter == (f.self.Role == svid.Voter)
	switch rebuffed := f.rebuffed.Swap(false); {
	case rebuffed || unverified || status.Need != cluster.NeedsNothing:
	case status.Leads() && !enrolled:
		return f.JoinHere(ctx, f.self, Application{status.ID, status.History.ID, f.Address})
	case status.Leads() || enrolled && (f.current() || len(f.Addresses()) == 0):
		return nil
	}
	hellos, err := f.Survey()
	if err != nil {
		return err
	}
	if seeded, err := f.seedIfNeeded(ctx, status, hellos); seeded || err != nil {
		return err
	}
	leader, err := leaderAmong(hellos, status.History)
	if err != nil {
		if !slices.ContainsFunc(hellos, func(h Hello) bool { return h.History.Lineage == status.History.Lineage }) {
			err = errors.New("the nodes that answer belong to another cluster: to join that one, empty this data folder")
		}
		return err
	}
	if unverified {
		finish, err := f.beginVerifying(ctx, hellos[slices.IndexFunc(hellos, func(h Hello) bool { return h.Address == leader })])
		if err != nil {
			return err
		}
		f.verifying.Store(true)
		f.tasks.Go(func() {
			defer f.verifying.Store(false)
			finish()
		})
	}
	call, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	_, err = f.Client.Call[route.None](call, leader, f.Path(JoinPath), Application{status.ID, status.History.ID, f.Address})
	f.dialVoters(ctx)
	return err
}

// seedSources returns the nodes that this one may take a state from, and whether it has to.
func seedSources(status cluster.Status, hellos []Hello) (sources []Hello, needed bool) {
	those := func(keep func(Hello) bool) []Hello {
		return slices.DeleteFunc(slices.Clone(hellos), func(h Hello) bool { return !keep(h) })
	}
	own, voters := status.History, those(func(h Hello) bool { return h.Voter })
	if status.ID == 0 {
		// A peer will do, unless the voters have another history.
		return those(func(h Hello) bool {
			return len(voters) == 0 || slices.ContainsFunc(voters, func(v Hello) bool { return v.History.ID == h.History.ID })
		}), true
	}
	// Only a voter can move a node to another history, and never away from one that has a leader.
	if _, leaderless := leaderAmong(hellos, own); leaderless != nil {
		sources = those(func(h Hello) bool {
			misled := status.Unverified && h.Leads && h.History.Lineage == own.Lineage
			return h.Voter && (h.History.Supersedes(own) || misled)
		})
	}
	if len(sources) > 0 {
		return sources, true
	}
	return those(func(h Hello) bool {
		return h.Voter && h.History.ID == own.ID && (status.Need == cluster.NeedsNewStart || h.Applied > status.Applied)
	}), status.Need != cluster.NeedsNothing
}

func (f *follower) seedIfNeeded(ctx context.Context, status cluster.Status, hellos []Hello) (bool, error) {
	sources, needed := seedSources(status, hellos)
	switch {
	case !needed:
		return false, nil
	case f.self.Role == svid.Voter && status.ID != 0 && len(sources) > 0 && sources[0].History.ID != status.History.ID:
		return false, errReplaced
	}
	// The latest history, and then the freshest state; among equals, the first that the operator named.
	slices.SortStableFunc(sources, func(a, b Hello) int {
		if a.History.Lineage == b.History.Lineage && a.History.ID != b.History.ID {
			return b.History.BegunAt.Compare(a.History.BegunAt)
		}
		return cmp.Compare(uint64(a.AgeMS)/uint64(currentLag.Milliseconds()), uint64(b.AgeMS)/uint64(currentLag.Milliseconds()))
	})
	if len(sources) == 0 {
		return false, errors.New("no voter can give the state that this node needs")
	}
	var err error
	for _, source := range sources {
		if err = f.seed(ctx, source); err == nil || errors.Is(err, errInstall) {
			return true, err
		}
	}
	return false, fmt.Errorf("seed: %w", err)
}

// dialVoters links to each voter that it is not linked to already.
func (f *follower) dialVoters(ctx context.Context) {
	for _, address := range f.voters() {
		if _, busy := f.dialling.LoadOrStore(address, nil); busy {
			continue
		}
		f.tasks.Go(func() {
			defer f.dialling.Delete(address)
			err := f.dial(ctx, address)
			f.Log.Debug("a link ended", "to", address, "reason", err)
			if problem.Is(err, problem.Barred) || problem.Is(err, problem.ForeignVersion) {
				f.rebuffed.Store(true)
			}
		})
	}
}
