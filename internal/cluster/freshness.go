package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Freshness is measured, never assumed. The node notes the time and asks for
// Raft's read index. Every write acknowledged before that time lies at or
// below the index, so once the index is applied, the state was current then.

const (
	// maxProbes bounds the probes that are remembered while nobody answers.
	maxProbes    = 64
	probeIDBytes = 8
	// stampInterval is how often a replica saves its freshness, and so how much
	// older than it is its state can seem after a crash.
	stampInterval = 500 * time.Millisecond
)

type probe struct {
	id     uint64
	sentAt time.Time
	// floor is what this node knew to be committed then.
	floor uint64
	index uint64 // zero until answered
}

type probes struct {
	// pending is oldest first.
	pending []probe
	// wanted means that someone waits for a probe that has not been sent yet.
	wanted bool
}

// due keeps one probe in flight for any number of waiters. A lost one is made
// good by the next tick's.
func (p *probes) due() bool {
	return p.wanted && (len(p.pending) == 0 || p.pending[len(p.pending)-1].index != 0)
}

// committedInTerm reports whether this node leads, and its commit index can be
// relied on. A sole voter answers probes from it at once, and after a restart it
// is too low until an entry of the new term has committed.
func (n *Node) committedInTerm() bool {
	status := n.status()
	term, err := n.log.Term(status.Committed)
	return status.Leads() && err == nil && term == status.Term
}

func (n *Node) probe() {
	if status := n.status(); status.Leader == raft.None || status.Leads() && !n.committedInTerm() {
		return
	}
	p := probe{id: RandomID(), sentAt: time.Now(), floor: n.status().Committed}
	if len(n.probes.pending) == maxProbes {
		// The oldest stay: a node that applies slowly is waiting to reach them.
		n.probes.pending = slices.Delete(n.probes.pending, maxProbes/2, maxProbes/2+1)
	}
	n.probes.pending, n.probes.wanted = append(n.probes.pending, p), false
	n.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, p.id))
}

func (n *Node) answered(states []raft.ReadState) {
	for _, state := range states {
		for i := range n.probes.pending {
			if p := &n.probes.pending[i]; len(state.RequestCtx) == probeIDBytes && p.id == binary.BigEndian.Uint64(state.RequestCtx) {
				if p.index = state.Index; p.index < p.floor {
					n.distrust(errDiverged)
				}
			}
		}
	}
	if len(states) > 0 {
		n.settle()
	}
}

// settle moves freshAt to the latest probe that has been reached, and wakes
// all who wait.
func (n *Node) settle() {
	for i, p := range slices.Backward(n.probes.pending) {
		if p.index != 0 && p.index <= n.applied.Index && n.need != NeedsNewStart {
			n.freshAt.Store(&p.sentAt)
			if n.need == NeedsSeed && p.sentAt.After(n.neededAt) {
				n.need = NeedsNothing // another leader's log has served after all
			}
			n.probes.pending = slices.Delete(n.probes.pending, 0, i+1)
			break
		}
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// inherit takes over a time at which the state is known to have been current.
// One that lies ahead means that the clock went back, and by itself tells nothing.
func (n *Node) inherit(standing store.Standing) {
	freshAt, now := standing.FreshAt, time.Now()
	if age, ok := standing.FreshUptime.Age(); ok && now.Add(-age).Before(freshAt) {
		freshAt = now.Add(-age)
	}
	if known := n.freshAt.Load(); !freshAt.IsZero() && !freshAt.After(now) && (known == nil || known.Before(freshAt)) {
		n.freshAt.Store(new(now.Add(freshAt.Sub(now)))) // from here on it counts on the monotonic clock too
	}
}

// keepStanding lets a replica answer after a restart with no leader.
func (n *Node) keepStanding(ctx context.Context) error {
	for ticks := time.Tick(stampInterval); ; {
		select {
		case <-ctx.Done():
			return n.saveStanding()
		case <-ticks:
			if err := n.saveStanding(); err != nil {
				return err
			}
		}
	}
}

func (n *Node) saveStanding() error {
	n.working.RLock()
	defer n.working.RUnlock()
	status, uptime, now := n.Status(), clock.ReadUptime(), time.Now()
	if status.ID == 0 {
		return nil
	}
	standing := store.Standing{Unverified: status.Unverified}
	if lag, ok := n.Lag(now); ok {
		uptime.MS -= clock.LagMS(lag)
		standing.FreshAt, standing.FreshUptime = now.Add(-lag), uptime
	}
	return n.cfg.Store.SaveStanding(standing)
}

// Lag returns an upper bound on the age of the state at now; ok is false if
// the age is unknown. It holds for any state read after the call.
func (n *Node) Lag(now time.Time) (lag time.Duration, ok bool) {
	at := n.freshAt.Load()
	if at == nil {
		return 0, false
	}
	// The monotonic clock stands still while a machine is suspended.
	return max(0, now.Sub(*at), now.Round(0).Sub(*at)), true
}

// Barrier waits until the state holds every write acknowledged before the
// call, so that a read that follows is linearizable.
func (n *Node) Barrier(ctx context.Context) error {
	n.mu.Lock()
	start := time.Now()
	n.probes.wanted = true
	n.mu.Unlock()
	signal(n.wake)
	return n.await(ctx, func() bool {
		at := n.freshAt.Load()
		return at != nil && !at.Before(start)
	})
}
