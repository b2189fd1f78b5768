package tenant

import (
	"cmp"
	"context"
	"slices"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/tenant/signin"
)

// Issuers of the people whom no provider signs in.
const (
	devIssuer = "urn:corbel:dev"
	// LocalIssuer is that of the people whom the operator names.
	LocalIssuer = "urn:corbel:local"
)

// person returns the principal of a token of the provider's that has verified.
// The first time that it sees the token, it records the sign-in.
func (s *Service) person(ctx context.Context, bearer string, verified credential.Result) (*Principal, error) {
	chain, facts := verified.Subject.Chain, verified.Subject.Token
	chain.Sub = iam.PersonID(s.Provider.Issuer, chain.Sub)
	root := token.Root(chain, iam.Origin{IssuedAt: facts.IssuedAt}, verified.Facts().ExpiresAt)
	root.Token.IDs, root.Token.Services, root.Audience = slices.Clip(facts.IDs), facts.Services, s.Provider.Audience
	by := &Principal{Subject: chain.Sub, Via: ViaOIDC, credential: root}

	id := facts.IDs[len(facts.IDs)-1]
	profile, recorded := s.signedIn.Get(id)
	if !recorded {
		profile = s.Provider.Profile(bearer)
	}
	by.Email, by.claimed = profile.Email, profile.Workspace
	if recorded {
		return by, nil
	}
	if err := s.commit(ctx, by, func(t *txn) error { return s.bootstrap(t, profile) }); err != nil {
		return nil, err
	}
	if s.saveEmailEverywhere(ctx, by) {
		s.signedIn.Add(id, profile)
	}
	return by, nil
}

// enrol gives a person a user, unless they have one, and refuses a credential that has been ended.
func (t *txn) enrol() error {
	user, err := schema.Get(t, &iam.User{ID: t.by.Subject})
	if err != nil {
		return err
	}
	if user != nil {
		if user.DomainID != iam.OwnDomain || !t.e.Live() {
			return authority.ErrEnded
		}
		return nil
	}
	// The evaluator tests revocations only for a user who exists.
	facts := t.by.credential.Token
	ended, err := schema.Get(t, &iam.Revocation{UserID: t.by.Subject})
	if err != nil || ended != nil && facts.IssuedAt <= ended.IssuedBefore || slices.ContainsFunc(facts.IDs, t.graph.Revoked) {
		return cmp.Or(err, error(authority.ErrEnded))
	}
	t.put(&iam.User{ID: t.by.Subject, DomainID: iam.OwnDomain})
	return nil
}

// bootstrap enrols a person, and puts them in the workspace that their token
// names, if that is new, or is open and has never had them.
func (s *Service) bootstrap(t *txn, profile signin.Profile) error {
	if err := t.enrol(); err != nil || profile.Workspace == "" || t.by.credential.Confined() {
		return err
	}
	seat := schema.Seat{Workspace: profile.Workspace, User: t.by.Subject}
	if t.has(seat.Tenure()) || seat.Role(t.value) != "" {
		return nil
	}
	existing, err := t.workspace(seat.Workspace)
	switch {
	case err != nil || t.roomFor(seat.User, s.MaxWorkspaces) != nil:
	case t.unused(seat.Workspace):
		t.found(seat, seat.Workspace, cmp.Or(profile.Role, iam.Admin)).Open = true
	case existing != nil && existing.Workspace.Open && !bool(existing.Disabled):
		t.put(seat.Grant(cmp.Or(profile.Role, iam.Member).AtMost(iam.Member)))
	}
	return err
}

// local returns the principal of a person whom no provider signs in.
func local(issuer, name string, via Via, since iam.Instant) *Principal {
	id := iam.PersonID(issuer, name)
	return &Principal{Subject: id, Via: via, credential: token.Root(iam.Chain{Sub: id}, iam.Origin{IssuedAt: since}, 0)}
}

// developer returns the one person that requests with no credential act as, as an admin of a workspace.
func (s *Service) developer(ctx context.Context, workspace string) (*Principal, error) {
	if err := iam.CheckWorkspaceID(workspace); err != nil {
		return nil, problem.New(problem.BadRequest, err.Error())
	}
	by := local(devIssuer, "developer", ViaDev, iam.Now())
	by.claimed = workspace
	seat := schema.Seat{Workspace: workspace, User: by.Subject}
	return by, s.commit(ctx, by, func(t *txn) error {
		existing, err := t.workspace(workspace)
		switch err = cmp.Or(err, t.enrol()); {
		case err != nil:
		case t.unused(workspace):
			t.found(seat, workspace, iam.Admin)
		case existing == nil:
			err = errTaken(workspace)
		case seat.Role(t.value) != iam.Admin:
			t.seat(seat, iam.Admin)
		}
		return err
	})
}
