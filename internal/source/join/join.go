// Package join makes one graph, for one request, of the Raft log and the other
// stores, as the routing says. The one evaluator then decides on it.
//
// An id that has a record in Raft means that record. A row of Keystone's adds to
// it only if the record's domain is routed, and the row names the same domain.
package join

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/directory"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/source/tuples"
)

// Stores is what one node can read beside Raft.
type Stores struct {
	// Keystone is nil if the node was given no address.
	Keystone                     *keystone.Database
	MaxStaleness, MinVersionWait time.Duration

	// Timeout bounds a read of a directory or of OpenFGA.
	Timeout time.Duration
	Log     *slog.Logger

	directories map[iam.Home]*directory.Server
	tuples      map[iam.Home]*tuples.Server
	failing     sync.Map // by iam.Home
	policy      atomic.Pointer[joinedPolicy]
}

// joinedPolicy is Keystone's roles with Raft's permissions, for as long as both stand.
type joinedPolicy struct {
	raft, keystone, joined *decide.Policy
	rights                 sync.Map // by Keystone's *decide.Role
}

func (s *Stores) policyOf(raft, keystone *decide.Policy) *joinedPolicy {
	p := s.policy.Load()
	if p == nil || p.raft != raft || p.keystone != keystone {
		p = &joinedPolicy{raft: raft, keystone: keystone, joined: raft.Beside(keystone)}
		s.policy.Store(p)
	}
	return p
}

func (p *joinedPolicy) right(of *decide.Role) *decide.Right {
	found, ok := p.rights.Load(of)
	if !ok {
		found, _ = p.rights.LoadOrStore(of, new(p.joined.Right(of.ID, iam.Pattern{})))
	}
	right, _ := found.(*decide.Right)
	return right
}

// Request is what is about to be decided.
type Request struct {
	Subject decide.Subject
	Targets []iam.Target
	// Least is the positions of its min_version that are not Raft's.
	Least iam.Positions
	Now   time.Time
	// Waiting, unless nil, is called each time before the request waits for a store.
	Waiting func()
}

func (r Request) wait() {
	if r.Waiting != nil {
		r.Waiting()
	}
}

// ErrNoAddress is the refusal of a node that is not told where Keystone's database is.
var ErrNoAddress = problem.New(problem.Unavailable, "this request needs Keystone's database, and this node was started without --keystone-database")

// Admit returns a foreign_version problem if a position is of no store that routing has.
func Admit(routing *source.Routing, least iam.Positions) error {
	for _, p := range least {
		if routing == nil || !has(routing, p) {
			return problem.Newf(problem.ForeignVersion, "min_version %.80q is of no store that this cluster has", p)
		}
	}
	return nil
}

func has(routing *source.Routing, p iam.Position) bool {
	for _, store := range routing.Others {
		if p.Store == iam.OpenFGAStore && store.OpenFGA != nil && store.OpenFGA.StoreID == p.History {
			return true
		}
	}
	_, ok := keystone.ParsePosition(p)
	return ok && routing.Store != nil
}

// Join makes g the graph of a request. It returns false if the state alone is that graph.
func (s *Stores) Join(ctx context.Context, g *Graph, state source.State, r Request) (joined bool, _ error) {
	routing := state.Routing()
	if routing == nil {
		return false, nil
	}
	g.reset(state, routing, r.Subject.Sub, len(r.Targets))
	// A directory that fails matters only if the user is found nowhere else.
	unread := s.readDirectory(ctx, g, r)
	needs := g.needs(r.Targets)
	if g.root = rootOf(&r.Subject); g.root != nil {
		needs = g.withRevocations(needs)
	}
	if g.entry != nil && routing.Users && g.mayBorrowIDs() {
		needs.keystone = true
	}
	if needs == (inputs{}) && !g.routed && len(g.Unbounded) == 0 {
		return false, unread
	}
	if needs.mirror {
		if err := s.readMirror(g, r); err != nil {
			return false, err
		}
	}
	if needs.keystone {
		if err := s.readKeystone(ctx, g, r); err != nil {
			return false, err
		}
	}
	if g.identify(); !g.known && unread != nil {
		return false, unread
	}
	if g.known && g.userRoute != nil && len(routing.Others) > 0 {
		if err := s.readTuples(ctx, g, r); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Evaluated is the graph of a request.
type Evaluated struct {
	decide.Graph
	// Version is JSON, or nil if the graph is the state alone.
	Version []byte
	// Keystones means that the subject is one of Keystone's users.
	Keystones bool
}

// Of is Join for a caller that keeps no Graph of its own.
func (s *Stores) Of(ctx context.Context, state source.State, r Request) (Evaluated, error) {
	g := new(Graph)
	joined, err := s.Join(ctx, g, state, r)
	if !joined {
		return Evaluated{Graph: state}, err
	}
	return Evaluated{g, g.AppendVersion(nil), g.userRoute != nil}, nil
}

// Age returns the lag of Keystone's database at a position, or a stale problem.
func (s *Stores) Age(at keystone.Position, now time.Time) (time.Duration, error) {
	return s.fresh("Keystone's database", s.Keystone.AsOf(at), now)
}

// MirrorAge returns the lag of the mirror, or a stale problem.
func (s *Stores) MirrorAge(routing *source.Routing, now time.Time) (time.Duration, error) {
	var asOf time.Time
	// One from well ahead shows that the clocks disagree, and so says nothing.
	if m := routing.Mirror; m != nil && m.AsOf.Time().Before(now.Add(time.Second)) {
		asOf = m.AsOf.Time()
	}
	return s.fresh("the mirror of Keystone", asOf, now)
}

func (s *Stores) fresh(what string, asOf, now time.Time) (time.Duration, error) {
	switch lag := max(0, now.Sub(asOf)); {
	case asOf.IsZero():
		return 0, problem.Newf(problem.Stale, "the age of %s is not known on this node", what)
	case lag > s.MaxStaleness:
		return 0, problem.Newf(problem.Stale, "%s may be %s old, past the limit of %s", what, lag.Round(time.Millisecond), s.MaxStaleness)
	default:
		return lag, nil
	}
}

// mirrorReaches returns an error unless the mirror includes some positions.
func mirrorReaches(mirror *iam.Mirror, least iam.Positions) error {
	var at keystone.Position
	if len(mirror.Position) > 0 {
		at, _ = keystone.ParsePosition(mirror.Position[0]) // any other is of no history
	}
	wanted, err := keystone.Wanted(least, at.History)
	if err == nil && wanted > at.LSN {
		return keystone.ErrBehind
	}
	return err
}

func (s *Stores) readMirror(g *Graph, r Request) (err error) {
	if g.Lag, err = s.MirrorAge(g.routing, r.Now); err != nil {
		return err
	}
	g.positions = append(g.positions, g.routing.Mirror.Position...)
	return mirrorReaches(g.routing.Mirror, r.Least)
}

func (s *Stores) readKeystone(ctx context.Context, g *Graph, r Request) (err error) {
	if s.Keystone == nil {
		return ErrNoAddress
	}
	snapshot := s.Keystone.Indexed(g.routing.Store, r.Least, r.Now)
	if snapshot == nil {
		r.wait()
		if snapshot, err = s.Keystone.Query(ctx, *g.routing.Store, g.need(r), r.Least, r.Now.Add(s.MinVersionWait)); err != nil {
			return err
		}
	}
	lag, err := s.Age(snapshot.Position, r.Now)
	g.keystone, g.policy = snapshot.Graph, s.policyOf(g.State.Policy(), snapshot.Policy())
	g.Lag, g.positions = max(g.Lag, lag), append(g.positions, snapshot.Public)
	return err
}
