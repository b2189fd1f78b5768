// Package index is the grant graph in memory.
//
// One Builder follows the changes and publishes immutable Graphs that share
// all but the few pages a change touched. Readers take no lock, a request sees
// one version however long it runs, and a write costs the same in any size of
// graph.
package index

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Handles carry their table in the top bit.
const (
	groupBit   decide.Actor = 1 << 31
	projectBit decide.Node  = 1 << 31
)

// systemNode is the first row of the domains, under an id that no domain can have.
const systemNode decide.Node = 0

// Graph implements decide.Graph at one version.
type Graph struct {
	policy        *decide.Policy
	domains       table[place]
	projects      table[place]
	users         table[user]
	groups        table[group]
	revoked       table[bool]
	serviceGrants table[*iam.ServiceGrant]
	apiKeys       table[*iam.APIKey]
	rights        []decide.Right
}

type place struct {
	parent  decide.Node
	exists  bool
	enabled bool
	// holders sums up the actors of all its grants.
	holders decide.Sieve
	// A grant whose reach is the subtree stands in both.
	here, below edges
}

func (p *place) grants(side iam.Reach) *edges {
	if side == iam.Below {
		return &p.below
	}
	return &p.here
}

type user struct {
	domain       decide.Node
	exists       bool
	enabled      bool
	revokedUntil iam.Instant
	groups       edges
}

type group struct {
	domain decide.Node
	exists bool
}

// Lookup returns an actor's handle, or Nobody, and the domain in its record, or "" if it has none.
func (g *Graph) Lookup(a iam.Actor) (_ decide.Actor, domainID string) {
	if a.Kind == iam.GroupActor {
		if handle, found := g.groups.find(a.ID); found != nil {
			return decide.Actor(handle) | groupBit, g.domainID(found.domain, found.exists)
		}
	} else if handle, found := g.users.find(a.ID); found != nil {
		return decide.Actor(handle), g.domainID(found.domain, found.exists)
	}
	return decide.Nobody, ""
}

// DomainOf returns the domain in a group's record, or "" if it has none.
func (g *Graph) DomainOf(group decide.Actor) string {
	found := &g.groups.rows.at(uint32(group &^ groupBit)).value
	return g.domainID(found.domain, found.exists)
}

func (g *Graph) domainID(domain decide.Node, exists bool) string {
	if !exists {
		return ""
	}
	return g.domains.rows.at(uint32(domain)).id
}

// Actor returns the actor that a handle stands for.
func (g *Graph) Actor(handle decide.Actor) iam.Actor {
	if handle&groupBit != 0 {
		return iam.Actor{Kind: iam.GroupActor, ID: g.groups.rows.at(uint32(handle &^ groupBit)).id}
	}
	return iam.Actor{Kind: iam.UserActor, ID: g.users.rows.at(uint32(handle)).id}
}

// Policy implements decide.Graph.
func (g *Graph) Policy() *decide.Policy { return g.policy }

// User implements decide.Graph.
func (g *Graph) User(id string) (decide.User, bool) {
	handle, u := g.users.find(id)
	if u == nil {
		return decide.User{}, false
	} else if !u.exists {
		return decide.User{RevokedUntil: u.revokedUntil}, false
	}
	return decide.User{Actor: decide.Actor(handle), Domain: u.domain, Enabled: u.enabled, RevokedUntil: u.revokedUntil}, true
}

// Memberships implements decide.Graph.
func (g *Graph) Memberships(dst []decide.Membership, user decide.Actor) []decide.Membership {
	groups := &g.users.rows.at(uint32(user)).value.groups
	for _, e := range groups.flat {
		dst = append(dst, decide.Membership{Group: e.actor, ExpiresAt: e.expiresAt})
	}
	if groups.tree != nil {
		for e := range groups.tree.Values() {
			dst = append(dst, decide.Membership{Group: e.actor, ExpiresAt: e.expiresAt})
		}
	}
	return dst
}

func (g *Graph) rowsOf(n decide.Node) (*vector[row[place]], uint32) {
	if n&projectBit != 0 {
		return &g.projects.rows, uint32(n &^ projectBit)
	}
	return &g.domains.rows, uint32(n)
}

// Place implements decide.Graph.
func (g *Graph) Place(n decide.Node) decide.Place {
	kind := iam.DomainTarget
	switch {
	case n == systemNode:
		return decide.Place{Target: iam.System, Enabled: true}
	case n&projectBit != 0:
		kind = iam.ProjectTarget
	}
	rows, i := g.rowsOf(n)
	r := rows.at(i)
	return decide.Place{Target: iam.Target{Kind: kind, ID: r.id}, Parent: r.value.parent, Enabled: r.value.enabled}
}

// scanPerActor is how many grants can be scanned for the cost of searching
// for one actor's.
const scanPerActor = 16

// Grants implements decide.Graph.
func (g *Graph) Grants(dst []decide.Grant, on decide.Node, side iam.Reach, to *decide.Actors) []decide.Grant {
	rows, i := g.rowsOf(on)
	p := &rows.at(i).value
	if !to.MayBeIn(&p.holders) {
		return dst
	}
	grants := p.grants(side)
	if grants.tree != nil || len(grants.flat) > scanPerActor*(1+len(to.Groups)) {
		return g.search(dst, grants, to)
	}
	for _, e := range grants.flat {
		if to.Has(e.actor) {
			dst = append(dst, g.grant(e))
		}
	}
	return dst
}

// search looks up each actor in a long list of grants.
func (g *Graph) search(dst []decide.Grant, grants *edges, to *decide.Actors) []decide.Grant {
	actor := to.User
	visit := func(e edge) bool {
		if e.actor == actor {
			dst = append(dst, g.grant(e))
		}
		return e.actor == actor
	}
	grants.from(actor, visit)
	for _, actor = range to.Groups {
		grants.from(actor, visit)
	}
	return dst
}

func (g *Graph) grant(e edge) decide.Grant {
	return decide.Grant{Actor: e.actor, Right: &g.rights[e.right], ExpiresAt: e.expiresAt}
}

// Revoked implements decide.Graph.
func (g *Graph) Revoked(jti string) bool {
	_, revoked := g.revoked.find(jti)
	return revoked != nil && *revoked
}

// ServiceGrant implements decide.Graph.
func (g *Graph) ServiceGrant(id string) *iam.ServiceGrant { return whole(&g.serviceGrants, id) }

// APIKey implements decide.Graph.
func (g *Graph) APIKey(id string) *iam.APIKey { return whole(&g.apiKeys, id) }

// whole finds a record that the index keeps as it is, or returns nil.
func whole[R any](t *table[*R], id string) *R {
	if _, record := t.find(id); record != nil {
		return *record
	}
	return nil
}
