package demo

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json/v2"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	issuerURL = "https://id.example"
	audience  = "openstack-apis"
)

// issuer stands in for an identity provider, with a key that lives in memory.
type issuer struct {
	record *iam.Issuer
	signer jose.Signer
}

func newIssuer() (*issuer, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	key := jose.JSONWebKey{Key: private, KeyID: "demo"}
	jwks, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	if err != nil {
		return nil, err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	return &issuer{&iam.Issuer{Iss: issuerURL, Audience: audience, SpeaksFor: []iam.Target{iam.System}, JWKS: jwks}, signer}, err
}

func (i *issuer) token(user string) (string, error) {
	now := time.Now()
	return jwt.Signed(i.signer).Claims(jwt.Claims{
		Issuer: issuerURL, Audience: jwt.Audience{audience}, Subject: user, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(24 * time.Hour)),
	}).Serialize()
}
