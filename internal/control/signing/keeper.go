// Package signing keeps the keys that sign Corbel's tokens.
//
// The private halves are secrets, and the public halves are replicated to every
// node. One key is always on standby: published, but not yet signing. So when it
// takes over, every replica and every outside verifier has long known it.
package signing

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	secretPrefix = "signing/"
	// keyLife is how long a key signs before the standby takes over by itself.
	keyLife = 30 * 24 * time.Hour
	// overlap is how long a key stays published once it has stopped signing.
	overlap = iam.TokenLifetime + 4*credential.Leeway
	// maxKeys bounds the keys that are published at once.
	maxKeys = 32
)

// Keeper is the keys as any voter uses them.
type Keeper struct {
	Authz *commit.Writer
	Vault *secrets.Vault
	// Lead is how long a key is published before it signs. It must exceed the
	// replicas' max_staleness, so that each has the key by then or refuses.
	Lead time.Duration

	signers atomic.Pointer[Signers]
}

// Establish makes the first keys if there are none, and applies settings.
func (k *Keeper) Establish(ctx context.Context, settings Settings) error {
	_, err := k.edit(ctx, func(own *iam.OwnIssuer, now time.Time, fresh func() iam.SigningKey) error {
		if settings.Chosen || own.Iss == "" || !own.Chosen && k.Authz.Node.Status().Membership.Voters() == 1 {
			own.Iss, own.Chosen = settings.Iss, settings.Chosen
		}
		if own.Audience = cmp.Or(settings.Audience, own.Audience, DefaultAudience); len(own.Keys) == 0 {
			own.Keys = []iam.SigningKey{fresh(), fresh()}
			own.Keys[0].SignsFrom = iam.InstantOf(now)
		}
		return nil
	})
	return err
}

// Rotate has the standby take over: at once, unless it is younger than Lead.
func (k *Keeper) Rotate(ctx context.Context) (*iam.OwnIssuer, error) { return k.edit(ctx, k.rotate) }

func (k *Keeper) rotate(own *iam.OwnIssuer, now time.Time, fresh func() iam.SigningKey) error {
	last := len(own.Keys) - 1
	if last < 0 {
		return source.ErrNoKeys
	}
	standby, before := &own.Keys[last], own.Keys[last-1]
	switch {
	case own.Signer(iam.InstantOf(now)) < last-1:
		return problem.Newf(problem.Conflict, "a rotation is under way: %s signs from %s", before.KID, before.SignsFrom.Time().Format(time.RFC3339))
	case len(own.Keys) == maxKeys:
		return problem.Newf(problem.Conflict, "%d keys are published already: wait until the oldest retires, or withdraw it", maxKeys)
	}
	// A node that knows the present key knows one that was published with it.
	if standby.SignsFrom = iam.InstantOf(now); standby.PublishedAt != before.PublishedAt {
		standby.SignsFrom = max(standby.SignsFrom, iam.InstantOf(standby.PublishedAt.Time().Add(k.Lead)))
	}
	own.Keys = append(own.Keys, fresh())
	return nil
}

// Withdraw stops trusting a key at once, or with "" every key, and so ends the
// tokens that it signed and all that were made from those.
func (k *Keeper) Withdraw(ctx context.Context, kid string) (*iam.OwnIssuer, error) {
	return k.edit(ctx, func(own *iam.OwnIssuer, now time.Time, fresh func() iam.SigningKey) error {
		if len(own.Keys) == 0 {
			return source.ErrNoKeys
		}
		at, before := iam.InstantOf(now), len(own.Keys)
		signer := own.Signer(at)
		replaceSigner := kid == "" || kid == own.Keys[signer].KID
		if own.Keys = slices.DeleteFunc(own.Keys, func(key iam.SigningKey) bool { return kid == "" || key.KID == kid }); len(own.Keys) == before {
			return problem.Newf(problem.NotFound, "no signing key has the kid %.80q", kid)
		}
		if len(own.Keys) == 0 {
			own.Keys, signer = append(own.Keys, fresh()), 0
		}
		if replaceSigner {
			own.Keys[signer].SignsFrom = at
		}
		if own.Keys[len(own.Keys)-1].SignsFrom != 0 {
			own.Keys = append(own.Keys, fresh())
		}
		return nil
	})
}

// Upkeep retires the keys whose tokens had all expired by settled, and rotates one that was old by then.
func (k *Keeper) Upkeep(ctx context.Context, settled time.Time) error {
	own, err := k.edit(ctx, func(own *iam.OwnIssuer, now time.Time, fresh func() iam.SigningKey) error {
		return k.age(own, settled, now, fresh)
	})
	if err != nil {
		return err
	}
	return k.Vault.Sweep(ctx, secretPrefix, settled, func(kid string) bool {
		return slices.ContainsFunc(own.Keys, func(key iam.SigningKey) bool { return key.KID == kid })
	})
}

func (k *Keeper) age(own *iam.OwnIssuer, settled, now time.Time, fresh func() iam.SigningKey) error {
	own.Keys = own.Keys[own.Signer(iam.InstantOf(settled.Add(-overlap))):]
	// A key dated by a clock that is far ahead would hold up every later rotation.
	if n := len(own.Keys); n > 1 && settled.Sub(own.Keys[n-2].SignsFrom.Time()) > keyLife && now.Sub(settled) < keyLife {
		return k.rotate(own, now, fresh)
	}
	return nil
}

// edit changes the issuer. The secrets of the keys that change takes from fresh
// are stored before their public halves.
func (k *Keeper) edit(ctx context.Context, change func(own *iam.OwnIssuer, now time.Time, fresh func() iam.SigningKey) error) (own *iam.OwnIssuer, _ error) {
	var made []iam.SigningKey
	_, err := k.Authz.Update(ctx, false, func(r store.Reader) (_ iter.Seq[store.Op], err error) {
		before, _ := r.Get(schema.OwnIssuer)
		if own, err = schema.ReadJSON[iam.OwnIssuer](r, schema.OwnIssuer); err != nil {
			return nil, err
		}
		own = cmp.Or(own, new(iam.OwnIssuer))
		now, taken := time.Now(), 0
		var storing error
		err = change(own, now, func() iam.SigningKey {
			if taken == len(made) {
				key, err := k.generate(ctx)
				made, storing = append(made, key), cmp.Or(storing, err)
			}
			key := made[taken]
			key.PublishedAt, taken = iam.InstantOf(now), taken+1
			return key
		})
		if storing != nil {
			made = nil
		}
		after, encoding := json.Marshal(own)
		if err := cmp.Or(err, storing, encoding); err != nil || string(after) == before || len(own.Keys) == 0 {
			return nil, err
		}
		return commit.Put(store.Op{Key: schema.OwnIssuer, Value: string(after)}, schema.NewEpoch(schema.TrustEpoch)), nil
	})
	return own, err
}
