package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/directory"
	"github.com/corbel-iam/corbel/internal/source/tuples"
)

// Connect gives the node the address of a directory or of OpenFGA. Its errors quote nothing of it.
func (s *Stores) Connect(id iam.Home, address string) (err error) {
	if s.directories == nil {
		s.directories, s.tuples = make(map[iam.Home]*directory.Server), make(map[iam.Home]*tuples.Server)
	}
	switch u, invalid := url.Parse(address); {
	case invalid != nil || u.Host == "":
		err = errors.New("is not a URL")
	case u.Scheme == "ldap" || u.Scheme == "ldaps":
		s.directories[id], err = directory.New(u)
	default:
		s.tuples[id], err = tuples.New(u)
	}
	return err
}

// Close ends the connections to directories.
func (s *Stores) Close() error {
	for _, server := range s.directories {
		if server != nil {
			server.Close()
		}
	}
	return nil
}

var errNoStoreURL = errors.New("this node has no --store-url of the right kind for it")

// ask bounds a read of a store, logs the first of a run of failures, and turns each into a refusal.
func (s *Stores) ask(ctx context.Context, id iam.Home, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err := read(ctx)
	if err == nil {
		s.failing.Delete(id)
		return nil
	}
	if _, known := s.failing.Swap(id, true); !known {
		s.Log.Warn("a store fails, so the requests that need it are refused", "store", id, "reason", err.Error())
	}
	return problem.Newf(problem.Unavailable, "this request needs the store %q, which failed or did not answer in time", id)
}

// Examine returns why a directory or an OpenFGA store cannot be read, or nil.
func (s *Stores) Examine(ctx context.Context, store *iam.Store) error {
	if server := s.directories[store.ID]; server != nil && store.LDAP != nil {
		return server.Examine(ctx, store.LDAP)
	} else if server := s.tuples[store.ID]; server != nil && store.OpenFGA != nil {
		_, _, err := server.Position(ctx, store.OpenFGA.StoreID)
		return err
	}
	return errNoStoreURL
}

// inDirectories calls read on each directory that could have an id, until one does, and returns its route.
// domain, unless empty, is the only one to look in. One that fails counts only if no other has the id.
func (s *Stores) inDirectories(ctx context.Context, routing *source.Routing, id, domain string,
	read func(context.Context, *directory.Server, *iam.Directory, string) (bool, error),
) (_ *iam.Route, failed error) {
	for _, route := range routing.Directories {
		layout, found := routing.Others[route.Identity].LDAP, false
		if domain != "" && domain != route.DomainID || !directory.MayHave(layout, id) {
			continue
		}
		err := s.ask(ctx, route.Identity, func(ctx context.Context) (err error) {
			if s.directories[route.Identity] == nil {
				return errNoStoreURL
			}
			found, err = read(ctx, s.directories[route.Identity], layout, route.DomainID)
			return err
		})
		if failed = cmp.Or(failed, err); found && err == nil {
			return route, nil
		}
	}
	return nil, failed
}

// Entry returns a record of a directory's user or group, or nil if none has it.
func (s *Stores) Entry(ctx context.Context, routing *source.Routing, a iam.Actor) (iam.Record, error) {
	var name string
	route, err := s.inDirectories(ctx, routing, a.ID, "", func(ctx context.Context, server *directory.Server, layout *iam.Directory, domain string) (_ bool, err error) {
		name, err = server.Name(ctx, layout, domain, a)
		return name != "", err
	})
	switch {
	case route == nil:
		return nil, err
	case a.Kind == iam.GroupActor:
		return &iam.Group{ID: a.ID, Name: name, DomainID: route.DomainID}, nil
	}
	return &iam.User{ID: a.ID, Name: name, DomainID: route.DomainID}, nil
}

// readDirectory looks for the subject in the directories, unless a record puts it elsewhere.
func (s *Stores) readDirectory(ctx context.Context, g *Graph, r Request) error {
	var user *directory.User
	route, err := s.inDirectories(ctx, g.routing, r.Subject.Sub, g.userDomain, func(ctx context.Context, server *directory.Server, layout *iam.Directory, domain string) (_ bool, err error) {
		r.wait()
		g.unbound("identity")
		user, err = server.User(ctx, layout, domain, r.Subject.Sub)
		return user != nil, err
	})
	if route != nil {
		g.entry, g.userRoute, g.routed = user, route, true
	}
	return err
}

func (g *Graph) unbound(input string) {
	if !slices.Contains(g.Unbounded, input) {
		g.Unbounded = append(g.Unbounded, input)
	}
}

func (g *Graph) groupsFromEntry() {
	for _, id := range g.entry.Groups {
		group := actor{Actor: iam.Actor{Kind: iam.GroupActor, ID: id}, raft: decide.Nobody, keystone: decide.Nobody}
		if handle, domain := g.Lookup(group.Actor); domain == g.userRoute.DomainID {
			group.raft = handle
		}
		if g.keystone != nil {
			if handle, domain := g.keystone.Lookup(group.Actor); domain == "" {
				group.keystone = handle
			}
		}
		g.actors = append(g.actors, group)
	}
}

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
