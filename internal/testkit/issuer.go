package testkit

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Audience is the audience of every Issuer.
const Audience = "openstack-apis"

// Issuer signs real tokens.
type Issuer struct {
	Iss, KeyID string
	Algorithm  jose.SignatureAlgorithm
	Key        crypto.Signer
}

// NewIssuer returns an issuer with a new Ed25519 key.
func NewIssuer(iss string) *Issuer {
	_, key, _ := ed25519.GenerateKey(nil) // never fails
	return &Issuer{iss, "k1", jose.EdDSA, key}
}

// Record returns the issuer's record, which by default speaks for the system.
func (i *Issuer) Record(speaksFor ...iam.Target) *iam.Issuer {
	if speaksFor == nil {
		speaksFor = []iam.Target{iam.System}
	}
	keys := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: i.Key.Public(), KeyID: i.KeyID}}}
	return &iam.Issuer{Iss: i.Iss, Audience: Audience, SpeaksFor: speaksFor, JWKS: JSON(keys)}
}

// JSON encodes value.
func JSON[T any](value T) jsontext.Value { return Must(json.Marshal(value, json.Deterministic(true))) }

// Token signs a token that is good for ten minutes, with the JSON object
// overlay laid over its claims, and less those in omit.
func (i *Issuer) Token(overlay string, omit ...string) string {
	now := time.Now().Unix()
	claims := map[string]jsontext.Value{
		"iss": JSON(i.Iss), "aud": JSON(Audience), "iat": JSON(now), "exp": JSON(now + 600), "jti": JSON(rand.Text()),
	}
	var extra map[string]jsontext.Value
	if err := json.Unmarshal([]byte(overlay), &extra); err != nil {
		panic(err)
	}
	maps.Copy(claims, extra)
	for _, name := range omit {
		delete(claims, name)
	}
	return i.Sign(JSON(claims))
}

// Sign signs any payload.
func (i *Issuer) Sign(payload []byte) string {
	signer := Must(jose.NewSigner(jose.SigningKey{Algorithm: i.Algorithm, Key: jose.JSONWebKey{Key: i.Key, KeyID: i.KeyID}}, nil))
	return Must(Must(signer.Sign(payload)).CompactSerialize())
}
