package decide

import (
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Subject is who a request asks about. The zero Subject stands for a
// credential that did not verify, and is denied everything.
type Subject struct {
	iam.Chain
	// Token is the verified credential; it is nil where a caller is trusted to
	// name the chain itself.
	Token *Token
}

// Token is what the rest of rule 1 needs of a credential whose signature,
// audience and lifetime have been checked.
type Token struct {
	// IDs is its jti and those of all that it was made from.
	IDs []string
	// IssuedAt is zero if it has no iat.
	IssuedAt iam.Instant
	// SpeaksFor is its issuer's reach.
	SpeaksFor iam.TargetSet
	// Services, unless nil, is the only services that its audience covers.
	Services []string
}

// admit applies the rules that concern the subject alone: what rule 1 needs
// from the graph, and the user's half of rule 2.
func (e *Evaluator) admit() Reason {
	token := e.subject.Token
	if e.subject.Sub == "" || token != nil && slices.ContainsFunc(token.IDs, e.graph.Revoked) {
		return CredentialInvalid
	}
	user, known := e.graph.User(e.subject.Sub)
	if !known {
		// An issuer of some domains learns nothing of who exists in others.
		if token != nil && !token.SpeaksFor[iam.System] {
			return CredentialInvalid
		}
		return NoGrant
	}
	domain := e.graph.Place(user.Domain)
	if token != nil {
		spokenFor := domain.Target.ID != iam.OwnDomain && (token.SpeaksFor[iam.System] || token.SpeaksFor[domain.Target])
		// A token of the very moment of the revocation is revoked: iat counts
		// whole seconds, so it may well have come first.
		revoked := user.RevokedUntil != 0 && token.IssuedAt <= user.RevokedUntil
		if !spokenFor || revoked {
			return CredentialInvalid
		}
	}
	if !user.Enabled || !domain.Enabled {
		return NoGrant
	}
	e.actors.reset(user.Actor)
	e.memberships = e.graph.Memberships(e.memberships[:0], user.Actor)
	for _, m := range e.memberships {
		if !m.ExpiresAt.Lapsed(e.now) {
			e.actors.add(m.Group)
		}
	}
	return ""
}

// delegatedRoles returns the roles that rule 5 lets count.
func (e *Evaluator) delegatedRoles(d *iam.Delegation) map[*Role]bool {
	roles := e.policy.implied(d.RoleIDs)
	if d.GrantID == "" {
		return roles
	}
	grant := e.graph.ServiceGrant(d.GrantID)
	if grant == nil || grant.UserID != e.subject.Sub || grant.ProjectID != d.ProjectID {
		return nil
	}
	granted := e.policy.implied(grant.RoleIDs)
	maps.DeleteFunc(roles, func(r *Role, _ bool) bool { return !granted[r] })
	return roles
}

// restrictsOperations reports whether rule 6 narrows the subject's operations.
func (s *Subject) restrictsOperations() bool {
	return s.Restrictions != nil && s.Restrictions.Operations != nil || s.Token != nil && s.Token.Services != nil
}

// mayAsk is rule 6 for an operation.
func (s *Subject) mayAsk(op *operation) bool {
	if s.Token != nil && s.Token.Services != nil && !slices.Contains(s.Token.Services, op.name.Service) {
		return false
	}
	if s.Restrictions == nil || s.Restrictions.Operations == nil {
		return true
	}
	return slices.ContainsFunc(s.Restrictions.Operations, op.matches)
}
