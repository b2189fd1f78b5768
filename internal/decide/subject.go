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
	// Origin is nil unless Corbel issued it.
	Origin *iam.Origin
}

// admit applies the rules that concern the subject alone: what rule 1 needs
// from the graph, and the user's half of rule 2.
func (e *Evaluator) admit() Reason {
	token := e.subject.Token
	if e.subject.Sub == "" || token != nil && (slices.ContainsFunc(token.IDs, e.graph.Revoked) || !e.admitKey()) {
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
		spokenFor := domain.Target.ID != iam.OwnDomain && token.SpeaksFor[iam.System] || token.SpeaksFor[domain.Target]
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
	e.actors.Reset(user.Actor)
	e.memberships = e.graph.Memberships(e.memberships[:0], user.Actor)
	for _, m := range e.memberships {
		if !m.ExpiresAt.Lapsed(e.now) {
			e.actors.Add(m.Group)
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
	if t := e.subject.Token; t != nil && t.Origin != nil && !t.Origin.Client.IsZero() && t.Origin.Client.String() != grant.Grantee {
		return nil
	}
	granted := e.policy.implied(grant.RoleIDs)
	maps.DeleteFunc(roles, func(r *Role, _ bool) bool { return !granted[r] })
	return roles
}

// Live reports whether the subject could be allowed anything at all: its
// credential stands, its user is enabled, and any service grant is in force.
func (e *Evaluator) Live() bool {
	return e.barred == "" && (e.subject.Delegation == nil || e.delegated != nil)
}

// Confined reports whether the subject's token is in a service's hands, or has
// been narrowed at an exchange.
func (s *Subject) Confined() bool {
	return s.Act != nil || s.Delegation != nil || s.Restrictions != nil || s.Token != nil && s.Token.Services != nil
}

// Narrowed reports whether the subject has less than all of its user's authority.
func (s *Subject) Narrowed() bool { return s.Confined() || s.KeyID() != "" }
