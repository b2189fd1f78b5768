package join

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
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

func (g *Graph) unbound(input string) {
	if !slices.Contains(g.Unbounded, input) {
		g.Unbounded = append(g.Unbounded, input)
	}
}
