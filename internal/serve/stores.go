package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/keystone"
)

// openStores connects the node to what it reads beside Raft. Nothing here waits
// for a store, so one that is down keeps no node from starting.
func (s *Server) openStores() error {
	s.Guard.Stores = &join.Stores{MaxStaleness: s.MaxStaleness, MinVersionWait: s.MinVersionWait, Timeout: s.StoreTimeout, Log: s.Log}
	s.OnClose(s.Guard.Stores.Close)
	for _, text := range s.StoreURL {
		id, address, ok := strings.Cut(text, "=")
		if !ok || strings.Contains(id, "://") {
			return errors.New("--store-url must be of the form ID=URL")
		}
		if err := s.Guard.Stores.Connect(iam.Home(id), address); err != nil {
			return fmt.Errorf("--store-url of %q: %w", id, err)
		}
	}
	s.Internal.Route("GET "+DoctorPath, route.JSON(s.doctor))
	s.Metrics.MustRegister(storeLags{s})
	if s.KeystoneDatabase == "" {
		return nil
	}
	pool, err := keystone.NewPool(s.KeystoneDatabase)
	if err != nil {
		return fmt.Errorf("--keystone-database %w", err)
	}
	s.OnClose(func() error { pool.Close(); return nil })
	db := &keystone.Database{Pool: pool, Timeout: s.StoreTimeout, Log: s.Log}
	s.Guard.Stores.Keystone = db
	s.Go(func(ctx context.Context) error { db.Watch(ctx, s.marks); return nil })
	s.Mesh.Route(s.Internal, http.MethodPost, marksPath, route.JSON(func(c *route.Call, probe keystone.Probe) ([]keystone.Mark, error) {
		if probe.WantsSlot && s.SlotWanted != nil {
			s.SlotWanted(c.R.Context())
		}
		return db.Marks(probe), nil
	}))
	if s.KeystoneStream == "" {
		return nil
	}
	stream, err := keystone.StreamConfig(s.KeystoneStream)
	if err != nil {
		return fmt.Errorf("--keystone-stream %w", err)
	}
	s.Go(func(ctx context.Context) error { db.Follow(ctx, stream, s.indexSettings); return nil })
	return nil
}

// routing returns the present routing, or nil.
func (s *Server) routing() (routing *source.Routing) {
	_ = source.Read(s.Guard.Source, func(view source.View) error { // a state that cannot be read routes nothing
		routing = view.Routing()
		return nil
	})
	return routing
}

// indexSettings returns nil unless Keystone's rows are wanted in memory.
func (s *Server) indexSettings() *iam.Store {
	if routing := s.routing(); routing.Live() && s.Guard.Source.Indexed() {
		return routing.Store
	}
	return nil
}
