package operator

import (
	"cmp"
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// SigningKeys lists the keys that sign tokens.
func (s *Service) SigningKeys(ctx context.Context, by svid.Peer) ([]signing.Key, error) {
	var own *iam.OwnIssuer
	err := s.view(ctx, by, iam.OpStateRead, func(snap *store.Snapshot) (err error) {
		own, err = schema.ReadJSON[iam.OwnIssuer](snap, schema.OwnIssuer)
		return err
	})
	return describeKeys(own, err)
}

// RotateSigningKey has the standby key take over.
func (s *Service) RotateSigningKey(ctx context.Context, by svid.Peer) ([]signing.Key, error) {
	if err := s.change(ctx, by, iam.OpSecretsManage, "signing-keys.rotate", struct{}{}); err != nil {
		return nil, err
	}
	return describeKeys(s.Keys.Rotate(ctx))
}

// Withdrawal names one signing key, or all.
type Withdrawal struct {
	KID string `json:"kid,omitzero"`
	All bool   `json:"all,omitzero"`
}

// WithdrawSigningKey stops trusting a key at once.
func (s *Service) WithdrawSigningKey(ctx context.Context, by svid.Peer, which Withdrawal) ([]signing.Key, error) {
	if (which.KID == "") != which.All {
		return nil, problem.New(problem.BadRequest, "name either one kid, or all")
	}
	if err := s.change(ctx, by, iam.OpSecretsManage, "signing-keys.withdraw", which); err != nil {
		return nil, err
	}
	return describeKeys(s.Keys.Withdraw(ctx, which.KID))
}

func describeKeys(own *iam.OwnIssuer, err error) ([]signing.Key, error) {
	if err != nil || own == nil {
		return nil, cmp.Or(err, error(source.ErrNoKeys))
	}
	return signing.Describe(own, time.Now()), nil
}
