package apply

import (
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// checkIssuers keeps Corbel's own iss from being given to a record.
func (p *planner) checkIssuers() {
	for _, c := range p.ofKind(iam.KindIssuer) {
		own, err := schema.ReadJSON[iam.OwnIssuer](p.stored, schema.OwnIssuer)
		if p.fail(err); own != nil && c.after != "" && c.key == schema.Key(&iam.Issuer{Iss: own.Iss}) {
			p.faults.add(c.at, fmt.Errorf("%s is Corbel itself, which needs no record", schema.Describe(c.key)))
		}
	}
}

// checkPosture keeps asserts_chain and service grants apart: a caller that names
// chains could leave a delegation out, and so act with all of the user's authority.
func (p *planner) checkPosture() {
	asserts := func(key, value string) bool {
		caller := p.decode[*iam.Caller](key, value)
		return caller != nil && caller.AssertsChain && !bool(caller.Disabled)
	}
	exists := func(_, value string) bool { return value != "" }
	const why = "a caller that asserts chains could drop a delegation"
	if c := p.firstNew(iam.KindCaller, asserts); c != nil {
		if grant := p.first(iam.KindServiceGrant, exists); grant != "" {
			p.faults.add(c.at, fmt.Errorf("%s: asserts_chain cannot stand beside %s: %s", schema.Describe(c.key), schema.Describe(grant), why))
		}
	} else if c := p.firstNew(iam.KindServiceGrant, exists); c != nil {
		if caller := p.first(iam.KindCaller, asserts); caller != "" {
			p.faults.add(c.at, fmt.Errorf("%s cannot stand beside asserts_chain on %s: %s", schema.Describe(c.key), schema.Describe(caller), why))
		}
	}
}

// firstNew returns a change that makes a record match, or nil.
func (p *planner) firstNew(kind iam.Kind, match func(key, value string) bool) *change {
	changes := p.ofKind(kind)
	if i := slices.IndexFunc(changes, func(c change) bool { return match(c.key, c.after) && !match(c.key, c.before) }); i >= 0 {
		return &changes[i]
	}
	return nil
}

// first returns the key of a record that would match after the batch, or "".
func (p *planner) first(kind iam.Kind, match func(key, value string) bool) string {
	for _, c := range p.ofKind(kind) {
		if match(c.key, c.after) {
			return c.key
		}
	}
	for key, value := range p.stored.Scan(schema.OfKind(kind)) {
		if p.find(key) == nil && match(key, value) {
			return key
		}
	}
	return ""
}
