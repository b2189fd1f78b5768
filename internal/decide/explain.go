package decide

import (
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// What is here decides nothing. It reads off, or asks the evaluator again, what
// lies behind a Decision.

// Cause is the fact that fails a rule.
type Cause string

// The causes of a denial.
const (
	CredentialFails       Cause = "credential_fails"
	TokenRevoked          Cause = "token_revoked"
	KeyEnded              Cause = "key_ended"
	UserRevoked           Cause = "user_revoked"
	IssuerOutOfReach      Cause = "issuer_out_of_reach"
	UserUnknown           Cause = "user_unknown"
	UserDisabled          Cause = "user_disabled"
	UserDomainDisabled    Cause = "user_domain_disabled"
	TargetUnknown         Cause = "target_unknown"
	TargetDisabled        Cause = "target_disabled"
	OperationUnregistered Cause = "operation_unregistered"
	NothingGranted        Cause = "nothing_granted"
	OtherProject          Cause = "other_project"
	ServiceGrantEnded     Cause = "service_grant_ended"
	RoleNotDelegated      Cause = "role_not_delegated"
	TargetRestricted      Cause = "target_restricted"
	OperationRestricted   Cause = "operation_restricted"
)

// Why returns the cause of a denial at s and, for TargetDisabled, the place that is.
func (e *Evaluator) Why(s Standing, denial Reason) (Cause, iam.Target) {
	switch v, shut := e.visits[s], e.shut(s) != ""; {
	case denial == CredentialInvalid:
		return e.whyInvalid(), iam.Target{}
	case denial == UnknownOperation:
		return OperationUnregistered, iam.Target{}
	case denial == Restricted && shut:
		return TargetRestricted, iam.Target{}
	case denial == Restricted:
		return OperationRestricted, iam.Target{}
	case denial == OutsideDelegation && !shut:
		return RoleNotDelegated, iam.Target{}
	case denial == OutsideDelegation && e.Live():
		return OtherProject, iam.Target{}
	case denial == OutsideDelegation:
		return ServiceGrantEnded, iam.Target{}
	case s == nowhere:
		return TargetUnknown, iam.Target{}
	case !v.enabled:
		for !e.visits[v.parent].enabled {
			v = e.visits[v.parent]
		}
		return TargetDisabled, v.target
	case !shut:
		return NothingGranted, iam.Target{}
	}
	switch user, known := e.graph.User(e.subject.Sub); {
	case !known:
		return UserUnknown, iam.Target{}
	case !user.Enabled:
		return UserDisabled, iam.Target{}
	}
	return UserDomainDisabled, iam.Target{}
}

// whyInvalid mends the token a fact at a time, until it would be admitted.
func (e *Evaluator) whyInvalid() Cause {
	if e.subject.Token == nil {
		return CredentialFails
	}
	token := *e.subject.Token
	trial := Evaluator{graph: e.graph, subject: Subject{e.subject.Chain, &token}, now: e.now}
	if !trial.admitKey() {
		return KeyEnded
	}
	if token.IDs = nil; trial.admit() != CredentialInvalid {
		return TokenRevoked
	}
	if token.IssuedAt = 1<<63 - 1; trial.admit() != CredentialInvalid {
		return UserRevoked
	}
	return IssuerOutOfReach
}

// Miss is why one of the subject's grants does not allow an operation.
type Miss string

// The ways to miss. A grant that misses in several has the first.
const (
	LacksOperation    Miss = "lacks_operation"
	OutOfReach        Miss = "out_of_reach"
	Expired           Miss = "expired"
	MembershipExpired Miss = "membership_expired"
	NotDelegated      Miss = "not_delegated"
)

// Holding is a grant to the user, or to a group of theirs, on a target or above it.
type Holding struct {
	Grant
	// Places runs from the grant's target down to the one that was asked about.
	Places []iam.Target
	// InBounds means that the grant's target is within the caller's range.
	InBounds bool
	Reach    iam.Reach
	// Reaches means that Reach covers the target that was asked about.
	Reaches bool
	// MemberUntil is when the user leaves the group that holds it, or zero.
	MemberUntil iam.Instant
}

// Lineage returns s and each place above it, the system first.
func (e *Evaluator) Lineage(s Standing) (places []iam.Target) {
	for ; s != nowhere; s = e.visits[s].parent {
		places = append(places, e.visits[s].target)
	}
	slices.Reverse(places)
	return places
}

// Holdings returns every Holding at s, whether or not it counts, the nearest first.
func (e *Evaluator) Holdings(s Standing) (holdings []Holding) {
	user, known := e.graph.User(e.subject.Sub)
	if !known {
		return nil
	}
	actors, until := Actors{User: user.Actor}, make(map[Actor]iam.Instant)
	for _, m := range e.graph.Memberships(nil, user.Actor) {
		actors.Add(m.Group)
		until[m.Group] = m.ExpiresAt
	}
	type identity struct {
		actor Actor
		right Right
	}
	places := e.Lineage(s)
	for at, side, depth := s, iam.Self, len(places)-1; at != nowhere; at, side, depth = e.visits[at].parent, iam.Below, depth-1 {
		seen := make(map[identity]int)
		for _, reach := range [...]iam.Reach{iam.Self, iam.Below} {
			for _, g := range e.graph.Grants(nil, e.visits[at].node, reach, &actors) {
				i, both := seen[identity{g.Actor, *g.Right}]
				if !both {
					i, seen[identity{g.Actor, *g.Right}] = len(holdings), len(holdings)
					holdings = append(holdings, Holding{Grant: g, Places: places[depth:], InBounds: e.InBounds(at), MemberUntil: until[g.Actor]})
				}
				holdings[i].Reach |= reach
				holdings[i].Reaches = holdings[i].Reaches || reach == side
			}
		}
	}
	return holdings
}

// Weigh returns why h would not allow an operation by rules 4 and 5, or "" if it would.
func (e *Evaluator) Weigh(h Holding, name string) Miss {
	switch {
	case !e.policy.Permits(*h.Right, name):
		return LacksOperation
	case !h.Reaches:
		return OutOfReach
	case h.ExpiresAt.Lapsed(e.now):
		return Expired
	case h.MemberUntil.Lapsed(e.now):
		return MembershipExpired
	case e.subject.Delegation == nil:
		return ""
	case h.Places[len(h.Places)-1] != iam.Target{Kind: iam.ProjectTarget, ID: e.subject.Delegation.ProjectID}:
		return NotDelegated
	}
	alone := Evaluator{held: []held{{}, {right: h.Right}}, delegated: e.delegated}
	if e.barred != "" { // Begin did not get that far
		alone.delegated = e.delegatedRoles(e.subject.Delegation)
	}
	if alone.allowingDelegate(1, e.policy.byName[name]) == none {
		return NotDelegated
	}
	return ""
}

// Derive returns the permission by which a right permits an operation, and the
// roles that lead to it, each implying the next. It prefers a delegated one.
func (e *Evaluator) Derive(right Right, name string) (roles []*Role, permission iam.Pattern) {
	if right.Role == nil {
		return nil, right.Permission
	}
	op, implied, last := e.policy.byName[name], right.Role.closure().roles, right.Role
	for _, role := range implied {
		if op == nil {
			break
		}
		own := role.own()
		i := slices.IndexFunc(own, op.permittedBy)
		if i >= 0 && (permission == iam.Pattern{} || e.delegated[role] && !e.delegated[last]) {
			last, permission = role, own[i]
		}
	}
	// A closure is in breadth-first order, so the first role to imply another is on a shortest way to it.
	through := make(map[*Role]*Role)
	for _, role := range slices.Backward(implied[:slices.Index(implied, last)]) {
		for _, next := range role.implies {
			through[next] = role
		}
	}
	for roles = []*Role{last}; last != right.Role; roles = append(roles, last) {
		last = through[last]
	}
	slices.Reverse(roles)
	return roles, permission
}

// Permits reports whether a right permits an operation, wherever it is held.
func (p *Policy) Permits(right Right, name string) bool {
	op := p.byName[name]
	return op != nil && right.permits(op)
}

// Operation looks an operation up by its name or an alias.
func (p *Policy) Operation(name string) (iam.Operation, bool) {
	if op := p.byName[name]; op != nil {
		return iam.Operation{Name: op.name, Aliases: op.aliases, Privileged: op.privileged}, true
	}
	return iam.Operation{}, false
}

// Actors returns the user and the groups that the user is in now, if the subject is Live.
func (e *Evaluator) Actors() []Actor { return append([]Actor{e.actors.User}, e.actors.Groups...) }

// Named returns the targets that the caller's range, the restrictions and the
// delegation name. Only there, and where a grant is, can answers begin to be allowed.
func (e *Evaluator) Named() []iam.Target {
	named := slices.Collect(maps.Keys(e.bounds))
	for _, set := range e.limits.targets {
		named = slices.AppendSeq(named, maps.Keys(set))
	}
	if d := e.subject.Delegation; d != nil {
		named = append(named, iam.Target{Kind: iam.ProjectTarget, ID: d.ProjectID})
	}
	return named
}

// AllowsBelow reports whether an operation is allowed on every enabled target below s.
func (e *Evaluator) AllowsBelow(s Standing, name string) bool {
	return e.subject.Delegation == nil && e.shut(s) == "" && e.MayAsk(name) && e.allowing(e.heldBelow(s), e.policy.byName[name]) != none
}
