package source

import (
	"time"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Trust is whose tokens count, and who may ask.
type Trust struct {
	Issuers credential.Issuers
	Callers Callers
	// Own is nil until a leader has made Corbel's first keys.
	Own *iam.OwnIssuer

	asserters credential.Issuers
}

// NewTrust compiles records, which the caller must not change afterwards.
func NewTrust(own *iam.OwnIssuer, issuers []*iam.Issuer, callers []*iam.Caller) (_ *Trust, err error) {
	t := &Trust{Issuers: make(credential.Issuers), Callers: newCallers(callers), Own: own, asserters: make(credential.Issuers)}
	for _, record := range issuers {
		if t.Issuers[record.Iss], err = credential.NewIssuer(record); err != nil {
			return nil, err
		}
	}
	if own != nil {
		if t.Issuers[own.Iss], err = credential.NewOwnIssuer(own, false); err == nil {
			t.asserters[iam.ChainIssuer], err = credential.NewOwnIssuer(own, true)
		}
	}
	return t, err
}

// Verify applies the parts of rule 1 that need no grant graph to a token.
func (t *Trust) Verify(v *credential.Verifier, token []byte, now time.Time) credential.Result {
	return t.vouched(v.Verify(token, t.Issuers, t.Issuers, now))
}

// VerifyAssertion is Verify for a chain assertion.
func (t *Trust) VerifyAssertion(v *credential.Verifier, assertion []byte, now time.Time) credential.Result {
	return t.vouched(v.Verify(assertion, t.asserters, t.Issuers, now))
}

// vouched fails a token whose root is a service that would not get it now.
func (t *Trust) vouched(r credential.Result) credential.Result {
	if token := r.Subject.Token; token != nil && token.Origin != nil && !token.Origin.Client.IsZero() {
		caller, unknown := t.Callers.Match(svid.Peer{ID: token.Origin.Client})
		// A delegated token's user comes from its service grant, which the evaluator reads.
		if unknown != nil || r.Subject.Delegation == nil && caller.UserID != r.Subject.Sub {
			return r.Failed(credential.ErrOrphaned)
		}
	}
	return r
}

// ErrNoKeys is the refusal of whatever needs Own while that is nil.
var ErrNoKeys = problem.New(problem.Unavailable, "this cluster has no signing keys yet")
