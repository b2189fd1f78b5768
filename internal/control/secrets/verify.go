package secrets

import (
	"fmt"
	"maps"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Verify returns an error if a key of the ring is not the one that sealed a
// secret which r reads. With such a key a voter would seal what no other can open.
func (k *Keyring) Verify(r store.Reader) error {
	untried := maps.Clone(k.Keys())
	for key, sealed := range r.Scan(store.Prefix(prefixSecret)) {
		if len(untried) == 0 {
			break
		}
		id, _, _ := strings.Cut(sealed, ":")
		if _, ok := untried[id]; ok {
			if _, err := k.open(key, sealed); err != nil {
				return damagedKeys(k.path)
			}
			delete(untried, id)
		}
	}
	return nil
}

func damagedKeys(path string) error {
	return fmt.Errorf("%s is damaged, or is no file of tier keys: put back your copy, or another voter's", path)
}
