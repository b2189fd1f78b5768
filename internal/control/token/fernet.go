package token

import (
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/svid"
)

// ExchangeFernet is Exchange for a token of Keystone's, which Keystone validates.
func (s *Service) ExchangeFernet(ctx context.Context, by svid.Peer, fernet string, options Options) (Reply, error) {
	token, err := s.Cloud.Validate(ctx, fernet)
	if err != nil {
		return Reply{}, err
	}
	root, err := fernetRoot(token)
	if err != nil {
		return Reply{}, err
	}
	// The reply's version then has all that Keystone knew. Without the primary, it has what the standby has.
	at, unknown := s.Cloud.Position(ctx)
	return s.exchange(ctx, by, options, func(view source.View) (Parent, error) {
		if routing := view.Routing(); unknown == nil && routing != nil && !routing.Mirrored {
			root.least = iam.Positions{at.Public()}
		}
		if token.Trust == nil {
			return root, nil
		}
		// Keystone does not say in which domain a trustor is.
		g, err := s.Stores.Of(ctx, view, join.Request{Subject: root.Subject, Least: root.least, Now: time.Now()})
		if err != nil {
			return root, err
		}
		if user, known := g.User(root.Sub); known {
			root.Token.Origin.Keystone.UserDomainID = g.Place(user.Domain).Target.ID
		}
		return root, nil
	})
}

// fernetRoot keeps a token's scope, its delegation, its expiry and the ids by which it is revoked.
func fernetRoot(t *cloud.Token) (Parent, error) {
	chain, origin := iam.Chain{Sub: t.User.ID}, &iam.KeystoneRoot{UserDomainID: t.User.Domain.ID}
	ids := []string{keystone.AuditPrefix + t.AuditIDs[0], keystone.ChainPrefix + t.AuditIDs[len(t.AuditIDs)-1]}
	scope := iam.System
	switch {
	case t.Project != nil && !t.IsDomain:
		scope, origin.ProjectID = iam.Target{Kind: iam.ProjectTarget, ID: t.Project.ID}, t.Project.ID
	case t.Domain != nil:
		scope = iam.Target{Kind: iam.DomainTarget, ID: t.Domain.ID}
	case t.System == nil || !t.System.All:
		return Parent{}, Refuse(InvalidGrant, "the token must be scoped to a project, a domain or the system")
	}
	chain.Restrictions = &iam.Restrictions{Targets: iam.TargetSet{scope: true}}
	if t.Trust != nil { // the roles are the trustor's, whether or not it is impersonated
		chain.Sub, chain.Act = t.Trust.Trustor.ID, &iam.Act{Sub: t.Trust.Trustee.ID}
		ids = append(ids, keystone.TrustPrefix+t.Trust.ID)
	}
	if t.OAuth != nil {
		ids = append(ids, keystone.AccessTokenPrefix+t.OAuth.AccessTokenID, keystone.ConsumerPrefix+t.OAuth.ConsumerID)
	}
	if t.Trust != nil || t.OAuth != nil || t.ApplicationCredential != nil {
		if origin.ProjectID == "" {
			return Parent{}, Refuse(InvalidGrant, "a delegated token must be scoped to a project")
		}
		chain.Delegation = &iam.Delegation{ProjectID: origin.ProjectID}
		for _, role := range t.Roles {
			chain.Delegation.RoleIDs = append(chain.Delegation.RoleIDs, role.ID)
		}
	}
	root := Root(chain, iam.Origin{IssuedAt: iam.InstantOf(t.IssuedAt), Keystone: origin}, iam.InstantOf(t.ExpiresAt))
	root.Token.IDs = ids
	return root, nil
}
