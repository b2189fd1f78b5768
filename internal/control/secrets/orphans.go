package secrets

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// orphanAge is how long a secret may wait for the record that gives it force.
const orphanAge = 10 * time.Minute

// idEncoding is lower case, and keeps the order of the bytes.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// IDLength is the length of what NewID returns.
const IDLength = 24

// NewID returns an id for a secret and its record. Ids sort by the time at
// which they were made, which is how Sweep tells an orphan from a newborn.
func NewID() string {
	var id [15]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(id[6:]) // never fails
	return idEncoding.EncodeToString(id[:])
}

// MadeAt returns when NewID made an id.
func MadeAt(id string) time.Time {
	var raw [8]byte
	if decoded, err := idEncoding.DecodeString(id); err == nil && len(decoded) >= 6 {
		copy(raw[2:], decoded[:6])
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(raw[:])))
}

// Sweep deletes the secrets under prefix, each named by NewID, that are not in
// use, and by settled were too old to be waiting for their record.
func (v *Vault) Sweep(ctx context.Context, prefix string, settled time.Time, inUse func(id string) bool) error {
	var orphans []string
	err := v.Writer().Node.Store().Read(func(snap *store.Snapshot) error {
		for key := range snap.Scan(store.Prefix(prefixSecret + prefix)) {
			if id := key[len(prefixSecret+prefix):]; settled.Sub(MadeAt(id)) > orphanAge && !inUse(id) {
				orphans = append(orphans, key)
			}
		}
		return nil
	})
	return cmp.Or(err, v.Writer().Delete(ctx, orphans, nil))
}
