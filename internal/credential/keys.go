package credential

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"unique"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Limits on an issuer's keys.
const (
	maxKeys    = 64
	minRSABits = 2048
	maxRSABits = 8192
)

var (
	rsaAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	allAlgorithms = append([]string{"EdDSA", "ES256", "ES384", "ES512"}, rsaAlgorithms...)
)

type key struct {
	kid        string
	public     crypto.PublicKey
	algorithms []string
	// identity is the key's whole definition. A remembered signature counts
	// only while its issuer still lists a key with this identity.
	identity unique.Handle[string]
	// thumbprint (RFC 7638) names the key in the tokens made from those it signs.
	thumbprint string
}

// Issuer is an issuer record with its keys parsed.
type Issuer struct {
	audience  string
	speaksFor iam.TargetSet
	keys      []key
	own       bool
}

// Issuers maps an iss claim to its issuer.
type Issuers map[string]*Issuer

type keySet struct {
	Keys []jsontext.Value `json:"keys"`
}

var (
	errKeySet      = errors.New(`jwks must be of the form {"keys":[...]}`)
	errTooManyKeys = fmt.Errorf("jwks holds more than %d keys", maxKeys)
	errKeyType     = fmt.Errorf("is not Ed25519, P-256, or RSA of %d to %d bits", minRSABits, maxRSABits)
)

// NewIssuer parses the keys of a record. Its errors never quote key material.
func NewIssuer(record *iam.Issuer) (*Issuer, error) {
	var set keySet
	awaited := record.JWKS == nil && record.JWKSURI != ""
	if err := json.Unmarshal(record.JWKS, &set); !awaited && (err != nil || set.Keys == nil) {
		return nil, errKeySet
	}
	if len(set.Keys) > maxKeys {
		return nil, errTooManyKeys
	}
	issuer := &Issuer{audience: record.Audience, speaksFor: iam.NewTargetSet(record.SpeaksFor)}
	for i, raw := range set.Keys {
		k, err := parseRecordKey(raw)
		if err == nil && k.kid != "" && slices.ContainsFunc(issuer.keys, func(other key) bool { return other.kid == k.kid }) {
			err = fmt.Errorf("repeats the kid %.80q", k.kid)
		}
		if err != nil {
			return nil, fmt.Errorf("key %d of jwks %w", i+1, err)
		}
		issuer.keys = append(issuer.keys, k)
	}
	return issuer, nil
}

// NewProvider returns the identity provider for people, with those of its keys that can be used, and how
// many they are. No check takes its tokens, so it may also have P-384 and P-521 keys, and keys with no kid.
func NewProvider(audience string, jwks []byte) (_ *Issuer, usable int, _ error) {
	_, keys, err := sift(jwks, parseKey)
	return &Issuer{audience: audience, speaksFor: iam.NewTargetSet(nil), keys: keys}, len(keys), err
}

func parseRecordKey(raw jsontext.Value) (key, error) {
	k, err := parseKey(raw)
	if ec, ok := k.public.(*ecdsa.PublicKey); ok && ec.Curve != elliptic.P256() {
		return key{}, errKeyType
	} else if k.public != nil && k.kid == "" {
		return key{}, errors.New("has no kid")
	}
	return k, err
}

func parseKey(raw jsontext.Value) (key, error) {
	var head struct {
		Use string         `json:"use"`
		D   jsontext.Value `json:"d"`
		K   jsontext.Value `json:"k"`
		P   jsontext.Value `json:"p"`
		Q   jsontext.Value `json:"q"`
	}
	if json.Unmarshal(raw, &head) == nil && len(head.D)+len(head.K)+len(head.P)+len(head.Q) > 0 {
		return key{}, errors.New("is private or symmetric: list public keys only")
	}
	if head.Use != "" && head.Use != "sig" {
		// Providers publish encryption keys in the same set. They verify nothing.
		return key{}, nil
	}
	var jwk jose.JSONWebKey
	if err := jwk.UnmarshalJSON(raw); err != nil {
		return key{}, fmt.Errorf("is not a JSON Web Key: %w", err)
	}
	k := key{kid: jwk.KeyID, public: jwk.Key, algorithms: algorithmsFor(jwk.Key), identity: unique.Make(string(raw))}
	alg := jwk.Algorithm
	switch {
	case k.algorithms == nil:
		return key{}, errKeyType
	case slices.Contains(k.algorithms, alg):
		k.algorithms = []string{alg}
	case alg != "":
		return key{}, fmt.Errorf("names the alg %.80q, which does not go with its type", alg)
	}
	sum, err := jwk.Thumbprint(crypto.SHA256)
	k.thumbprint = base64.RawURLEncoding.EncodeToString(sum)
	return k, err
}

// UsableKeys returns the part of a provider's key set that NewIssuer takes, in
// canonical form. A provider may well publish other kinds of key beside those.
func UsableKeys(jwks []byte) (jsontext.Value, error) {
	set, _, err := sift(jwks, parseRecordKey)
	if err != nil {
		return nil, err
	}
	for i := range set.Keys {
		if err := set.Keys[i].Canonicalize(); err != nil {
			return nil, errKeySet
		}
	}
	slices.SortFunc(set.Keys, func(a, b jsontext.Value) int { return bytes.Compare(a, b) })
	return json.Marshal(set)
}

// sift returns the signing keys that parse takes, as written and as parsed. Of two with one kid it keeps the first.
func sift(jwks []byte, parse func(jsontext.Value) (key, error)) (set keySet, keys []key, _ error) {
	if err := json.Unmarshal(jwks, &set); err != nil || set.Keys == nil {
		return set, nil, errKeySet
	}
	kids := make(map[string]bool)
	set.Keys = slices.DeleteFunc(set.Keys, func(raw jsontext.Value) bool {
		k, err := parse(raw)
		if err != nil || k.public == nil || kids[k.kid] {
			return true
		}
		kids[k.kid], keys = k.kid != "", append(keys, k)
		return false
	})
	if len(keys) > maxKeys {
		return set, nil, errTooManyKeys
	}
	return set, keys, nil
}

func algorithmsFor(public crypto.PublicKey) []string {
	switch k := public.(type) {
	case ed25519.PublicKey:
		return []string{"EdDSA"}
	case *ecdsa.PublicKey:
		return map[elliptic.Curve][]string{elliptic.P256(): {"ES256"}, elliptic.P384(): {"ES384"}, elliptic.P521(): {"ES512"}}[k.Curve]
	case *rsa.PublicKey:
		if bits := k.N.BitLen(); bits >= minRSABits && bits <= maxRSABits {
			return rsaAlgorithms
		}
	}
	return nil
}

// key finds a key for an algorithm by its kid. With no kid there must be just
// one, so that no token costs more than one verification.
func (i *Issuer) key(kid, alg string) (found *key, _ error) {
	for n := range i.keys {
		if k := &i.keys[n]; (kid == "" || kid == k.kid) && slices.Contains(k.algorithms, alg) {
			if found != nil {
				return nil, ErrUnknownKey
			}
			found = k
		}
	}
	if found == nil {
		return nil, ErrUnknownKey
	}
	return found, nil
}

func (i *Issuer) lists(identity unique.Handle[string]) bool {
	for n := range i.keys {
		if i.keys[n].identity == identity {
			return true
		}
	}
	return false
}
