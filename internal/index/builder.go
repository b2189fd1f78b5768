package index

import (
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Builder applies changes and publishes Graphs. It has one user at a time.
type Builder struct {
	next       Graph
	generation uint64
	rightIDs   map[rightID]uint32
	rightList  []rightID
	// loaded is how many changes made the first graph, which is what building afresh would cost.
	loaded, deleted int

	// Changes arrive in runs, by target or by user. A run's edits are gathered
	// and merged at once, so that loading a list costs one allocation.
	runTarget   iam.Target
	here, below []edgeEdit
	runUser     string
	memberships []edgeEdit
}

type rightID struct {
	role       string
	permission iam.Pattern
}

// NewBuilder starts with an empty graph.
func NewBuilder() *Builder {
	b := &Builder{generation: 1, rightIDs: make(map[rightID]uint32)}
	b.node(iam.System)
	return b
}

// Apply makes one change. Changes may come in any order, as long as no
// reference dangles by the next Publish. Roles and operations come with the
// policy, and are ignored here.
func (b *Builder) Apply(c iam.Change) {
	if b.next.policy == nil {
		b.loaded++
	}
	keep := !c.Delete
	switch r := c.Record.(type) {
	case *iam.Grant:
		b.applyGrant(r, keep)
		return
	case *iam.Membership:
		b.applyMembership(r, keep)
		return
	case *iam.Domain:
		p := b.next.domains.edit(r.ID, b.generation)
		p.exists, p.enabled = keep, keep && !bool(r.Disabled)
	case *iam.Project:
		parent := systemNode
		if keep {
			parent = b.node(r.Parent())
		}
		p := b.next.projects.edit(r.ID, b.generation)
		p.exists, p.enabled, p.parent = keep, keep && !bool(r.Disabled), parent
	case *iam.User:
		domain := b.node(iam.Target{Kind: iam.DomainTarget, ID: r.DomainID})
		u := b.next.users.edit(r.ID, b.generation)
		u.exists, u.enabled, u.domain = keep, !bool(r.Disabled), domain
	case *iam.Group:
		domain := b.node(iam.Target{Kind: iam.DomainTarget, ID: r.DomainID})
		*b.next.groups.edit(r.ID, b.generation) = group{domain, keep}
	case *iam.Revocation:
		if r.JTI != "" {
			*b.next.revoked.edit(r.JTI, b.generation) = keep
		} else {
			b.next.users.edit(r.UserID, b.generation).revokedUntil = r.IssuedBefore
		}
	case *iam.ServiceGrant:
		*b.next.serviceGrants.edit(r.ID, b.generation) = kept(r, keep)
	case *iam.APIKey:
		*b.next.apiKeys.edit(r.ID, b.generation) = kept(r, keep)
	default:
		return
	}
	if !keep {
		b.deleted++
	}
}

func kept[R any](record *R, keep bool) *R {
	if keep {
		return record
	}
	return nil
}

func (b *Builder) node(t iam.Target) decide.Node {
	if t.Kind == iam.ProjectTarget {
		return decide.Node(b.next.projects.intern(t.ID, b.generation)) | projectBit
	}
	return decide.Node(b.next.domains.intern(t.ID, b.generation))
}

func (b *Builder) actor(a iam.Actor) decide.Actor {
	if a.Kind == iam.GroupActor {
		return decide.Actor(b.next.groups.intern(a.ID, b.generation)) | groupBit
	}
	return decide.Actor(b.next.users.intern(a.ID, b.generation))
}

func (b *Builder) right(g *iam.Grant) uint32 {
	id := rightID{g.RoleID, g.Permission}
	handle, ok := b.rightIDs[id]
	if !ok {
		id.role = strings.Clone(id.role)
		handle = uint32(len(b.rightList))
		b.rightIDs[id], b.rightList = handle, append(b.rightList, id)
	}
	return handle
}

func (b *Builder) applyGrant(g *iam.Grant, keep bool) {
	if g.Target != b.runTarget {
		b.mergeGrants()
		b.runTarget = g.Target
	}
	e := edge{b.actor(g.Actor), b.right(g), g.ExpiresAt}
	b.here = append(b.here, edgeEdit{e, !keep || g.Reach&iam.Self == 0})
	b.below = append(b.below, edgeEdit{e, !keep || g.Reach&iam.Below == 0})
}

func (b *Builder) mergeGrants() {
	if len(b.here) == 0 {
		return
	}
	rows, i := b.next.rowsOf(b.node(b.runTarget))
	p := &rows.edit(i, b.generation).value
	p.here, p.below = p.here.with(b.here), p.below.with(b.below)
	p.holders = decide.Sieve{}
	p.here.sift(&p.holders)
	p.below.sift(&p.holders)
	b.here, b.below = b.here[:0], b.below[:0]
}

func (b *Builder) applyMembership(m *iam.Membership, keep bool) {
	if m.UserID != b.runUser {
		b.mergeMemberships()
		b.runUser = m.UserID
	}
	group := b.actor(iam.Actor{Kind: iam.GroupActor, ID: m.GroupID})
	b.memberships = append(b.memberships, edgeEdit{edge{actor: group, expiresAt: m.ExpiresAt}, !keep})
}

func (b *Builder) mergeMemberships() {
	if len(b.memberships) == 0 {
		return
	}
	u := b.next.users.edit(b.runUser, b.generation)
	u.groups = u.groups.with(b.memberships)
	b.memberships = b.memberships[:0]
}

// Publish returns the graph as it stands, under policy.
func (b *Builder) Publish(policy *decide.Policy) *Graph {
	b.mergeGrants()
	b.mergeMemberships()
	granted := func(role string) bool {
		_, ok := b.rightIDs[rightID{role: role}]
		return ok
	}
	if !policy.Keeps(b.next.policy, granted) {
		b.next.rights = make([]decide.Right, 0, len(b.rightList))
	}
	b.next.policy = policy
	// Appending is safe: earlier graphs never read past their own length.
	for _, id := range b.rightList[len(b.next.rights):] {
		b.next.rights = append(b.next.rights, policy.Right(id.role, id.permission))
	}
	b.generation++
	published := b.next
	return &published
}

// Wasteful reports that most rows belong to deleted records, so that building
// afresh would free enough memory to be worth its time.
func (b *Builder) Wasteful() bool {
	g := &b.next
	rows := g.domains.rows.length + g.projects.rows.length + g.users.rows.length +
		g.groups.rows.length + g.revoked.rows.length + g.serviceGrants.rows.length + g.apiKeys.rows.length
	return b.deleted > 1000+b.loaded/4 && 2*b.deleted > int(rows)
}
