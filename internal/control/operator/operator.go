// Package operator is what operators can do, whatever the transport. Every
// method takes its caller, and is authorized by the evaluator.
package operator

import (
	"context"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Service is the operator API of one voter.
type Service struct {
	authority.Guard
	Writer  *records.Writer
	Keys    *signing.Keeper
	Fetcher *jwks.Follower
	Cloud   *cloud.Keystone
	Vault   *secrets.Vault
	CA      *ca.Keeper
	Members *members.Cluster
	Content *content.Store
	// Classes are the traffic classes beyond the built-in ones.
	Classes []string
}

// view calls read on the present state, if by may do op in it.
func (s *Service) view(ctx context.Context, by svid.Peer, op iam.Pattern, read func(*store.Snapshot) error) error {
	return s.Writer.View(ctx, func(snap *store.Snapshot) error {
		if _, err := s.Authorize(snap, by, op); err != nil {
			return err
		}
		return read(snap)
	})
}

// change authorizes and audits an act that is no write of records, before it is done.
func (s *Service) change[Detail any](ctx context.Context, by svid.Peer, op iam.Pattern, event string, detail Detail) error {
	return s.view(ctx, by, op, func(*store.Snapshot) error { return audit.Record(s.Audit, event, by.ID.String(), detail) })
}
