// Package api is the control plane over HTTP. It parses and replies; the
// services beneath it authorize and act.
package api

import (
	"time"

	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/control/signing"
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
	mux.Route("GET "+SigningKeysPath, route.JSON(func(c *route.Call, _ route.None) ([]signing.Key, error) {
		return s.SigningKeys(c.R.Context(), c.By)
	}))
	mux.Route("POST "+SigningKeysPath+"/rotate", route.JSON(func(c *route.Call, _ route.None) ([]signing.Key, error) {
		return s.RotateSigningKey(c.R.Context(), c.By)
	}))
	mux.Route("POST "+SigningKeysPath+"/withdraw", route.JSON(func(c *route.Call, which operator.Withdrawal) ([]signing.Key, error) {
		return s.WithdrawSigningKey(c.R.Context(), c.By, which)
	}))
	mux.Route("POST "+RotateCAPath, route.JSON(func(c *route.Call, none route.None) (route.None, error) {
		return none, s.RotateCA(c.R.Context(), c.By)
	}))
	mux.Route("POST "+RetireCAPath, route.JSON(func(c *route.Call, how operator.Retirement) (route.None, error) {
		return route.None{}, s.RetireCA(c.R.Context(), c.By, how)
	}))
}
