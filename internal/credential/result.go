package credential

import (
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Result is the outcome of verifying a token.
type Result struct {
	// Subject is what to decide for: the zero Subject if the token fails.
	Subject decide.Subject
	// Signed is the chain that an issuer signed, even if the token then fails,
	// as an expired one does. It is for logs, never for decisions.
	Signed iam.Chain
	// Err says why the token fails.
	Err error

	claims *claims
	issuer *Issuer
}

// Facts is the registered claims of a token.
type Facts struct {
	Issuer, JTI string
	// Audience is its issuer's plain audience, and Audiences its own aud.
	Audience                       string
	Audiences                      []string
	IssuedAt, NotBefore, ExpiresAt iam.Instant
	// Own means that Corbel issued it.
	Own bool
}

// Facts describes a token that verified.
func (r Result) Facts() Facts {
	c := r.claims
	return Facts{c.issuer, c.jti, r.issuer.audience, c.audiences, c.issuedAt, c.notBefore, c.expiresAt, r.issuer.own}
}

// Origin returns the origin of any token made from one that verified.
func (r Result) Origin() iam.Origin {
	c := r.claims
	if !r.issuer.own {
		return iam.Origin{IssuedAt: r.Subject.Token.IssuedAt, Iss: c.issuer, Audience: r.issuer.audience, Key: c.key.thumbprint}
	}
	origin := *c.origin
	origin.Within = slices.Clip(origin.Within)
	if !slices.Contains(origin.Signers, c.key.kid) {
		origin.Signers = append(slices.Clip(origin.Signers), c.key.kid)
	}
	return origin
}

var endOfTime = iam.InstantOf(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))

// Revocation returns the record that ends the token, or nil if it could never verify again.
func (r Result) Revocation() *iam.Revocation {
	c := r.claims
	if c == nil || r.Err == errExpired || r.Err == ErrAudience { //nolint:errorlint // never wrapped
		return nil
	}
	id := c.jti
	// An issuer of some domains could choose the jti of another issuer's token.
	if iam.CheckID(id) != nil || !r.issuer.speaksFor[iam.System] {
		id = c.ids[len(c.ids)-1]
	}
	return &iam.Revocation{JTI: id, ExpiresAt: min(c.expiresAt, endOfTime)}
}

// Failed returns r for a token that fails after all.
func (r Result) Failed(cause error) Result {
	r.Subject, r.Err = decide.Subject{}, cause
	return r
}
