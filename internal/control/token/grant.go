package token

import (
	"context"
	"errors"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Parent is the credential that a token is made from.
type Parent struct {
	// Subject is what the credential is decided as. Its Token has an Origin: that
	// of the tokens made from it.
	decide.Subject
	// ExpiresAt is zero if it has no end.
	ExpiresAt iam.Instant
	// Audience is its issuer's, which a request may use for Corbel's own.
	Audience string
	// least is where Keystone's database must stand, to know of it.
	least iam.Positions
}

// Root returns the parent of a token that has no token above it.
func Root(chain iam.Chain, origin iam.Origin, expiresAt iam.Instant) Parent {
	token := &decide.Token{IssuedAt: origin.IssuedAt, SpeaksFor: credential.Everyone, Origin: &origin}
	return Parent{Chain: chain, Token: token, ExpiresAt: expiresAt}
}

// Exchange trades a token for one that is no wider (RFC 8693). A service that
// presents its SVID is named in act.
func (s *Service) Exchange(ctx context.Context, by svid.Peer, subjectToken string, options Options) (Reply, error) {
	return s.exchange(ctx, by, options, func(view source.View) (Parent, error) {
		verified, err := s.Verify(view.Trust(), subjectToken)
		if err != nil {
			return Parent{}, err
		}
		token, facts := *verified.Subject.Token, verified.Facts()
		token.Origin = new(verified.Origin())
		return Parent{Chain: verified.Subject.Chain, Token: &token, ExpiresAt: facts.ExpiresAt, Audience: facts.Audience}, nil
	})
}

// ExchangeRoot is Exchange for a credential that the caller has verified: an API
// key, or a token of the identity provider.
func (s *Service) ExchangeRoot(ctx context.Context, by svid.Peer, root Parent, options Options) (Reply, error) {
	return s.exchange(ctx, by, options, func(source.View) (Parent, error) { return root, nil })
}

func (s *Service) exchange(ctx context.Context, by svid.Peer, options Options, parent func(source.View) (Parent, error)) (Reply, error) {
	onBehalf := func(view source.View) (Parent, error) {
		if by.ID.IsZero() {
			return parent(view)
		}
		if _, err := client(view, by); err != nil {
			return Parent{}, err
		}
		p, err := parent(view)
		p.Act = &iam.Act{Sub: by.ID.String(), Act: p.Act}
		return p, err
	}
	var reply Reply
	err := s.Fetcher.Try(ctx, func() (err error) {
		reply, err = s.issue(ctx, "exchange", by, options, onBehalf)
		return err
	})
	return reply, err
}

// client returns the caller record of a service that asks for a token.
func client(view source.View, by svid.Peer) (*source.Caller, error) {
	switch {
	case by.ID.IsZero():
		return nil, Refuse(InvalidClient, "this grant needs an SVID: send it to a voter's internal listener")
	case by.Role != svid.Service:
		return nil, Refuse(UnauthorizedClient, "only a service's SVID gets tokens here; operators have corbel token")
	}
	caller, unknown := view.Trust().Callers.Match(by)
	if unknown != nil {
		return nil, Refuse(InvalidClient, "%s", unknown.Detail)
	}
	return caller, nil
}

func serviceRoot(by svid.Peer, chain iam.Chain) Parent {
	return Root(chain, iam.Origin{IssuedAt: iam.Now(), Client: by.ID}, iam.InstantOf(by.Leaf.NotAfter))
}

// ClientCredentials gives a service a token of the user that its caller record names.
func (s *Service) ClientCredentials(ctx context.Context, by svid.Peer, options Options) (Reply, error) {
	return s.issue(ctx, iam.GrantClientCredentials, by, options, func(view source.View) (Parent, error) {
		caller, err := client(view, by)
		if err != nil {
			return Parent{}, err
		}
		if caller.UserID == "" {
			return Parent{}, Refuse(UnauthorizedClient, "the caller record of %s has no user_id", by.ID)
		}
		return serviceRoot(by, iam.Chain{Sub: caller.UserID}), nil
	})
}

// Redeem gives the grantee of a service grant a token that acts for the grantor.
func (s *Service) Redeem(ctx context.Context, by svid.Peer, grantID string, options Options) (Reply, error) {
	return s.issue(ctx, "service_grant", by, options, func(view source.View) (Parent, error) {
		if _, err := client(view, by); err != nil {
			return Parent{}, err
		}
		grant := view.ServiceGrant(grantID)
		if grant == nil || grant.Grantee != by.ID.String() {
			return Parent{}, Refuse(InvalidGrant, "%s holds no service grant with that id", by.ID)
		}
		return serviceRoot(by, iam.Chain{
			Sub: grant.UserID, Act: &iam.Act{Sub: grant.Grantee},
			Delegation: &iam.Delegation{ProjectID: grant.ProjectID, RoleIDs: grant.RoleIDs, GrantID: grant.ID},
		}), nil
	})
}

// MintRequest asks for a token of any user.
type MintRequest struct {
	Sub string `json:"sub"`
	Options
}

// Mint gives an operator a token of a user.
func (s *Service) Mint(ctx context.Context, by svid.Peer, r MintRequest) (Reply, error) {
	reply, err := s.issue(ctx, "operator", by, r.Options, func(source.View) (Parent, error) {
		err := s.Permit(by, iam.OpTokenIssue)
		if err == nil {
			err = audit.Record(s.Audit, "token.minted", by.ID.String(), r)
		}
		return Root(iam.Chain{Sub: r.Sub}, iam.Origin{IssuedAt: iam.Now()}, 0), err
	})
	if refusal, ok := errors.AsType[*Error](err); ok {
		err = problem.New(problem.BadRequest, refusal.Description)
	} else if errors.Is(err, authority.ErrEnded) {
		err = problem.Newf(problem.BadRequest, "the user %.80q does not exist, is disabled, or has a revocation that lies ahead", r.Sub)
	}
	return reply, err
}
