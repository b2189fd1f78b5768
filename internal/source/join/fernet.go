package join

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// rootOf returns what holds of a token that was made from one of Keystone's, or nil for any other subject.
func rootOf(s *decide.Subject) *iam.KeystoneRoot {
	if s.Token == nil || s.Token.Origin == nil {
		return nil
	}
	return s.Token.Origin.Keystone
}

// withRevocations adds where Keystone's revocations are found. They end its tokens wherever the user and the targets are kept.
func (g *Graph) withRevocations(n inputs) inputs {
	if live := g.routing.Live(); !live {
		n.mirror = g.routing.Mirrored
	} else if !n.mirror || g.root.TrusteeID != "" { // a mirror has only its own users' revocations
		n.keystone = true
	}
	return n
}

// applyRoot adds to a known user the revocation of a trustee, and the groups of a federated login.
func (g *Graph) applyRoot() {
	if id := g.root.TrusteeID; id != "" {
		recorded, _ := g.State.User(id)
		if g.user.RevokedUntil = max(g.user.RevokedUntil, recorded.RevokedUntil); g.keystone != nil {
			row, _ := g.keystone.User(id)
			g.user.RevokedUntil = max(g.user.RevokedUntil, row.RevokedUntil)
		}
	}
	for _, id := range g.root.GroupIDs {
		group, rowDomain := actor{Kind: iam.GroupActor, ID: id, raft: decide.Nobody, keystone: decide.Nobody}, ""
		if g.keystone != nil {
			group.keystone, rowDomain = g.keystone.Lookup(group.Actor)
		}
		handle, domain := g.Lookup(group.Actor)
		if route := g.routing.Of(domain); route != nil && (rowDomain == domain || rowDomain == "" && route.Identity != iam.InKeystone) {
			group.raft = handle
		} else if domain != "" { // the record is another group's, or outlives its row
			continue
		}
		g.enter(group)
	}
}

// enter puts the user in a group, in place of any membership that may have lapsed.
func (g *Graph) enter(group actor) {
	for i := range g.actors {
		if g.Actor(decide.Actor(i)) == group.Actor {
			g.actors[i] = group
			return
		}
	}
	g.actors = append(g.actors, group)
}
