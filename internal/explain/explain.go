// Package explain says why a decision came out as it did, who may do something
// somewhere, and where a subject may. It only finds candidates and words: every
// answer is the evaluator's.
package explain

import (
	"cmp"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// MaxGrants is the most grants that one Explanation lists.
const MaxGrants = 16

// Explanation is what lies behind one decision.
type Explanation struct {
	// Summary is for people.
	Summary string `json:"summary"`
	// Operation is the registered name, if the question used an alias.
	Operation string `json:"operation,omitzero"`
	// Rule and Cause say what failed; both are zero for an allow.
	Rule  int          `json:"rule,omitzero"`
	Cause decide.Cause `json:"cause,omitzero"`
	// Grants is, for an allow, each grant that would be enough alone. For a denial
	// it is the user's grants on the target and above, the nearest miss first.
	Grants []Path `json:"grants"`
	// MoreGrants counts those past MaxGrants.
	MoreGrants int `json:"more_grants,omitzero"`
}

// Path is the way from a user, through one grant, to an operation on a target.
type Path struct {
	Actor       iam.Actor   `json:"actor"`
	ActorName   string      `json:"actor_name,omitzero"`
	MemberUntil iam.Instant `json:"membership_expires_at,omitzero"`
	// Targets runs from the grant's target down to the one that was asked about.
	Targets   []iam.Target `json:"targets"`
	Reach     iam.Reach    `json:"reach"`
	ExpiresAt iam.Instant  `json:"expires_at,omitzero"`
	// Roles runs from the granted role, through those it implies, to the one with Permission.
	Roles      []Role      `json:"roles,omitempty"`
	Permission iam.Pattern `json:"permission,omitzero"`
	Miss       decide.Miss `json:"miss,omitzero"`
}

// Role names a role.
type Role struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Graph is a graph whose actors can be named.
type Graph interface {
	decide.Graph
	Actor(decide.Actor) iam.Actor
	NameOf(iam.Actor) string
}

// Explainer explains the decisions of one request.
type Explainer struct {
	// Evaluator has begun on Walk, with Subject and Range.
	Evaluator *decide.Evaluator
	Walk      Graph
	Subject   decide.Subject
	Range     iam.TargetSet
	// Flaw is why the credential did not verify.
	Flaw error

	// The holdings at the last standing, which all its operations share.
	at       *decide.Standing
	holdings []decide.Holding
}

// nearness orders the grants of a denial.
var nearness = []decide.Miss{"", decide.NotDelegated, decide.MembershipExpired, decide.Expired, decide.OutOfReach, decide.LacksOperation}

// Explain explains the decision on an operation at a standing.
func (x *Explainer) Explain(at decide.Standing, operation string) Explanation {
	e := x.Evaluator
	if x.at == nil || *x.at != at {
		// A grant that stays outside the caller's range is none of the caller's business.
		x.at, x.holdings = &at, slices.DeleteFunc(e.Holdings(at), func(h decide.Holding) bool { return !h.Reaches && !h.InBounds })
	}
	ex, d := Explanation{Grants: []Path{}}, e.Decide(at, operation)
	op, registered := x.Walk.Policy().Operation(operation)
	if registered && op.Name.String() != operation {
		ex.Operation = op.Name.String()
	}
	if registered && d.Reason != decide.CredentialInvalid {
		ex.Grants, ex.MoreGrants = x.paths(operation, d.Allowed())
	}
	if d.Allowed() {
		ex.Summary = ex.Grants[0].String()
		return ex
	}
	cause, place := e.Why(at, d.Reason)
	if x.hides(cause) {
		cause = decide.NothingGranted
	}
	ex.Rule, ex.Cause, ex.Summary = causes[cause].rule, cause, causes[cause].text
	switch {
	case cause == decide.TargetDisabled:
		ex.Summary = place.String() + " is disabled"
	case cause == decide.CredentialFails && x.Flaw != nil:
		ex.Summary += ": " + x.Flaw.Error()
	case cause == decide.NothingGranted && op.Name.Service == iam.OwnService:
		ex.Summary += "; only a permission that names the service " + iam.OwnService + " can"
	case cause == decide.NothingGranted && op.Privileged:
		ex.Summary += "; it is privileged, so only its exact name or *:*:* can"
	}
	return ex
}

// hides reports that a cause would tell the caller about a user who has nothing
// to do with its range. Such a user has no grant here either, which is as true a cause.
func (x *Explainer) hides(cause decide.Cause) bool {
	aboutUser := cause == decide.UserUnknown || cause == decide.UserDisabled || cause == decide.UserDomainDisabled
	if !aboutUser || x.Range[iam.System] || len(x.holdings) > 0 {
		return false
	}
	user, known := x.Walk.User(x.Subject.Sub)
	return !known || !x.Range[x.Walk.Place(user.Domain).Target]
}

func (x *Explainer) paths(operation string, allowed bool) (paths []Path, more int) {
	type weighed struct {
		*decide.Holding
		miss decide.Miss
	}
	var listed []weighed
	for i := range x.holdings {
		if miss := x.Evaluator.Weigh(x.holdings[i], operation); !allowed || miss == "" {
			listed = append(listed, weighed{&x.holdings[i], miss})
		}
	}
	// The outermost comes first, as in a reply's via.
	slices.SortStableFunc(listed, func(a, b weighed) int {
		return cmp.Or(slices.Index(nearness, a.miss)-slices.Index(nearness, b.miss), len(b.Places)-len(a.Places))
	})
	paths = []Path{}
	for _, h := range listed[:min(len(listed), MaxGrants)] {
		p := Path{Actor: x.Walk.Actor(h.Actor), MemberUntil: h.MemberUntil, Targets: h.Places, Reach: h.Reach, ExpiresAt: h.ExpiresAt, Miss: h.miss}
		p.ActorName = x.Walk.NameOf(p.Actor)
		roles, permission := x.Evaluator.Derive(*h.Right, operation)
		for _, role := range roles {
			p.Roles = append(p.Roles, Role{role.ID, role.Name})
		}
		p.Permission = permission
		paths = append(paths, p)
	}
	return paths, len(listed) - len(paths)
}
