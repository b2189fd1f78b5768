package join

import (
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/directory"
	"github.com/corbel-iam/corbel/internal/source/keystone"
)

// Graph implements decide.Graph for one subject and some targets. Its zero value
// is ready for Join, and it may be reused to save allocations.
type Graph struct {
	source.State
	// Lag bounds the age of what was read beside Raft.
	Lag time.Duration
	// Unbounded names the inputs whose age it does not bound.
	Unbounded []string

	routing   *source.Routing
	positions iam.Positions
	keystone  *index.Graph // nil unless it is needed
	policy    *joinedPolicy
	entry     *directory.User   // nil unless a directory has the user
	root      *iam.KeystoneRoot // nil unless the credential was made from a token of Keystone's
	tuples    map[tupleKey][]tuple
	// assignedAt is the positions of the stores that hold only assignments.
	assignedAt iam.Positions
	// routed means that the user or a target has a record in a routed domain.
	routed bool

	user   decide.User
	known  bool
	actors []actor // the user, and then each group
	// userDomain and userRoute are those of the user's record, if there is one.
	userDomain string
	userRoute  *iam.Route
	// inRaft and inKeystone are the actors by each layer's handles.
	inRaft, inKeystone holders

	places []place
	// byRecord and byRow find a place by its node in the layer that holds it: Raft's, or Keystone's.
	byRecord, byRow decide.Memo[decide.Node]

	// Scratch space.
	block       []decide.Node
	target      [1]iam.Target
	node        [1]decide.Node
	memberships []decide.Membership
	grants      []decide.Grant
}

type actor struct {
	// Actor is left blank for a group of Keystone's, since few requests need its id.
	iam.Actor
	raft, keystone decide.Actor
	until          iam.Instant
}

func (g *Graph) reset(state source.State, routing *source.Routing, sub string, targets int) {
	g.State, g.routing, g.Lag, g.keystone, g.policy, g.known = state, routing, 0, nil, nil, false
	g.Unbounded, g.entry, g.tuples, g.assignedAt = nil, nil, nil, nil
	g.positions = append(g.positions[:0], state.Position())
	user := actor{Kind: iam.UserActor, ID: sub, keystone: decide.Nobody}
	user.raft, g.userDomain = state.Lookup(user.Actor)
	g.actors, g.userRoute = append(g.actors[:0], user), routing.Of(g.userDomain)
	g.routed = g.userRoute != nil
	g.byRecord.Reset(3)
	g.byRow.Reset(7 + 2*targets)
	g.places = append(g.places[:0], place{Target: iam.System, Enabled: true})
}

// inputs is what a request rests on beside Raft.
type inputs struct{ keystone, mirror bool }

func (g *Graph) needs(targets []iam.Target) (n inputs) {
	routing, user := g.routing, g.userRoute
	unknown := g.userDomain == "" && g.entry == nil && g.actors[0].ID != "" && !iam.ReservedUser(g.actors[0].ID)
	if unknown {
		n = inputs{routing.Users, routing.Mirrored}
	} else if user != nil {
		// The user's domain must be enabled, which its projects' home says.
		n = inputs{user.Live(), user.Mirrored}
	}
	for _, t := range targets {
		if n == (inputs{routing.Live(), routing.Mirrored}) && (n != inputs{} || g.routed) {
			break
		}
		if t == iam.System {
			n.keystone = n.keystone || user != nil && routing.Rest != nil
		} else if node := g.findIn(g.State, t); node == decide.Missing {
			n = inputs{n.keystone || routing.Projects, n.mirror || routing.Mirrored}
		} else if route := routing.Of(domainAbove(g.State, node)); route != nil {
			g.routed, n = true, inputs{n.keystone || route.Projects == iam.InKeystone, n.mirror || route.Mirrored}
		}
	}
	return n
}

// need returns what must be read of Keystone's tables.
func (g *Graph) need(r Request) keystone.Need {
	need := keystone.Need{Users: []string{r.Subject.Sub}, Places: append(make([]string, 0, 1+len(r.Targets)), g.userDomain)}
	for _, t := range r.Targets {
		need.Places = append(need.Places, t.ID)
	}
	if g.entry != nil {
		need.Groups, need.Places = g.entry.Groups, append(need.Places, g.userRoute.DomainID)
	} else if g.userRoute != nil && g.userRoute.Identity == iam.InRaft {
		for _, m := range g.State.Memberships(nil, g.actors[0].raft) {
			need.Groups = append(need.Groups, g.State.Actor(m.Group).ID)
		}
	}
	if token := r.Subject.Token; token != nil {
		need.TokenIDs, need.IssuedAt = token.IDs, token.IssuedAt
	}
	if g.root != nil {
		need.Users, need.Groups = append(need.Users, g.root.TrusteeID), append(need.Groups, g.root.GroupIDs...)
	}
	return need
}

// identify finds the user and the user's groups.
func (g *Graph) identify() {
	id, domain, route := g.actors[0].ID, g.userDomain, g.userRoute
	var recorded, row decide.User
	var inRows bool
	if recorded, g.known = g.State.User(id); domain == "" && g.entry != nil {
		domain = route.DomainID
	}
	clash := false
	if g.keystone != nil && (route != nil || domain == "") && !iam.ReservedUser(id) {
		handle, rowDomain := g.keystone.Lookup(g.actors[0].Actor)
		if domain == "" {
			domain, route = rowDomain, g.routeOf(rowDomain)
		}
		if clash = rowDomain != domain && rowDomain != ""; route != nil && !clash {
			g.actors[0].keystone = handle
			row, inRows = g.keystone.User(id)
		}
	}
	fromRows := route != nil && route.Identity == iam.InKeystone
	if g.user = recorded; fromRows {
		g.user.Enabled, g.known = row.Enabled, inRows
	} else if route != nil && route.Identity != iam.InRaft {
		// With no record to settle it, an id that two stores have is nobody's.
		g.known = g.entry != nil && (g.userDomain != "" || !clash)
		g.user.Enabled = g.known && g.entry.Enabled
	}
	g.user.Actor, g.user.RevokedUntil, g.userRoute = 0, max(recorded.RevokedUntil, row.RevokedUntil), route
	if g.known {
		g.user.Domain = g.find(iam.Target{Kind: iam.DomainTarget, ID: domain})
		g.known = g.user.Domain != decide.Missing
	}
	if g.known && fromRows {
		g.groupsFromRows()
	} else if g.known && g.entry != nil {
		g.groupsFromEntry()
	}
	if g.known && g.userDomain != "" {
		g.groupsFromRecords(route != nil && route.Identity != iam.InRaft)
	}
	if g.known && g.root != nil {
		g.applyRoot()
	}
	g.inRaft.reset(g.actors[0].raft)
	g.inKeystone.reset(g.actors[0].keystone)
	for i := 1; i < len(g.actors); i++ {
		g.inRaft.add(g.actors[i].raft, i)
		g.inKeystone.add(g.actors[i].keystone, i)
	}
	g.inRaft.seal()
	g.inKeystone.seal()
}

// routeOf returns the route of a domain that Keystone names, or nil if it is not served.
func (g *Graph) routeOf(domainID string) *iam.Route {
	if route := g.routing.Of(domainID); route != nil || g.findIn(g.State, iam.Target{Kind: iam.DomainTarget, ID: domainID}) != decide.Missing {
		return route
	}
	return g.routing.Rest
}

func (g *Graph) groupsFromRows() {
	g.memberships = g.keystone.Memberships(g.memberships[:0], g.actors[0].keystone)
	var domain string // of the group before, which most share
	routed := false
	for _, m := range g.memberships {
		group := actor{raft: decide.Nobody, keystone: m.Group, until: m.ExpiresAt}
		if rowDomain := g.keystone.DomainOf(m.Group); rowDomain != domain {
			domain, routed = rowDomain, g.routing.Of(rowDomain) != nil
		}
		if routed {
			if handle, recorded := g.Lookup(g.keystone.Actor(m.Group)); recorded == domain {
				group.raft = handle
			}
		}
		g.actors = append(g.actors, group)
	}
}

// groupsFromRecords adds the memberships in Raft. Where another store says which of its groups the user is in, they add only Corbel's own.
func (g *Graph) groupsFromRecords(ownOnly bool) {
	g.memberships = g.State.Memberships(g.memberships[:0], g.actors[0].raft)
	for _, m := range g.memberships {
		group := actor{Actor: g.State.Actor(m.Group), raft: m.Group, keystone: decide.Nobody, until: m.ExpiresAt}
		_, domain := g.Lookup(group.Actor)
		routed := g.routing.Of(domain) != nil
		if routed && g.keystone != nil && g.userRoute != nil {
			if handle, rowDomain := g.keystone.Lookup(group.Actor); rowDomain == domain || rowDomain == "" {
				group.keystone = handle
			}
		}
		if !routed || !ownOnly {
			g.actors = append(g.actors, group)
		}
	}
}

// Policy implements decide.Graph.
func (g *Graph) Policy() *decide.Policy {
	if g.policy == nil {
		return g.State.Policy()
	}
	return g.policy.joined
}

// User implements decide.Graph, for the request's subject.
func (g *Graph) User(id string) (decide.User, bool) { return g.user, g.known && id == g.actors[0].ID }

// Memberships implements decide.Graph.
func (g *Graph) Memberships(dst []decide.Membership, _ decide.Actor) []decide.Membership {
	for i := 1; i < len(g.actors); i++ {
		dst = append(dst, decide.Membership{Group: decide.Actor(i), ExpiresAt: g.actors[i].until})
	}
	return dst
}

// Actor returns the actor that a handle stands for.
func (g *Graph) Actor(handle decide.Actor) iam.Actor {
	a := g.actors[handle]
	if a.Kind == 0 {
		return g.keystone.Actor(a.keystone)
	}
	return a.Actor
}

// Grants implements decide.Graph.
func (g *Graph) Grants(dst []decide.Grant, on decide.Node, side iam.Reach, to *decide.Actors) []decide.Grant {
	p := &g.places[on]
	fromRows := p.route != nil && p.route.Assignments == iam.InKeystone
	if g.tuples != nil && p.route != nil {
		for _, t := range g.tuples[tupleKey{p.route.Assignments, p.Target}] {
			if t.reach&side != 0 && to.Has(t.Actor) {
				dst = append(dst, t.Grant)
			}
		}
	}
	if (p.route == nil || p.route.Assignments == iam.InRaft) && p.raft != decide.Missing && !g.inRaft.empty() {
		g.grants = g.State.Grants(g.grants[:0], p.raft, side, &g.inRaft.Actors)
		for _, grant := range g.grants {
			if grant.Actor = g.inRaft.holder(grant.Actor); to.Has(grant.Actor) {
				dst = append(dst, grant)
			}
		}
	}
	if on == system {
		fromRows = g.keystone != nil && g.userRoute != nil && (g.routing.Rest != nil || g.userRoute.Assignments == iam.InKeystone)
	}
	if fromRows {
		g.grants = g.keystone.Grants(g.grants[:0], p.keystone, side, &g.inKeystone.Actors)
		for _, grant := range g.grants {
			if holder := g.inKeystone.holder(grant.Actor); to.Has(holder) && grant.Right.Role != nil {
				dst = append(dst, decide.Grant{Actor: holder, Right: g.policy.right(grant.Right.Role)})
			}
		}
	}
	return dst
}

// Revoked implements decide.Graph.
func (g *Graph) Revoked(jti string) bool {
	return g.State.Revoked(jti) || g.keystone != nil && g.keystone.Revoked(jti)
}

// AppendVersion appends, as JSON, the position of each store that the graph draws on.
func (g *Graph) AppendVersion(b []byte) []byte {
	list := func(name string, positions iam.Positions) {
		b = append(b, name...)
		for i, p := range positions {
			if i > 0 {
				b = append(b, ',')
			}
			b = append(append(append(append(append(b, p.Store...), ':'), p.At...), '@'), p.History...)
		}
	}
	if list(`{"assignment":"`, g.positions); g.assignedAt != nil {
		list(",", g.assignedAt)
	}
	list(`","identity":"`, g.positions)
	list(`","registry":"`, g.positions[:1])
	return append(b, `"}`...)
}
