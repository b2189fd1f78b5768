package tenant

import (
	"context"
	"net/netip"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Sitting is a person's sign-in, which a session holds in place of their token.
// Revoking that token, or the person, ends it.
type Sitting struct {
	Subject   string      `json:"subject"`
	Email     string      `json:"email,omitzero"`
	Workspace string      `json:"workspace,omitzero"`
	Since     iam.Instant `json:"since,omitzero"`
	TokenIDs  []string    `json:"token_ids,omitempty"`
}

// SignIn records the sign-in of whoever holds a token of the identity provider.
// email is for a token that has none.
func (s *Service) SignIn(ctx context.Context, bearer, email string, from netip.Addr) (Sitting, error) {
	by, err := s.Authenticate(ctx, Credentials{Bearer: bearer, Address: from})
	if err != nil {
		return Sitting{}, err
	}
	if by.Via != ViaOIDC || by.credential.Confined() {
		return Sitting{}, problem.New(problem.Unauthenticated, "the token is not one of the identity provider's with all of a person's authority")
	}
	if by.Email == "" {
		by.Email = email
		s.saveEmailEverywhere(ctx, by)
	}
	return Sitting{by.Subject, by.Email, by.claimed, by.credential.Token.IssuedAt, by.credential.Token.IDs}, nil
}

// SignInLocal signs in a person whom the operator names, and no provider.
func (s *Service) SignInLocal(ctx context.Context, name string) (Sitting, error) {
	by := local(LocalIssuer, name, ViaToken, iam.Now())
	by.Email = name
	if err := s.commit(ctx, by, (*txn).enrol); err != nil {
		return Sitting{}, err
	}
	s.saveEmailEverywhere(ctx, by)
	return Sitting{Subject: by.Subject, Email: name, Since: by.credential.Token.IssuedAt}, nil
}

// Resume is Authenticate for a sitting.
func (s *Service) Resume(ctx context.Context, sitting Sitting, selected string, from netip.Addr) (*Principal, error) {
	if err := s.Records.Barrier(ctx); err != nil {
		return nil, err
	}
	root := token.Root(iam.Chain{Sub: sitting.Subject}, iam.Origin{IssuedAt: sitting.Since}, 0)
	root.Token.IDs = sitting.TokenIDs
	by := &Principal{Subject: sitting.Subject, Via: ViaToken, Email: sitting.Email, credential: root, claimed: sitting.Workspace, address: from}
	return by, s.settle(ctx, by, selected)
}

// MayOnSystem reports whether by may do one of the operator's operations.
func (s *Service) MayOnSystem(by *Principal, op iam.Pattern) (may bool) {
	err := s.evaluate(by, func(e *decide.Evaluator) error {
		may = e.Decide(e.Locate(iam.System)[0], op.String()).Allowed()
		return nil
	})
	return may && err == nil
}
