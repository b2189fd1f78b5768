// Package voter puts the control plane together.
package voter

import (
	"context"
	"errors"
	"log/slog"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/serve"
)

// Options is a voter's settings.
type Options struct {
	serve.Options `embed:""`

	TrustDomain   string   `help:"Trust domain of the CA that the first start creates." default:"corbel.local" placeholder:"NAME"`
	Hosts         []string `help:"Further names and addresses for this node's certificate, for clients that check them." placeholder:"HOST"`
	CallerClasses []string `help:"Traffic classes that callers may have, beyond core and integration." placeholder:"CLASS"`
}

// Run runs a voter until ctx ends. It calls ready once it would answer.
func Run(ctx context.Context, options Options, log *slog.Logger, ready func(*serve.Server)) (err error) {
	s, err := serve.Open(ctx, options.Options, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	self, err := openIdentity(options, s.InternalAddr)
	if err != nil {
		return err
	}
	s.Go(func(ctx context.Context) error { return self.keepCurrent(ctx, log) })

	st, err := store.Open(options.Data.Store(), log)
	if err != nil {
		return err
	}
	s.OnClose(st.Close)
	node, err := cluster.Open(cluster.Config{Store: st, SpiffeID: self.ID().String(), Log: log})
	if err != nil {
		return err
	}
	if err := s.Follow(node, self.Identity); err != nil {
		return err
	}
	service := &operator.Service{
		Node: node, Writer: commit.NewWriter(node), Source: s.Source, CA: self.authority, Audit: s.Audit, Classes: options.CallerClasses,
	}
	api.Register(s.Internal, service, log)
	if err := s.ServeAdmin(self.Identity); err != nil {
		return err
	}
	return s.Run(ctx, func(ctx context.Context) error {
		if err := service.WriteBuiltins(ctx); err != nil {
			return err
		}
		ready(s)
		return nil
	})
}
