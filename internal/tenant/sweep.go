package tenant

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// expiredKeyAge is how long an expired key stays in the list, to tell why a job has stopped.
const expiredKeyAge = 30 * 24 * time.Hour

// Sweep deletes spent invites, long-expired keys, the hashes of both, the uses of keys
// that are gone, and old events. It is the leader's chore.
func (s *Service) Sweep(ctx context.Context, settled time.Time) error {
	var spent []iam.Record
	err := s.read(func(st state) error {
		invites, invitesErr := schema.All[*iam.Invite](st, schema.OfKind(iam.KindInvite))
		for _, invite := range invites {
			if invite.Spent(iam.InstantOf(settled)) {
				spent = append(spent, invite)
			}
		}
		for key, err := range schema.Each[*iam.APIKey](st, schema.OfKind(iam.KindAPIKey)) {
			if err != nil {
				return err
			}
			if key.ExpiresAt.Lapsed(iam.InstantOf(settled.Add(-expiredKeyAge))) {
				spent = append(spent, key)
			}
		}
		return invitesErr
	})
	for batch := range slices.Chunk(spent, writeBatch) {
		err = cmp.Or(err, s.commit(ctx, &Principal{Subject: iam.Operator}, func(t *txn) error {
			for _, record := range batch {
				t.remove(record)
			}
			return nil
		}))
	}
	if s.Content.Shared() && !s.Content.Unused() {
		err = cmp.Or(err, s.Content.ForgetEvents(ctx, iam.InstantOf(settled.Add(-s.EventAge))), s.sweepKeyUses(ctx))
	}
	return cmp.Or(err, keySecrets.sweep(ctx, s, settled), inviteSecrets.sweep(ctx, s, settled))
}
