package schema

import (
	"crypto/rand"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// The epochs change, to a value never used before, with every write to the
// records they cover. What was compiled from those records is good while its
// epoch stands.
const (
	PolicyEpoch  = "zpolicy"  // operations and roles
	TrustEpoch   = "ztrust"   // issuers and callers
	RoutingEpoch = "zrouting" // the store, routes and the mirror
)

// EpochOf returns the epoch that covers key, or "".
func EpochOf(key string) string {
	switch key[:1] {
	case tagOperation, tagRole:
		return PolicyEpoch
	case tagIssuer, tagCaller:
		return TrustEpoch
	case tagStore, tagRoute, tagMirror:
		return RoutingEpoch
	}
	return ""
}

// NewEpoch returns the operation that changes an epoch.
func NewEpoch(epoch string) store.Op { return store.Op{Key: epoch, Value: rand.Text()} }

// maxEpochKeys keeps short a value that every request reads where the index is off.
const maxEpochKeys = 16

// NextPolicyEpoch is NewEpoch for a write that changes the roles and operations under
// some keys. If they are few the value names them, and the epoch before, which r
// reads; then what was compiled in that one can be mended and need not be made anew.
func NextPolicyEpoch(r store.Reader, keys []string) store.Op {
	op := NewEpoch(PolicyEpoch)
	if len(keys) <= maxEpochKeys {
		before, _ := r.Get(PolicyEpoch)
		op.Value = strings.Join(append([]string{op.Value, Epoch(before).ID()}, keys...), separator)
	}
	return op
}

// Epoch is the value of an epoch.
type Epoch string

// ID tells e from every other.
func (e Epoch) ID() string {
	id, _, _ := strings.Cut(string(e), separator)
	return id
}

// Step returns the ID of the epoch before e and the keys that have changed since, or no keys if e does not say.
func (e Epoch) Step() (from string, keys []string) {
	if fields := strings.Split(string(e), separator); len(fields) > 2 {
		return fields[1], fields[2:]
	}
	return "", nil
}
