package signing

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
)

// A key's secret is two Ed25519 seeds: that of tokens, then that of chain assertions.
func keysOf(secret []byte) (token, chain ed25519.PrivateKey) {
	return ed25519.NewKeyFromSeed(secret[:ed25519.SeedSize]), ed25519.NewKeyFromSeed(secret[ed25519.SeedSize:])
}

// generate makes a key, and stores its secret.
func (k *Keeper) generate(ctx context.Context) (iam.SigningKey, error) {
	secret := make([]byte, 2*ed25519.SeedSize)
	_, _ = rand.Read(secret) // never fails
	token, chain := keysOf(secret)
	key := iam.SigningKey{KID: secrets.NewID(), Token: ed25519.PublicKey(token[ed25519.SeedSize:]), Chain: ed25519.PublicKey(chain[ed25519.SeedSize:])}
	return key, k.Vault.Put(ctx, secretPrefix+key.KID, secret)
}

// Signers is one key, ready to sign. It is safe for concurrent use.
type Signers struct {
	kid          string
	Token, Chain jose.Signer
}

// Signers returns the key that signs at now.
func (k *Keeper) Signers(ctx context.Context, own *iam.OwnIssuer, now time.Time) (*Signers, error) {
	kid := own.Keys[own.Signer(iam.InstantOf(now))].KID
	if s := k.signers.Load(); s != nil && s.kid == kid {
		return s, nil
	}
	secret, err := k.Vault.Get(ctx, secretPrefix+kid)
	if err != nil {
		return nil, fmt.Errorf("read the signing key %s: %s", kid, err.Error()) // it is no fault of the request's
	}
	signer := func(key ed25519.PrivateKey, typ jose.ContentType) (jose.Signer, error) {
		return jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: jose.JSONWebKey{Key: key, KeyID: kid}}, new(jose.SignerOptions).WithType(typ))
	}
	s := &Signers{kid: kid}
	token, chain := keysOf(secret)
	if s.Token, err = signer(token, "JWT"); err == nil {
		s.Chain, err = signer(chain, "corbel-chain")
	}
	if err == nil {
		k.signers.Store(s)
	}
	return s, err
}

// Key describes a signing key to an operator.
type Key struct {
	KID string `json:"kid"`
	// State is retiring, signing, scheduled or standby.
	State       string      `json:"state"`
	PublishedAt iam.Instant `json:"published_at"`
	SignsFrom   iam.Instant `json:"signs_from,omitzero"`
	RetiresAt   iam.Instant `json:"retires_at,omitzero"`
}

// Describe lists the published keys, oldest first.
func Describe(own *iam.OwnIssuer, now time.Time) []Key {
	keys, signer := make([]Key, len(own.Keys)), own.Signer(iam.InstantOf(now))
	for i, key := range own.Keys {
		keys[i] = Key{KID: key.KID, State: "signing", PublishedAt: key.PublishedAt, SignsFrom: key.SignsFrom}
		switch {
		case i < signer:
			keys[i].State, keys[i].RetiresAt = "retiring", iam.InstantOf(own.Keys[i+1].SignsFrom.Time().Add(overlap))
		case key.SignsFrom == 0:
			keys[i].State = "standby"
		case i > signer:
			keys[i].State = "scheduled"
		}
	}
	return keys
}
