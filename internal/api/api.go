// Package api is the operator API over HTTP. It parses and replies; package
// operator authorizes and acts.
package api

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Routes that the command line calls too.
const (
	ApplyPath     = "/v4/apply"
	ExportPath    = "/v4/export"
	BackupPath    = "/v4/backup"
	SVIDsPath     = "/v4/svids"
	ClusterPath   = "/v4/cluster"
	RotateKeyPath = "/v4/secrets/rotate-key"
	RotateCAPath  = "/v4/ca/rotate"
	RetireCAPath  = "/v4/ca/retire"
)

// VersionHeader carries, as JSON, the version that a reply was read or written at.
const VersionHeader = "X-Corbel-Version"

// streamIdle is how long an operator's upload or download may stand still.
const streamIdle = 5 * time.Minute

// call is one authenticated request.
type call struct {
	*operator.Service
	*route.Call
}

// Register adds the operator API to mux.
func Register(mux route.Mux, s *operator.Service) {
	add := func(pattern string, handle func(*call) error) {
		mux.Route(pattern, func(c *route.Call) error { return handle(&call{s, c}) })
	}
	add("POST "+ApplyPath, (*call).apply)
	add("GET "+ExportPath, (*call).export)
	add("GET "+BackupPath, (*call).backup)
	for _, c := range collections {
		c.register(add)
	}
	mux.Route("POST "+SVIDsPath, route.JSON(func(c *route.Call, r operator.SVIDRequest) (svid.Issued, error) {
		return s.IssueSVID(c.R.Context(), c.By, r)
	}))
	mux.Route("POST "+svid.RenewPath, route.JSON(func(c *route.Call, r svid.Renewal) (svid.Issued, error) {
		return s.RenewSVID(c.R.Context(), c.By, r)
	}))
	mux.Route("GET "+ClusterPath, route.JSON(func(c *route.Call, _ route.None) (members.Report, error) {
		return s.ClusterStatus(c.R.Context(), c.By)
	}))
	mux.Route("POST "+ClusterPath, route.JSON(func(c *route.Call, r members.Request) (members.Report, error) {
		return s.ChangeCluster(c.R.Context(), c.By, r)
	}))
	mux.Route("POST "+RotateKeyPath, route.JSON(func(c *route.Call, _ route.None) (secrets.Rotation, error) {
		return s.RotateKey(c.R.Context(), c.By)
	}))
	mux.Route("POST "+RotateCAPath, route.JSON(func(c *route.Call, none route.None) (route.None, error) {
		return none, s.RotateCA(c.R.Context(), c.By)
	}))
	mux.Route("POST "+RetireCAPath, route.JSON(func(c *route.Call, how operator.Retirement) (route.None, error) {
		return route.None{}, s.RetireCA(c.R.Context(), c.By, how)
	}))
}

func (c *call) setVersion(version iam.Version) {
	encoded, _ := json.Marshal(version) // a Version always encodes
	c.W.Header().Set(VersionHeader, string(encoded))
}
