package token

import (
	"cmp"
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	// revocationGrace is how long a revocation is kept after its token expires:
	// the leeway, and then some for clocks that disagree by more.
	revocationGrace = 4 * credential.Leeway
	// feedAge is how far back a cursor of the revocation feed can resume.
	feedAge = 24 * time.Hour
)

// Revoke ends a token, and all that were made from it (RFC 7009). Holding the
// token is the authority to do so. One that is not genuine, or has expired, is
// no error.
func (s *Service) Revoke(ctx context.Context, by svid.Peer, token string) (iam.Version, error) {
	var verified credential.Result
	var unread error
	// A token that fails may be revoked all the same, as one that is not valid yet.
	_ = s.Fetcher.Try(ctx, func() error {
		unread = s.Records.Present(ctx, func(view source.View) error {
			verified = view.Trust().Verify(s.Verifier, []byte(token), time.Now())
			return nil
		})
		return verified.Err
	})
	revocation := verified.Revocation()
	if unread != nil || revocation == nil {
		return iam.Version{}, unread
	}
	s.revoking.Lock()
	defer s.revoking.Unlock()
	written, err := s.Records.Write(ctx, by.ID.String(), false, func(store.Reader) (string, *apply.Batch, error) {
		return verified.Signed.Sub, apply.BatchOf(iam.Change{Record: revocation}), nil
	})
	return written.Version, err
}

// Sweep deletes the revocations whose tokens had expired by settled, and the old entries of the feed.
func (s *Service) Sweep(ctx context.Context, settled time.Time) error {
	expired := func(key, value string) bool {
		revocation, err := schema.DecodeAs[*iam.Revocation](key, value)
		return err == nil && revocation.ExpiresAt.Lapsed(iam.InstantOf(settled.Add(-revocationGrace)))
	}
	var revocations, entries []string
	err := s.Records.Node.Store().Read(func(snap *store.Snapshot) error {
		for key, value := range snap.Scan(schema.TokenRevocations) {
			if expired(key, value) {
				revocations = append(revocations, key)
			}
		}
		for key, value := range snap.Scan(schema.FeedAfter(0)) {
			entry, err := schema.DecodeFeedEntry(key, value)
			if err != nil || settled.Sub(entry.At) < feedAge {
				return err
			}
			entries = append(entries, key)
		}
		return nil
	})
	return cmp.Or(err, s.Records.Delete(ctx, entries, nil), s.Records.Delete(ctx, revocations, func(r store.Reader, key string) bool {
		value, _ := r.Get(key) // it may have been tightened since
		return expired(key, value)
	}))
}
