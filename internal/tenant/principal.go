package tenant

import (
	"net/netip"
	"slices"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Via is the kind of credential that a principal presented.
type Via string

// The kinds of credential.
const (
	ViaOIDC  Via = "oidc"
	ViaKey   Via = "api-key"
	ViaToken Via = "token"
	ViaDev   Via = "dev"
	// ViaOperator is the internal token, or an operator's SVID.
	ViaOperator Via = "operator"
)

// Principal is who makes one request, and in which workspace.
type Principal struct {
	Subject string
	Via     Via
	Email   string
	// Workspace is the active one; nil if the principal has none.
	Workspace *iam.Domain
	// Role is the member's role there, or less if the credential is narrower.
	Role iam.WorkspaceRole
	// Stale means that the request selected a workspace that is not one of the principal's.
	Stale bool
	// Version is that of the request's last write.
	Version iam.Version

	credential token.Parent
	// member is the role itself.
	member iam.WorkspaceRole
	// keys is the API key that the credential is or was made from, and then each key above it.
	keys []*iam.APIKey
	// claimed is the workspace that the credential names.
	claimed string
	// guessed means that the active workspace is one of several that could have been meant.
	guessed bool
	// needs is the operation that has been authorized.
	needs iam.Pattern
	// peer is the SVID of an operator who has one.
	peer    svid.Peer
	address netip.Addr
}

// WorkspaceID returns the id of the active workspace, or "".
func (p *Principal) WorkspaceID() string {
	if p.Workspace == nil {
		return ""
	}
	return p.Workspace.ID
}

// KeyID returns the id of the API key that the principal uses, or "".
func (p *Principal) KeyID() string { return p.credential.KeyID() }

// scoped reports whether the credential is a key with scopes, or was made from one.
func (p *Principal) scoped() bool {
	return slices.ContainsFunc(p.keys, func(key *iam.APIKey) bool { return len(key.Scopes) > 0 })
}

// ceiling returns the greatest role all of whose operations the credential leaves to its user.
func (p *Principal) ceiling() iam.WorkspaceRole {
	if c := p.credential; c.Delegation != nil || c.Token.Services != nil || c.Restrictions != nil && c.Restrictions.Operations != nil {
		return ""
	}
	ceiling := iam.Admin
	for _, key := range p.keys {
		var named iam.WorkspaceRole
		for _, scope := range key.Scopes {
			named = named.Or(scope.Role)
		}
		if len(key.Scopes) > 0 {
			ceiling = ceiling.AtMost(named)
		}
	}
	return ceiling
}

// unconfined refuses a token that may make nothing which outlives it.
func (p *Principal) unconfined(what string) error {
	if p.credential.Confined() {
		return problem.Newf(problem.NotPermitted, "a delegated or restricted token cannot %s: use the credential that it was made from", what)
	}
	return nil
}

// whole refuses any credential that has been narrowed.
func (p *Principal) whole(what string) error {
	if p.scoped() {
		return problem.Newf(problem.NotPermitted, "a key with scopes cannot %s", what)
	}
	return p.unconfined(what)
}

// inPerson refuses all but a person who has signed in.
func (p *Principal) inPerson(what string) error {
	if !iam.IsPerson(p.Subject) || p.KeyID() != "" {
		return problem.Newf(problem.NotPermitted, "only a person who has signed in can %s, and no API key", what)
	}
	return p.unconfined(what)
}

// mayGive refuses a role that is wider than the credential.
func (p *Principal) mayGive(role iam.WorkspaceRole) error {
	if !p.ceiling().Covers(role) {
		return problem.Newf(problem.NotPermitted, "this credential is narrower than the role %s, and so cannot give it", role)
	}
	return p.unconfined("give a role")
}

// Authorize returns an error unless by may do an operation in the active
// workspace. Whatever by then writes has that among its conditions.
func (s *Service) Authorize(by *Principal, needs iam.Pattern, writes bool) error {
	switch {
	case by.Workspace == nil:
		return problem.New(problem.NoWorkspace, "you are in no workspace yet: create one, or accept an invite")
	case writes && by.Stale:
		return problem.Newf(problem.StaleWorkspace, "the selected workspace is not one of yours, so nothing was changed: select another, such as %q", by.Workspace.ID)
	}
	by.needs = needs
	return s.evaluate(by, func(e *decide.Evaluator) error { return by.permit(e, needs) })
}

// May reports whether by could do an operation in the active workspace.
func (s *Service) May(by *Principal, op iam.Pattern) bool {
	return by.Workspace != nil && s.evaluate(by, func(e *decide.Evaluator) error { return by.permit(e, op) }) == nil
}

// evaluate calls use with an evaluator that is bound to by, on the present graph.
func (s *Service) evaluate(by *Principal, use func(*decide.Evaluator) error) error {
	return source.Read(s.Source, func(view source.View) error { return authority.Evaluate(view, by.credential.Subject, use) })
}

func domain(id string) iam.Target { return iam.Target{Kind: iam.DomainTarget, ID: id} }

// permit asks e, which is bound to p, about an operation in the active workspace.
func (p *Principal) permit(e *decide.Evaluator, op iam.Pattern) error {
	switch decision := e.Decide(e.Locate(domain(p.Workspace.ID))[0], op.String()); {
	case decision.Allowed():
		return nil
	case !e.Live():
		return authority.ErrEnded
	case bool(p.Workspace.Disabled):
		return problem.Newf(problem.NotPermitted, "the operator has disabled the workspace %q", p.Workspace.ID)
	case decision.Reason != decide.NoGrant:
		return problem.Newf(problem.NotPermitted, "the scopes or restrictions of this credential do not cover %s", op)
	}
	return problem.Newf(problem.NotPermitted, "this needs the role %s in the workspace %q, for %s", RoleFor(op), p.Workspace.ID, op)
}

// RoleFor returns the least role that has a built-in operation.
func RoleFor(op iam.Pattern) iam.WorkspaceRole {
	for _, role := range iam.WorkspaceRoles {
		if slices.Contains(role.Operations(), op) {
			return role
		}
	}
	return ""
}
