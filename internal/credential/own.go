package credential

import (
	"encoding/json/v2"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Everyone is the reach of Corbel's own issuer: unlike any issuer record's, it
// takes in the people and keys of the reserved domain.
var Everyone = iam.NewTargetSet([]iam.Target{iam.System, {Kind: iam.DomainTarget, ID: iam.OwnDomain}})

// KeySet returns the JWKS of Corbel's tokens or, with chain, of its chain assertions.
func KeySet(own *iam.OwnIssuer, chain bool) ([]byte, error) {
	var set jose.JSONWebKeySet
	for _, k := range own.Keys {
		public := k.Token
		if chain {
			public = k.Chain
		}
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: public, KeyID: k.KID, Algorithm: string(jose.EdDSA), Use: "sig"})
	}
	return json.Marshal(set)
}

// NewOwnIssuer returns the issuer of Corbel's tokens or, with chain, of its chain assertions.
func NewOwnIssuer(own *iam.OwnIssuer, chain bool) (*Issuer, error) {
	keys, err := KeySet(own, chain)
	if err != nil {
		return nil, err
	}
	issuer, err := NewIssuer(&iam.Issuer{Audience: own.Audience, JWKS: keys})
	if err == nil {
		issuer.own, issuer.speaksFor = true, Everyone
	}
	return issuer, err
}

// inherit gives a token of Corbel's own the limits of what it was made from,
// and fails if any of that is no longer trusted.
func inherit(token *decide.Token, origin *iam.Origin, own *Issuer, issuers Issuers) error {
	for _, kid := range origin.Signers {
		if !slices.ContainsFunc(own.keys, func(k key) bool { return k.kid == kid }) {
			return ErrOrphaned
		}
	}
	if origin.Iss != "" {
		root := issuers[origin.Iss]
		if root == nil || root.audience != origin.Audience || !slices.ContainsFunc(root.keys, func(k key) bool { return k.thumbprint == origin.Key }) {
			return ErrOrphaned
		}
		token.SpeaksFor = root.speaksFor
	}
	if origin.Keystone != nil {
		token.SpeaksFor = iam.TargetSet{{Kind: iam.DomainTarget, ID: origin.Keystone.UserDomainID}: true}
	}
	token.IssuedAt, token.Origin = origin.IssuedAt, origin
	return nil
}

// Sign returns claims as a JWT.
func Sign[Claims any](signer jose.Signer, claims Claims) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}
