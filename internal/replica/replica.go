// Package replica puts the data plane together: a node that follows the
// authorization group and answers checks from its own copy.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/cluster/mesh"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/svid"
)

type command struct {
	flags.Common
	serve.Options `embed:""`
}

func (c *command) Run(ctx context.Context) error {
	return Run(ctx, c.Options, c.Logger(os.Stderr), func(*serve.Server) {})
}

// Parser returns a replica's command line.
func Parser() *kong.Kong {
	return flags.NewParser("corbel-dataplane", "A Corbel replica: it answers checks from its own copy of the state.", new(command))
}

// Main runs a replica with the process's arguments, and exits if it fails.
func Main() { flags.Main(Parser()) }

// Run runs a replica until ctx ends. It calls started once the ports are bound.
func Run(ctx context.Context, options serve.Options, log *slog.Logger, started func(*serve.Server)) (err error) {
	if len(options.Join) == 0 || options.SVID == "" && options.WorkloadAPI == "" {
		return errors.New("a replica needs --join, and either --svid or --workload-api")
	}
	s, err := serve.Open(ctx, datadir.Replica, options, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	identity, err := s.OpenIdentity(ctx, svid.Learner)
	if err != nil {
		return err
	}
	st, err := s.OpenStore(s.Data.Store())
	if err != nil {
		return err
	}
	node, err := s.OpenNode(mesh.Authz, st, true)
	if err != nil {
		return err
	}
	if err := s.Follow(node, identity, "", func(ctx context.Context) error { return s.Client.Renew(ctx, s.Mesh.Addresses()) }); err != nil {
		return err
	}
	s.Go(s.Mesh.Run)
	s.SharePulses(nil)
	s.Internal.Route("/v4/secrets/", func(*route.Call) error {
		return problem.New(problem.NotPermitted, "secrets are not readable in this role")
	})
	s.Internal.Route("/v4/", func(*route.Call) error {
		return problem.New(problem.NotPermitted, "this node is a replica, which only answers checks: ask a voter")
	})
	started(s)
	return s.Run(ctx)
}
