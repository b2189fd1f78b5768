package check

import (
	"errors"
	"reflect"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// who is the subject of a request.
type who struct {
	subject decide.Subject
	// For the logs: the chain that was signed or named, even if it then failed;
	// what stood in for a credential; and why it failed.
	named iam.Chain
	basis string
	flaw  error
}

// inspected is the basis of a subject that a caller with may_inspect named.
const inspected = "inspected"

var (
	errMalformedChain = errors.New("malformed act, delegation_context or restrictions")
	errMayNotInspect  = problem.New(problem.NotPermitted, "this caller's record lacks may_inspect")
)

// identify works out the subject. Chain facts come from the credential, and
// from the caller only where its record says that it may name them.
func (h *Handler) identify(x *exchange, trust *source.Trust, caller *source.Caller) (who, error) {
	switch {
	case x.inspect && !caller.MayInspect:
		return who{}, errMayNotInspect
	case x.asserted:
		verified := trust.VerifyAssertion(h.Verifier, x.credential, x.now)
		return who{subject: verified.Subject, named: verified.Signed, flaw: verified.Err, basis: "chain_assertion"}, nil
	case x.credential != nil:
		verified := trust.Verify(h.Verifier, x.credential, x.now)
		return who{subject: verified.Subject, named: verified.Signed, flaw: verified.Err}, nil
	case !x.inspect && !caller.AssertsChain:
		return who{}, problem.New(problem.NotPermitted, "send subject.credential: this caller's record lacks asserts_chain")
	case x.sub == "":
		return who{}, problem.New(problem.BadRequest, "subject needs a credential or a sub")
	}
	w := who{basis: "asserted", named: iam.Chain{Sub: x.sub}}
	if x.inspect {
		w.basis = inspected
	}
	if chain, err := iam.ParseChain(x.sub, x.claims); err != nil {
		w.flaw = errMalformedChain
	} else {
		w.subject.Chain, w.named = chain, chain
	}
	return w, nil
}

// disagreements names the advisory members of r that say something other than
// the signed chain does.
func disagreements(r *request, signed iam.Chain) (members []string) {
	if r.credential == nil || signed.Sub == "" {
		return nil
	}
	if r.sub != "" && r.sub != signed.Sub {
		members = append(members, "sub")
	}
	differs := func(member string, sent iam.ChainClaims, expected iam.Chain) {
		expected.Sub = signed.Sub
		if chain, err := iam.ParseChain(signed.Sub, sent); err != nil || !reflect.DeepEqual(chain, expected) {
			members = append(members, member)
		}
	}
	if r.claims.Act != nil {
		differs("act", iam.ChainClaims{Act: r.claims.Act}, iam.Chain{Act: signed.Act})
	}
	if r.claims.Delegation != nil {
		differs("delegation_context", iam.ChainClaims{Delegation: r.claims.Delegation}, iam.Chain{Delegation: signed.Delegation})
	}
	if r.claims.Restrictions != nil {
		differs("restrictions", iam.ChainClaims{Restrictions: r.claims.Restrictions}, iam.Chain{Restrictions: signed.Restrictions})
	}
	return members
}
