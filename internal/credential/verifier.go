// Package credential turns a JWT into a verified chain.
package credential

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// MaxBytes bounds a token.
const MaxBytes = 32 << 10

// Why a token fails. None of these quotes the token, so all may be logged.
var (
	errMalformed     = errors.New("not a JWT signed with a supported algorithm")
	errClaims        = errors.New("malformed claims")
	errChain         = errors.New("malformed sub, act, delegation_context or restrictions")
	errUnknownIssuer = errors.New("unknown issuer")
	errUnknownKey    = errors.New("the issuer has no one key for this kid and alg")
	errSignature     = errors.New("bad signature")
	errNoExpiry      = errors.New("no exp claim")
	errExpired       = errors.New("expired")
	errNotYet        = errors.New("not valid yet")
	errAudience      = errors.New("wrong audience")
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

// Result is the outcome of verifying a token.
type Result struct {
	// Subject is what to decide for: the zero Subject if the token fails.
	Subject decide.Subject
	// Signed is the chain that an issuer signed, even if the token then fails,
	// as an expired one does. It is for logs, never for decisions.
	Signed iam.Chain
	// Err says why the token fails.
	Err error
}

// Verify applies the parts of rule 1 that need no grant graph.
func (v *Verifier) Verify(token []byte, issuers Issuers, now time.Time) Result {
	c, issuer, err := v.signedClaims(token, issuers)
	if err != nil {
		return Result{Err: err}
	}
	services, err := c.services(issuer.audience)
	if err == nil {
		err = c.current(now)
	}
	if err != nil {
		return Result{Signed: c.chain, Err: err}
	}
	return Result{Signed: c.chain, Subject: decide.Subject{
		Chain: c.chain,
		Token: &decide.Token{IDs: c.ids, IssuedAt: c.credibleIssuedAt(now), SpeaksFor: issuer.speaksFor, Services: services},
	}}
}

func (v *Verifier) signedClaims(token []byte, issuers Issuers) (*claims, *Issuer, error) {
	digest := sha256.Sum256(token)
	if known := v.memo.get(digest); known != nil {
		if issuer := issuers[known.issuer]; issuer != nil && issuer.lists(known.key) {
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
	body.claims.key = signer.identity
	v.memo.put(digest, body.claims, len(token))
	return body.claims, issuers[body.claims.issuer], nil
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
		return nil, errUnknownIssuer
	}
	return issuers[p.claims.issuer].key(kid, alg)
}
