// Package secrets keeps what only voters may read. Each value is sealed with a
// tier key, which is in no log and no backup, and lies in a Raft group that
// replicas are not part of; or, with a single group, beside the records.
//
// No write spans the two groups. So write a secret first and the record that
// gives it force second, and delete them the other way round.
package secrets

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	// keySealing holds the id of the tier key that seals, and keySweeping is
	// present while older ones may still be in use.
	keySealing   = "ykey"
	keySweeping  = "yrotating"
	prefixSecret = "ys"

	sweepBatch = 128
)

// Vault reads and writes secrets on a voter.
type Vault struct {
	Keyring      *Keyring
	Authz, Group *commit.Writer
	// Share trades keys with the other voters, and reports whether most have them now.
	Share func(context.Context) bool
}

// Founding returns the operations that start a store of secrets.
func Founding(ring *Keyring, secrets map[string][]byte) ([]store.Op, error) {
	id, err := ring.generate()
	ops := []store.Op{{Key: keySealing, Value: id}}
	for name, plain := range secrets {
		op := store.Op{Key: prefixSecret + name}
		if err == nil {
			op.Value, err = ring.seal(id, op.Key, plain)
		}
		ops = append(ops, op)
	}
	return ops, err
}

// Opens returns an error unless ring opens every secret that r reads.
func Opens(ring *Keyring, r store.Reader) error {
	if id, ok := r.Get(keySealing); ok {
		if _, err := ring.seal(id, "", nil); err != nil {
			return err
		}
	}
	for key, sealed := range r.Scan(store.Prefix(prefixSecret)) {
		if _, err := ring.open(key, sealed); err != nil {
			return err
		}
	}
	return nil
}

// Writer returns the group that holds the secrets.
func (v *Vault) Writer() *commit.Writer {
	if _, single := v.Authz.Node.Store().Peek(schema.SingleGroup); single {
		return v.Authz
	}
	return v.Group
}

// HasKey reports whether this node holds the tier key that seals.
func (v *Vault) HasKey() bool {
	id, _ := v.Writer().Node.Store().Peek(keySealing)
	return v.Keyring.Keys()[id] != nil
}

// withKeys tries again after asking the other voters, if a tier key is missing.
func (v *Vault) withKeys(ctx context.Context, try func() error) error {
	err := try()
	if errors.Is(err, errNoKey) {
		v.Share(ctx)
		err = try()
	}
	return err
}

// Get returns a secret that never changes under its name. It needs a leader
// only if this node has not seen that secret yet.
func (v *Vault) Get(ctx context.Context, name string) (plain []byte, err error) {
	key := prefixSecret + name
	// With a single group this one is empty. Asking which it is costs as much as the read.
	sealed, ok := v.Group.Node.Store().Peek(key)
	if !ok {
		sealed, ok = v.Writer().Node.Store().Peek(key)
	}
	if !ok {
		err = v.Writer().View(ctx, func(snap *store.Snapshot) error {
			if sealed, ok = snap.Get(key); !ok {
				return problem.Newf(problem.NotFound, "there is no secret %q", name)
			}
			return nil
		})
	}
	if err == nil {
		err = v.withKeys(ctx, func() (err error) {
			plain, err = v.Keyring.open(key, sealed)
			return err
		})
	}
	return plain, err
}

func (v *Vault) update(ctx context.Context, plan func(r store.Reader, sealing string) ([]store.Op, error)) error {
	return v.withKeys(ctx, func() error {
		_, err := v.Writer().Update(ctx, false, func(r store.Reader) (iter.Seq[store.Op], error) {
			sealing, _ := r.Get(keySealing)
			ops, err := plan(r, sealing)
			return commit.Put(ops...), err
		})
		return err
	})
}

// Put stores a secret.
func (v *Vault) Put(ctx context.Context, name string, plain []byte) error {
	return v.update(ctx, func(_ store.Reader, sealing string) ([]store.Op, error) {
		sealed, err := v.Keyring.seal(sealing, prefixSecret+name, plain)
		return []store.Op{{Key: prefixSecret + name, Value: sealed}}, err
	})
}

// Prune deletes the secrets whose names start with prefix, but for one.
func (v *Vault) Prune(ctx context.Context, prefix, keep string) error {
	return v.update(ctx, func(r store.Reader, _ string) (ops []store.Op, _ error) {
		for key := range r.Scan(store.Prefix(prefixSecret + prefix)) {
			if key != prefixSecret+keep {
				ops = append(ops, store.Op{Key: key, Delete: true})
			}
		}
		return ops, nil
	})
}

// Rotation is the outcome of Rotate.
type Rotation struct {
	KeyID    string `json:"key_id"`
	Resealed int    `json:"resealed"`
	// Resumed means that it finished a rotation which had been cut short.
	Resumed bool `json:"resumed"`
}

// Rotate seals every secret anew, under a new tier key. Secrets stay readable
// throughout. If it is cut short, the next call finishes that rotation.
func (v *Vault) Rotate(ctx context.Context) (done Rotation, _ error) {
	err := v.Writer().View(ctx, func(snap *store.Snapshot) error {
		_, done.Resumed = snap.Get(keySweeping)
		return nil
	})
	if err == nil && !done.Resumed {
		err = v.beginRotation(ctx)
	}
	for after, more := "", true; more && err == nil; {
		var batch int
		var last string
		err = v.update(ctx, func(r store.Reader, sealing string) (ops []store.Op, err error) {
			if after != "" && sealing != done.KeyID {
				return nil, problem.New(problem.Conflict, "another rotation has begun")
			}
			done.KeyID = sealing
			ops, last, err = v.reseal(r, sealing, after)
			if batch, more = len(ops), last != ""; !more {
				ops = append(ops, store.Op{Key: keySweeping, Delete: true})
			}
			return ops, err
		})
		after, done.Resealed = last, done.Resealed+batch
	}
	return done, err
}

func (v *Vault) beginRotation(ctx context.Context) error {
	id, err := v.Keyring.generate()
	if err != nil {
		return err
	}
	// Like a log entry, a key is used only once it would outlive the loss of this node.
	if !v.Share(ctx) {
		return problem.New(problem.Unavailable, "too few voters took the new key; nothing was changed")
	}
	return v.update(ctx, func(store.Reader, string) ([]store.Op, error) {
		return []store.Op{{Key: keySealing, Value: id}, {Key: keySweeping}}, nil
	})
}

// reseal plans one batch. last is empty if no secret follows it.
func (v *Vault) reseal(r store.Reader, sealing, after string) (ops []store.Op, last string, _ error) {
	seen := 0
	for key, sealed := range r.Scan(store.Prefix(prefixSecret).After(after)) {
		if !strings.HasPrefix(sealed, sealing+":") {
			plain, err := v.Keyring.open(key, sealed)
			if err == nil {
				sealed, err = v.Keyring.seal(sealing, key, plain)
			}
			if err != nil {
				return nil, "", err
			}
			ops = append(ops, store.Op{Key: key, Value: sealed})
		}
		if seen++; seen == sweepBatch {
			return ops, key, nil
		}
	}
	return ops, "", nil
}
