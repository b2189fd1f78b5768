package join

import (
	"cmp"
	"context"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/directory"
)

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

// mayBorrowIDs reports whether the user's directory could name one of Keystone's users or groups to OpenFGA, which knows only ids.
func (g *Graph) mayBorrowIDs() bool {
	if g.routing.Others[g.userRoute.Identity].LDAP.UnmappedIDs {
		for _, store := range g.routing.Others {
			if store.OpenFGA != nil {
				return true
			}
		}
	}
	return false
}

// groupsFromEntry leaves out a group whose id is that of another domain's, or of one in Keystone's table.
func (g *Graph) groupsFromEntry() {
	for _, id := range g.entry.Groups {
		group := actor{Kind: iam.GroupActor, ID: id, raft: decide.Nobody, keystone: decide.Nobody}
		handle, recorded := g.Lookup(group.Actor)
		if recorded == g.userRoute.DomainID {
			group.raft = handle
		} else if recorded != "" {
			continue
		}
		if g.keystone != nil {
			if handle, domain := g.keystone.Lookup(group.Actor); domain == "" {
				group.keystone = handle
			} else if recorded == "" {
				continue
			}
		}
		g.actors = append(g.actors, group)
	}
}
