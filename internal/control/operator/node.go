package operator

import (
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Status describes a node.
type Status struct {
	Version iam.Version `json:"version"`
	// LagMS is absent while the age of the state is unknown.
	LagMS *int64 `json:"lag_ms,omitzero"`
	Index bool   `json:"index"`
}

// Status describes this node.
func (s *Service) Status(by svid.Peer) (Status, error) {
	if err := s.Permit(by, iam.OpNodeRead); err != nil {
		return Status{}, err
	}
	status := Status{Index: s.Source.Indexed()}
	if lag, ok := s.Source.Lag(time.Now()); ok {
		status.LagMS = new(lag.Milliseconds() + 1)
	}
	status.Version = s.Source.Version(s.Node.Status().Applied)
	return status, nil
}

// IndexSetting says whether a node answers from its in-memory index.
type IndexSetting struct {
	Enabled *bool `json:"enabled"`
}

// SetIndex switches this node's index, until it next starts.
func (s *Service) SetIndex(by svid.Peer, enabled bool) error {
	if err := s.Permit(by, iam.OpNodeManage); err != nil {
		return err
	}
	if err := audit.Record(s.Audit, "index", by.ID.String(), IndexSetting{&enabled}); err != nil {
		return err
	}
	return s.Source.SetIndexed(enabled)
}
