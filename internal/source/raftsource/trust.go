package raftsource

import (
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/source"
)

// Trust returns the present issuers and callers, at less cost than opening a view.
func (s *Source) Trust() (*source.Trust, error) {
	if view := s.indexed.Load(); view != nil {
		return view.trust, nil
	}
	var trust *source.Trust
	err := s.store.Read(func(snap *store.Snapshot) (err error) {
		trust, err = s.TrustOf(snap)
		return err
	})
	return trust, err
}

// TrustOf returns the issuers and callers of the state that r reads, and reads nothing else.
func (s *Source) TrustOf(r store.Reader) (*source.Trust, error) { return s.catalogs.trustAt(r) }

// RoutingOf returns the routing of the state that r reads, or nil, and reads nothing else.
func (s *Source) RoutingOf(r store.Reader) (*source.Routing, error) { return s.catalogs.routingAt(r) }
