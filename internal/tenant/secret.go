package tenant

import (
	"context"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// secretKind is a kind of bearer secret: a prefix, the id of the record that
// gives it force, and then random text. Only its hash is kept.
type secretKind struct {
	prefix, folder string
	record         func(id string) iam.Record
}

var (
	keySecrets    = secretKind{"ak_", "api-keys/", func(id string) iam.Record { return &iam.APIKey{ID: id} }}
	inviteSecrets = secretKind{"inv_", "invites/", func(id string) iam.Record { return &iam.Invite{ID: id} }}
)

// mint makes a secret, and stores its hash. It is void until its record is written.
func (k secretKind) mint(ctx context.Context, vault *secrets.Vault) (id, secret string, _ error) {
	secret = k.prefix + secrets.NewBearer()
	id = k.idIn(secret)
	return id, secret, vault.Put(ctx, k.folder+id, secrets.Hash(secret))
}

// idIn returns the id that a secret holds, or "".
func (k secretKind) idIn(secret string) string {
	if rest, ok := strings.CutPrefix(secret, k.prefix); ok && len(rest) > secrets.IDLength {
		return rest[:secrets.IDLength]
	}
	return ""
}

// genuine reports whether mint made a secret.
func (k secretKind) genuine(ctx context.Context, vault *secrets.Vault, secret string) (bool, error) {
	stored, err := vault.Get(ctx, k.folder+k.idIn(secret))
	if problem.Is(err, problem.NotFound) {
		return false, nil
	}
	return secrets.Matches(stored, secret), err
}

// sweep deletes the hashes that have no record.
func (k secretKind) sweep(ctx context.Context, s *Service, settled time.Time) error {
	return s.Records.View(ctx, func(snap *store.Snapshot) error {
		return s.Vault.Sweep(ctx, k.folder, settled, func(id string) bool {
			_, inUse := snap.Get(schema.Key(k.record(id)))
			return inUse || snap.Err() != nil
		})
	})
}
