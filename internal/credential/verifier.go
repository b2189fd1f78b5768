// Package credential turns a JWT into a verified chain.
package credential

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/corbel-iam/corbel/internal/decide"
)

// MaxBytes bounds a token.
const MaxBytes = 32 << 10

// Why a token fails. None of these quotes the token, so all may be logged.
var (
	ErrOrphaned      = errors.New("what it was made from is no longer trusted")
	errMalformed     = errors.New("not a JWT signed with a supported algorithm")
	errClaims        = errors.New("malformed claims")
	errChain         = errors.New("malformed sub, act, delegation_context or restrictions")
	ErrUnknownIssuer = errors.New("unknown issuer")
	ErrUnknownKey    = errors.New("the issuer has no one key for this kid and alg")
	errSignature     = errors.New("bad signature")
	errNoExpiry      = errors.New("no exp claim")
	errExpired       = errors.New("expired")
	errNotYet        = errors.New("not valid yet")
	ErrAudience      = errors.New("wrong audience")
)

// Verifier verifies tokens. It is safe for concurrent use.
//
// It remembers which tokens had a good signature, by the digest of the whole
// token, and nothing else: the key's presence, the audience and the lifetime
// are checked on every call.
type Verifier struct {
	parser *jwt.Parser
	memo   memo
}

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	return &Verifier{parser: jwt.NewParser(jwt.WithValidMethods(allAlgorithms), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation())}
}

// Verify checks that one of signers signed the token, and that it is current.
// If Corbel made it from another issuer's token, roots must still trust that one.
func (v *Verifier) Verify(token []byte, signers, roots Issuers, now time.Time) Result {
	c, issuer, err := v.signedClaims(token, signers, now)
	if err != nil {
		return Result{Err: err}
	}
	facts := &decide.Token{IDs: c.ids, IssuedAt: c.credibleIssuedAt(now), SpeaksFor: issuer.speaksFor}
	r := Result{Subject: decide.Subject{Chain: c.chain, Token: facts}, Signed: c.chain, claims: c, issuer: issuer}
	if facts.Services, err = c.services(issuer.audience); err == nil {
		err = c.current(now)
	}
	if err == nil && issuer.own {
		err = inherit(facts, c.origin, issuer, roots)
	}
	if err != nil {
		return r.Failed(err)
	}
	return r
}

func (v *Verifier) signedClaims(token []byte, issuers Issuers, now time.Time) (*claims, *Issuer, error) {
	digest := sha256.Sum256(token)
	if known := v.memo.get(digest); known != nil {
		switch issuer := issuers[known.issuer]; {
		case issuer == nil:
			return nil, nil, ErrUnknownIssuer
		case issuer.lists(known.key.identity):
			return known, issuer, nil
		}
	}
	var body payload
	var signer *key
	cause := errMalformed
	_, err := v.parser.ParseWithClaims(string(token), &body, func(t *jwt.Token) (any, error) {
		if signer, cause = body.signer(t.Header, issuers); cause != nil {
			return nil, cause
		}
		cause = errSignature
		return signer.public, nil
	})
	if err != nil {
		return nil, nil, cause // the library's own errors can quote the token
	}
	c, issuer := body.claims, issuers[body.claims.issuer]
	if c.key = signer; !issuer.own {
		c.ids = append(c.ids, fingerprint(token))
	} else if c.origin == nil {
		return nil, nil, errClaims
	}
	v.memo.put(digest, c, len(token), now)
	return c, issuer, nil
}

// fingerprint is an id for a token that may have no jti. It leaves the
// signature out, since one text can have several.
func fingerprint(token []byte) string {
	sum := sha256.Sum256(token[:bytes.LastIndexByte(token, '.')])
	return string(base64.RawURLEncoding.AppendEncode([]byte("sha256:"), sum[:]))
}

// payload receives a token's claims from the parser.
type payload struct {
	jwt.Claims // never called: Verify does the validating
	claims     *claims
	err        error
}

func (p *payload) UnmarshalJSON(data []byte) error {
	p.claims, p.err = parseClaims(data)
	return nil
}

// signer returns the key that must have signed the token. It comes from the
// issuer's record alone: the header only chooses among those.
func (p *payload) signer(header map[string]any, issuers Issuers) (*key, error) {
	alg, _ := header["alg"].(string)
	kid, isText := header["kid"].(string)
	switch _, critical := header["crit"]; {
	case critical || !isText && header["kid"] != nil:
		return nil, errMalformed
	case p.claims == nil:
		return nil, cmp.Or(p.err, errClaims)
	case issuers[p.claims.issuer] == nil:
		return nil, ErrUnknownIssuer
	}
	return issuers[p.claims.issuer].key(kid, alg)
}
