package token

import (
	"cmp"
	"context"
	"iter"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// MaxServiceGrants bounds the service grants that a user makes.
const MaxServiceGrants = 1000

// ServiceGrantRequest is a service grant, less what the server fills in.
type ServiceGrantRequest struct {
	Grantee   string   `json:"grantee"`
	ProjectID string   `json:"project_id"`
	RoleIDs   []string `json:"role_ids"`
}

// asGrantor calls use for the holder of a token that has all of its user's authority.
func (s *Service) asGrantor(ctx context.Context, r store.Reader, token string, use func(authority.Bearer) error, targets ...iam.Target) error {
	g, err := s.Source.Read(r)
	if err != nil {
		return err
	}
	_, err = s.WithAnyBearer(ctx, g, token, func(b authority.Bearer) error {
		if b.Subject.Narrowed() {
			return problem.New(problem.NotPermitted, "a delegated or restricted token cannot manage service grants")
		}
		return use(b)
	}, targets...)
	return cmp.Or(g.Err(), err)
}

func grantsOf(r store.Reader, user string, span store.Range) iter.Seq2[*iam.ServiceGrant, error] {
	return schema.Referring[*iam.ServiceGrant](r, schema.Key(&iam.User{ID: user}), span)
}

// CreateServiceGrant lets a service act for the token's user, with roles that the user holds.
func (s *Service) CreateServiceGrant(ctx context.Context, token string, request ServiceGrantRequest) (*iam.ServiceGrant, iam.Version, error) {
	grant := &iam.ServiceGrant{ID: secrets.NewID(), Grantee: request.Grantee, ProjectID: request.ProjectID, RoleIDs: request.RoleIDs}
	written, err := s.Records.Write(ctx, "", false, func(r store.Reader) (string, *apply.Batch, error) {
		err := s.asGrantor(ctx, r, token, func(b authority.Bearer) error {
			grant.UserID = b.Subject.Sub
			return admitGrant(r, b.Evaluator, grant)
		}, iam.Target{Kind: iam.ProjectTarget, ID: grant.ProjectID})
		if err != nil {
			return "", nil, err
		}
		write, err := s.Cloud.Route(ctx, r, apply.BatchOf(iam.Change{Record: grant}))
		return grant.UserID, write.Batch, err
	})
	return grant, written.Version, err
}

func admitGrant(r store.Reader, e *decide.Evaluator, grant *iam.ServiceGrant) error {
	if err := (iam.Change{Record: grant}).Normalize(); err != nil {
		return problem.New(problem.BadRequest, err.Error())
	}
	if len(grant.RoleIDs) == 0 {
		return problem.New(problem.BadRequest, "role_ids names no role")
	}
	at := e.Locate(iam.Target{Kind: iam.ProjectTarget, ID: grant.ProjectID})[0]
	for _, role := range grant.RoleIDs {
		if !e.Holds(at, role) {
			return problem.Newf(problem.NotPermitted, "you do not hold the role %q on the project %q", role, grant.ProjectID)
		}
	}
	count := 0
	for range schema.Referrers(r, schema.Key(&iam.User{ID: grant.UserID}), schema.OfKind(iam.KindServiceGrant)) {
		if count++; count >= MaxServiceGrants {
			return problem.Newf(problem.Conflict, "you have %d service grants, which is the limit: revoke some", MaxServiceGrants)
		}
	}
	return nil
}

// ServiceGrants returns the service grants of the token's user, oldest first.
func (s *Service) ServiceGrants(ctx context.Context, token string, page route.Page) (grants []*iam.ServiceGrant, next string, err error) {
	err = s.Records.View(ctx, func(snap *store.Snapshot) error {
		return s.asGrantor(ctx, snap, token, func(b authority.Bearer) (err error) {
			span := schema.OfKind(iam.KindServiceGrant).After(schema.Key(&iam.ServiceGrant{ID: page.After}))
			grants, next, err = route.Take(grantsOf(snap, b.Subject.Sub, span), page.Limit, func(g *iam.ServiceGrant) string { return g.ID })
			return err
		})
	})
	return grants, next, err
}

// RevokeServiceGrant deletes one of the user's service grants, and so ends the tokens redeemed from it.
func (s *Service) RevokeServiceGrant(ctx context.Context, token, id string) (iam.Version, error) {
	written, err := s.Records.Write(ctx, "", false, func(r store.Reader) (user string, batch *apply.Batch, err error) {
		err = s.asGrantor(ctx, r, token, func(b authority.Bearer) error {
			grant, err := schema.Get(r, &iam.ServiceGrant{ID: id})
			if user = b.Subject.Sub; grant == nil || grant.UserID != user {
				return cmp.Or(err, error(problem.New(problem.NotFound, "you have no service grant with that id")))
			}
			batch = apply.BatchOf(iam.Change{Record: grant, Delete: true})
			return nil
		})
		return user, batch, err
	})
	return written.Version, err
}
