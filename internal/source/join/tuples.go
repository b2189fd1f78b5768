package join

import (
	"context"
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// tupleKey is a place, in one OpenFGA store.
type tupleKey struct {
	store  iam.Home
	target iam.Target
}

type tuple struct {
	decide.Grant
	reach iam.Reach
}

// readTuples reads the subject's grants from each OpenFGA store that a target's are in.
func (s *Stores) readTuples(ctx context.Context, g *Graph, r Request) error {
	var read []iam.Home
	for _, t := range r.Targets {
		node := g.find(t)
		if node == decide.Missing || g.places[node].route == nil {
			continue
		}
		if store := g.routing.Others[g.places[node].route.Assignments]; store != nil && !slices.Contains(read, store.ID) {
			read = append(read, store.ID)
			r.wait()
			if err := s.ask(ctx, store.ID, func(ctx context.Context) error { return s.readStore(ctx, g, store, r.Least) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Stores) readStore(ctx context.Context, g *Graph, store *iam.Store, least iam.Positions) error {
	server, id := s.tuples[store.ID], store.OpenFGA.StoreID
	if server == nil {
		return errNoStoreURL
	}
	// Positions cannot be compared, but a read of higher consistency includes them all.
	consistent := store.OpenFGA.HigherConsistency || slices.ContainsFunc(least, func(p iam.Position) bool { return p.History == id })
	at, positioned, err := server.Position(ctx, id)
	if err != nil {
		return fmt.Errorf("read the changelog: %w", err)
	}
	if positioned {
		g.assignedAt = append(g.assignedAt, at)
	}
	if !positioned || !consistent {
		g.unbound("assignment")
	}
	var actors []iam.Actor
	handles := make(map[iam.Actor]decide.Actor, len(g.actors))
	for handle := range decide.Actor(len(g.actors)) {
		// A group of Corbel's own has no place in another store.
		a := g.Actor(handle)
		if _, domain := g.Lookup(a); domain == "" || g.routing.Of(domain) != nil {
			actors, handles[a] = append(actors, a), handle
		}
	}
	grants, err := server.Grants(ctx, id, actors, consistent)
	if g.tuples == nil {
		g.tuples = make(map[tupleKey][]tuple)
	}
	for _, grant := range grants {
		holder, asked := handles[grant.Actor]
		if right := g.State.Policy().Right(grant.RoleID, iam.Pattern{}); asked && right.Role != nil && !iam.ReservedRole(right.Role.Role) {
			key := tupleKey{store.ID, grant.Target}
			g.tuples[key] = append(g.tuples[key], tuple{decide.Grant{Actor: holder, Right: &right}, grant.Reach})
		}
	}
	return err
}
