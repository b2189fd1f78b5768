package raftsource

import (
	"cmp"
	"slices"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Stored implements decide.Graph by reading the store, for one request. Its
// handles number what it has read so far.
type Stored struct {
	catalog
	catalogs *catalogs
	reader   store.Reader
	places   []decide.Place
	nodes    map[iam.Target]decide.Node
	actors   []iam.Actor
	handle   map[iam.Actor]decide.Actor
	err      error
}

// Err returns the first failed read. After one, no answer may be used.
func (s *Stored) Err() error { return cmp.Or(s.reader.Err(), s.err) }

// forget ends every handle.
func (s *Stored) forget() {
	s.places, s.nodes = []decide.Place{{Target: iam.System, Enabled: true}}, map[iam.Target]decide.Node{iam.System: 0}
	s.actors, s.handle = nil, make(map[iam.Actor]decide.Actor)
}

// get reads the stored version of the record that r identifies.
func (s *Stored) get[R iam.Record](r R) (stored R, ok bool) {
	key := schema.Key(r)
	if value, found := s.reader.Get(key); found {
		return s.decode[R](key, value)
	}
	return stored, false
}

func (s *Stored) decode[R iam.Record](key, value string) (R, bool) {
	record, err := schema.DecodeAs[R](key, value)
	s.err = cmp.Or(s.err, err)
	return record, err == nil
}

func (s *Stored) intern(a iam.Actor) decide.Actor {
	handle, ok := s.handle[a]
	if !ok {
		handle = decide.Actor(len(s.actors))
		s.handle[a], s.actors = handle, append(s.actors, a)
	}
	return handle
}

// Routing implements source.State. It is read only when asked for, so that a
// mirror's every round does not overtake the writes that owe nothing to it.
func (s *Stored) Routing() *source.Routing {
	routing, err := s.catalogs.routingAt(s.reader)
	s.err = cmp.Or(s.err, err)
	return routing
}

// Position implements source.State. Only a snapshot has one.
func (s *Stored) Position() iam.Position {
	if snap, ok := s.reader.(*store.Snapshot); ok {
		return iam.RaftPosition(snap.Applied().Index, snap.History().ID)
	}
	return iam.Position{}
}

// Actor implements source.Layer.
func (s *Stored) Actor(handle decide.Actor) iam.Actor { return s.actors[handle] }

// Lookup implements source.Layer.
func (s *Stored) Lookup(a iam.Actor) (_ decide.Actor, domainID string) {
	if a.Kind == iam.GroupActor {
		if group, ok := s.get(&iam.Group{ID: a.ID}); ok {
			domainID = group.DomainID
		}
	} else if user, ok := s.get(&iam.User{ID: a.ID}); ok {
		domainID = user.DomainID
	}
	return s.intern(a), domainID
}

// User implements decide.Graph.
func (s *Stored) User(id string) (decide.User, bool) {
	var u decide.User
	if revocation, ok := s.get(&iam.Revocation{UserID: id}); ok {
		u.RevokedUntil = revocation.IssuedBefore
	}
	record, ok := s.get(&iam.User{ID: id})
	if !ok {
		return u, false
	}
	u.Actor, u.Enabled = s.intern(iam.Actor{Kind: iam.UserActor, ID: id}), !bool(record.Disabled)
	u.Domain, ok = s.find(iam.Target{Kind: iam.DomainTarget, ID: record.DomainID})
	return u, ok
}

// Memberships implements decide.Graph.
func (s *Stored) Memberships(dst []decide.Membership, user decide.Actor) []decide.Membership {
	start := len(dst)
	for key, value := range s.reader.Scan(schema.MembershipsOf(s.actors[user].ID)) {
		if m, ok := s.decode[*iam.Membership](key, value); ok {
			dst = append(dst, decide.Membership{Group: s.intern(iam.Actor{Kind: iam.GroupActor, ID: m.GroupID}), ExpiresAt: m.ExpiresAt})
		}
	}
	slices.SortFunc(dst[start:], func(a, b decide.Membership) int { return cmp.Compare(a.Group, b.Group) })
	return dst
}

// Find implements decide.Graph.
func (s *Stored) Find(dst []decide.Node, targets []iam.Target, _ *decide.Actors) []decide.Node {
	for _, t := range targets {
		node, ok := s.find(t)
		if !ok {
			node = decide.Missing
		}
		dst = append(dst, node)
	}
	return dst
}

// find reads a target and all that lies above it.
func (s *Stored) find(t iam.Target) (decide.Node, bool) {
	if node, ok := s.nodes[t]; ok {
		return node, true
	}
	place, parent := decide.Place{Target: t}, iam.System
	switch t.Kind {
	case iam.DomainTarget:
		domain, ok := s.get(&iam.Domain{ID: t.ID})
		if !ok {
			return 0, false
		}
		place.Enabled = !bool(domain.Disabled)
	case iam.ProjectTarget:
		project, ok := s.get(&iam.Project{ID: t.ID})
		if !ok {
			return 0, false
		}
		place.Enabled, parent = !bool(project.Disabled), project.Parent()
	default:
		return 0, false
	}
	var ok bool
	if place.Parent, ok = s.find(parent); !ok {
		return 0, false
	}
	s.nodes[t], s.places = decide.Node(len(s.places)), append(s.places, place)
	return s.nodes[t], true
}

// Place implements decide.Graph.
func (s *Stored) Place(n decide.Node) decide.Place { return s.places[n] }

// scanPerGroup is how many grants can be scanned for the cost of a seek.
const scanPerGroup = 8

// Grants implements decide.Graph. It reads the target's grants in one go unless
// they prove so many that it is cheaper to seek each actor's.
func (s *Stored) Grants(dst []decide.Grant, on decide.Node, side iam.Reach, to *decide.Actors) []decide.Grant {
	target, start := s.places[on].Target, len(dst)
	scan := func(span store.Range, limit int) (whole bool) {
		for key, value := range s.reader.Scan(span) {
			if limit--; limit == 0 {
				return false
			}
			g, ok := s.decode[*iam.Grant](key, value)
			if !ok || g.Reach&side == 0 {
				continue
			}
			if actor, known := s.handle[g.Actor]; known && to.Has(actor) {
				dst = append(dst, decide.Grant{Actor: actor, Right: new(s.policy.Right(g.RoleID, g.Permission)), ExpiresAt: g.ExpiresAt})
			}
		}
		return true
	}
	if len(to.Groups) > 0 && scan(schema.GrantsOn(target), scanPerGroup*len(to.Groups)) {
		return dst
	}
	dst = dst[:start]
	for _, actor := range append([]decide.Actor{to.User}, to.Groups...) {
		scan(schema.GrantsOnTo(target, s.actors[actor]), -1)
	}
	return dst
}

// Revoked implements decide.Graph.
func (s *Stored) Revoked(jti string) bool {
	_, revoked := s.reader.Get(schema.Key(&iam.Revocation{JTI: jti}))
	return revoked
}

// ServiceGrant implements decide.Graph.
func (s *Stored) ServiceGrant(id string) *iam.ServiceGrant {
	grant, _ := s.get(&iam.ServiceGrant{ID: id})
	return grant
}

// APIKey implements decide.Graph.
func (s *Stored) APIKey(id string) *iam.APIKey {
	key, _ := s.get(&iam.APIKey{ID: id})
	return key
}
