// Package credential turns a JWT into a verified chain.
package credential

import (
	"crypto/sha256"
	"errors"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/maypok86/otter/v2"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// MaxBytes bounds a token.
const MaxBytes = 32 << 10

// memoBytes bounds the memo, by the length of the tokens it stands for.
const memoBytes = 192 << 20

// Why a token fails. None of these quotes the token, so all may be logged.
var (
	errMalformed     = errors.New("not a JWT signed with a supported algorithm")
	errClaims        = errors.New("malformed claims")
	errChain         = errors.New("malformed sub, act, delegation_context or restrictions")
	errUnknownIssuer = errors.New("unknown issuer")
	errUnknownKey    = errors.New("the issuer has no key for this kid and alg")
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
	memo *otter.Cache[[sha256.Size]byte, signed]
}

type signed struct {
	*claims
	size uint32
}

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	return &Verifier{otter.Must(&otter.Options[[sha256.Size]byte, signed]{
		MaximumWeight: memoBytes,
		Weigher:       func(_ [sha256.Size]byte, s signed) uint32 { return s.size },
	})}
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
		Token: &decide.Token{IDs: c.ids, IssuedAt: c.issuedAt, SpeaksFor: issuer.speaksFor, Services: services},
	}}
}

func (v *Verifier) signedClaims(token []byte, issuers Issuers) (*claims, *Issuer, error) {
	digest := sha256.Sum256(token)
	if known, ok := v.memo.GetIfPresent(digest); ok {
		if issuer := issuers[known.issuer]; issuer != nil && issuer.lists(known.key) {
			return known.claims, issuer, nil
		}
	}
	jws, err := jose.ParseSignedCompact(string(token), allAlgorithms)
	if err != nil {
		return nil, nil, errMalformed
	}
	c, err := parseClaims(jws.UnsafePayloadWithoutVerification())
	if err != nil {
		return nil, nil, err
	}
	issuer := issuers[c.issuer]
	if issuer == nil {
		return nil, nil, errUnknownIssuer
	}
	signer, err := issuer.signer(jws)
	if err != nil {
		return nil, nil, err
	}
	c.key = signer.identity
	v.memo.Set(digest, signed{c, uint32(len(token))})
	return c, issuer, nil
}
