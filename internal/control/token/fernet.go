package token

import (
	"context"
	"errors"
	"time"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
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
	// The reply's version then has all that Keystone knew. Without the primary, it has what the standby has.
	at, unknown := s.Cloud.Position(ctx)
	unmirrored := false
	reply, err := s.exchange(ctx, by, options, func(view source.View) (Parent, error) {
		root, err := fernetRoot(token, view.Policy())
		if err != nil {
			return root, err
		}
		switch routing := view.Routing(); {
		case routing == nil:
		case routing.Mirrored: // Keystone gives a token's time in whole seconds
			unmirrored = routing.Mirror != nil && routing.Mirror.AsOf.Time().Before(token.IssuedAt.Add(time.Second))
		case unknown == nil:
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
	if unmirrored && (errors.Is(err, errUnserved) || errors.Is(err, authority.ErrEnded)) {
		err = errUnmirrored
	}
	return reply, err
}

var (
	errUnserved   = Refuse(InvalidGrant, "the token's user is in no domain of Keystone's that Corbel serves")
	errUnmirrored = problem.New(problem.Behind, "the token is younger than the mirror of Keystone, in which its user is not yet enabled")
)

// Keystone writes no revocation event as it deletes an application credential or an OAuth access
// token. Their JWTs last no longer than keystonemiddleware, by default, remembers a token.
const unannouncedLifetime = 5 * time.Minute

// fernetRoot keeps a token's scope, its delegation, its expiry and the ids by which it is revoked.
func fernetRoot(t *cloud.Token, policy *decide.Policy) (Parent, error) {
	chain, origin := iam.Chain{Sub: t.User.ID}, &iam.KeystoneRoot{UserDomainID: t.User.Domain.ID}
	ids := []string{keystone.AuditPrefix + t.AuditIDs[0], keystone.ChainPrefix + t.AuditIDs[len(t.AuditIDs)-1]}
	origin.NotAdminProject = t.IsAdminProject != nil && !*t.IsAdminProject
	for _, group := range t.User.Federation.Groups {
		origin.GroupIDs = append(origin.GroupIDs, group.ID)
	}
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
		origin.TrusteeID, origin.Impersonation = t.Trust.Trustee.ID, t.Trust.Impersonation
		origin.GroupIDs = nil // those would be the trustee's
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
			// Where assignments are imported, only the record of that name stands for the role.
			if id := policy.Namesake(role.ID, role.Name); id != "" && !iam.ReservedRole(&iam.Role{ID: role.ID, Name: role.Name}) {
				chain.Delegation.RoleIDs = append(chain.Delegation.RoleIDs, id)
			}
		}
	}
	expiresAt := iam.InstantOf(t.ExpiresAt)
	if t.OAuth != nil || t.ApplicationCredential != nil {
		expiresAt = min(expiresAt, iam.InstantOf(time.Now().Add(unannouncedLifetime)))
	}
	root := Root(chain, iam.Origin{IssuedAt: iam.InstantOf(t.IssuedAt), Keystone: origin}, expiresAt)
	root.Token.IDs = ids
	return root, nil
}
