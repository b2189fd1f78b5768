package join

import (
	"cmp"
	"iter"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

var errUnlistable = problem.New(problem.BadRequest, "this listing reaches into a store other than Raft, which cannot be listed: ask about one user and target at a time")

// Listing is a Walk that notes when it comes to anything that Raft does not hold
// whole, so that a listing is refused rather than short.
type Listing struct {
	source.Walk
	routing *source.Routing
	least   iam.Positions
	stores  *Stores
	now     time.Time
	// mirrored means that mirrored records were read.
	mirrored bool

	// Lag bounds the age of any mirrored records that were read.
	Lag time.Duration
	// Err is why what was listed may not be used.
	Err error
}

// Listing returns w, watched. w must have a routing.
func (s *Stores) Listing(w source.Walk, least iam.Positions, now time.Time) *Listing {
	return &Listing{Walk: w, routing: w.Routing(), least: least, stores: s, now: now}
}

func (l *Listing) touch(live, mirrored bool) {
	if live {
		l.Err = errUnlistable
	} else if mirrored && l.Err == nil {
		l.mirrored = true
		if l.Lag, l.Err = l.stores.MirrorAge(l.routing, l.now); l.Err == nil {
			l.Err = mirrorReaches(l.routing.Mirror, l.least)
		}
	}
}

// RestsOnMirror implements explain.Mirror.
func (l *Listing) RestsOnMirror() bool { return l.mirrored }

// RestOnMirror implements explain.Mirror.
func (l *Listing) RestOnMirror() { l.touch(false, true) }

// Everywhere notes that the listing could include anything of any domain.
func (l *Listing) Everywhere() { l.touch(l.routing.Remote, l.routing.Mirrored) }

func (l *Listing) touchDomain(id string) {
	if route := l.routing.Of(id); route != nil {
		l.touch(route.Remote(), route.Mirrored)
	}
}

// Listable returns an error unless a user's targets can be listed, and the lag of
// any mirror that they rest on. One of Keystone's users may have assignments in any of its domains.
func (s *Stores) Listable(state source.State, user string, least iam.Positions, now time.Time) (time.Duration, error) {
	l := Listing{routing: state.Routing(), least: least, stores: s, now: now}
	if _, domain := state.Lookup(iam.Actor{Kind: iam.UserActor, ID: user}); l.routing.Of(domain) != nil || domain == "" && user != "" && !iam.ReservedUser(user) {
		l.Everywhere()
	}
	return l.Lag, l.Err
}

// User implements decide.Graph.
func (l *Listing) User(id string) (decide.User, bool) {
	_, domain := l.Lookup(iam.Actor{Kind: iam.UserActor, ID: id})
	l.touchDomain(domain)
	return l.Walk.User(id)
}

// Find implements decide.Graph.
func (l *Listing) Find(dst []decide.Node, targets []iam.Target, of *decide.Actors) []decide.Node {
	found := l.Walk.Find(dst, targets, of)
	for _, node := range found[len(dst):] {
		if node == decide.Missing {
			l.touch(l.routing.Projects, l.routing.Mirrored)
		} else {
			l.touchDomain(domainAbove(l.Walk, node))
		}
	}
	return found
}

// Members implements source.Walk. Any of Keystone's users may be in one of its groups.
func (l *Listing) Members(groupID, after string) iter.Seq[string] {
	if _, domain := l.Lookup(iam.Actor{Kind: iam.GroupActor, ID: groupID}); l.routing.Of(domain) != nil {
		l.touch(l.routing.Users || l.routing.Directories != nil, l.routing.Mirrored)
	}
	return l.Walk.Members(groupID, after)
}

// Children implements source.Walk.
func (l *Listing) Children(of iam.Target, after string) iter.Seq[iam.Target] {
	if of == iam.System {
		l.touch(l.routing.Projects, l.routing.Mirrored)
	}
	return l.Walk.Children(of, after)
}

// Outcome returns the refusal of the listing, if any, or else err.
func (l *Listing) Outcome(err error) error { return cmp.Or(l.Err, err) }
