package secrets

import (
	"context"
	"slices"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Folder is secrets that can change under their names. Its prefix ends in a slash.
type Folder struct {
	*Vault
	Prefix string
}

// Read returns those of some secrets that exist or, with no names, all, as of every write acknowledged so far.
func (f Folder) Read(ctx context.Context, names ...string) (map[string][]byte, error) {
	start, found := prefixSecret+f.Prefix, make(map[string][]byte)
	return found, f.withKeys(ctx, func() error {
		return f.Writer().View(ctx, func(snap *store.Snapshot) (err error) {
			for key, sealed := range snap.Scan(store.Prefix(start)) {
				if name := key[len(start):]; err == nil && (names == nil || slices.Contains(names, name)) {
					found[name], err = f.Keyring.open(key, sealed)
				}
			}
			return err
		})
	})
}

// Change replaces a secret with what change makes of it. nil stands for none,
// and others is how many more the folder holds.
func (f Folder) Change(ctx context.Context, name string, change func(old []byte, others int) ([]byte, error)) error {
	return f.update(ctx, func(r store.Reader, sealing string) (_ []store.Op, err error) {
		op, others := store.Op{Key: prefixSecret + f.Prefix + name}, 0
		var plain []byte
		for key, sealed := range r.Scan(store.Prefix(prefixSecret + f.Prefix)) {
			if key != op.Key {
				others++
			} else if plain, err = f.Keyring.open(key, sealed); err != nil {
				return nil, err
			}
		}
		plain, err = change(plain, others)
		if op.Delete = plain == nil; err == nil && !op.Delete {
			op.Value, err = f.Keyring.seal(sealing, op.Key, plain)
		}
		return []store.Op{op}, err
	})
}
