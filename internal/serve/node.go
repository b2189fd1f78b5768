package serve

import (
	"net/http/pprof"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// The operator routes that concern one node, and that replicas have too.
const (
	NodePath  = "/v4/node"
	IndexPath = "/v4/node/index"
)

// Status describes a node.
type Status struct {
	Version iam.Version `json:"version"`
	// LagMS is absent while the age of the state is unknown.
	LagMS    *int64          `json:"lag_ms,omitzero"`
	Index    bool            `json:"index"`
	Leader   bool            `json:"leader"`
	Keystone *KeystoneStatus `json:"keystone,omitzero"`
}

// IndexSetting says whether a node answers from its in-memory index.
type IndexSetting struct {
	Enabled *bool `json:"enabled"`
}

func (s *Server) status(c *route.Call, _ route.None) (Status, error) {
	if err := s.Guard.Permit(c.By, iam.OpNodeRead); err != nil {
		return Status{}, err
	}
	status := Status{Index: s.Guard.Source.Indexed(), Keystone: s.keystoneStatus()}
	if lag, ok := s.Node.Lag(time.Now()); ok {
		status.LagMS = new(clock.LagMS(lag))
	}
	node := s.Node.Status()
	status.Version, status.Leader = s.Guard.Source.Version(node.Applied), node.Leads()
	return status, nil
}

func (s *Server) setIndex(c *route.Call, setting IndexSetting) (IndexSetting, error) {
	if err := s.Guard.Permit(c.By, iam.OpNodeManage); err != nil {
		return setting, err
	}
	if setting.Enabled == nil {
		return setting, problem.New(problem.BadRequest, `send {"enabled":true} or {"enabled":false}`)
	}
	if err := audit.Record(s.Guard.Audit, "index", c.By.ID.String(), setting); err != nil {
		return setting, err
	}
	return setting, s.Guard.Source.SetIndexed(*setting.Enabled)
}

func (s *Server) profile(c *route.Call) error {
	if err := s.Guard.Permit(c.By, iam.OpNodeManage); err != nil {
		return err
	}
	switch name := c.R.PathValue("name"); name {
	case "profile":
		pprof.Profile(c.W, c.R)
	case "trace":
		pprof.Trace(c.W, c.R)
	default:
		pprof.Handler(name).ServeHTTP(c.W, c.R)
	}
	return nil
}
