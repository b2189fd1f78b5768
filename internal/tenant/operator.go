package tenant

import (
	"cmp"
	"context"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// TenantKeyRequest asks the operator's way for a workspace key.
type TenantKeyRequest struct { //nolint:revive // "tenant key" is the route's name for it
	Workspace string `json:"workspace" minLength:"1" maxLength:"63" doc:"The workspace's id. It is created if need be." arg:""`
	Name      string `json:"name,omitzero" maxLength:"200" doc:"The name of a workspace that is created." placeholder:"NAME"`
	KeyTerms  `embed:""`
}

// TenantKey is a workspace key from the operator.
type TenantKey struct { //nolint:revive // as above
	IssuedKey
	Created bool `json:"created" doc:"The workspace is new. If not, it may be one that somebody made for themselves."`
}

// IssueTenantKey makes a workspace key. A workspace that it creates is open, and is that key's own.
func (s *Service) IssueTenantKey(ctx context.Context, by *Principal, r TenantKeyRequest) (reply TenantKey, _ error) {
	if err := iam.CheckWorkspaceID(r.Workspace); err != nil {
		return reply, problem.New(problem.BadRequest, err.Error())
	}
	name, err := workspaceName(cmp.Or(r.Name, r.Workspace))
	if err != nil {
		return reply, err
	}
	reply.IssuedKey, err = s.issue(ctx, by, r.KeyTerms, func(t *txn, key *iam.APIKey) error {
		key.WorkspaceID = r.Workspace
		existing, err := t.workspace(r.Workspace)
		seat, limitErr := t.addKeyUser(key)
		switch reply.Created = t.unused(r.Workspace); {
		case reply.Created:
			t.found(seat, name, iam.Admin).Open = true
		case existing != nil:
			t.put(seat.Grant(iam.Admin))
		case err == nil:
			err = problem.Newf(problem.Conflict, "the id %q is that of a cloud's domain, or of a deleted workspace that has not been released", r.Workspace)
		}
		return cmp.Or(err, limitErr)
	})
	return reply, err
}

// Oversight changes what only the operator can of a workspace.
type Oversight struct {
	Ref     `embed:""`
	Owner   string `json:"owner,omitzero" maxLength:"512" doc:"The subject of a member, who becomes its owner and an admin." placeholder:"SUBJECT"`
	Open    *bool  `json:"open,omitzero" doc:"Whether people join by their identity provider's claim." negatable:""`
	Enabled *bool  `json:"enabled,omitzero" doc:"A disabled workspace keeps all that it has, and allows nothing." negatable:""`
}

// Oversee names a workspace's owner, opens or closes it, or disables it.
func (s *Service) Oversee(ctx context.Context, by *Principal, r Oversight) (Workspace, error) {
	return s.edit(ctx, by, func(t *txn) (err error) {
		if t.in, err = t.workspace(r.ID); t.in == nil {
			return cmp.Or(err, error(problem.New(problem.NotFound, "there is no such workspace")))
		}
		if r.Open != nil {
			t.in.Workspace.Open = *r.Open
		}
		if r.Enabled != nil {
			t.in.Disabled = iam.Disabled(!*r.Enabled)
		}
		if r.Owner != "" {
			return t.makeOwner(r.Owner)
		}
		return nil
	})
}

// Release lets the id of a deleted workspace be used again.
func (s *Service) Release(ctx context.Context, by *Principal, r Ref) (route.None, error) {
	return route.None{}, s.write(ctx, by, func(t *txn) error {
		retired := &iam.RetiredWorkspace{ID: r.ID}
		if t.remove(retired); !t.has(retired) {
			return problem.New(problem.NotFound, "no deleted workspace has that id")
		}
		return nil
	})
}
