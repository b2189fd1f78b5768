package tenant

import (
	"cmp"
	"context"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
)

// Me describes a principal.
type Me struct {
	Subject    string              `json:"subject"`
	Email      string              `json:"email,omitzero"`
	Workspace  *string             `json:"workspace" doc:"The active workspace; null for someone who has none yet."`
	Roles      []iam.WorkspaceRole `json:"roles" doc:"The role there, or less if the credential is narrower."`
	Via        Via                 `json:"via" enum:"oidc,api-key,token,dev"`
	KeyID      string              `json:"keyId,omitzero"`
	Workspaces []Membership        `json:"workspaces"`
}

// Membership is one of a principal's workspaces.
type Membership struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Role     iam.WorkspaceRole `json:"role"`
	LogoURL  string            `json:"logoUrl,omitzero"`
	Disabled bool              `json:"disabled,omitzero" doc:"The operator has disabled it."`
}

// Me says who by is.
func (s *Service) Me(ctx context.Context, by *Principal, _ route.None) (Me, error) {
	me := Me{Subject: by.Subject, Email: by.Email, Via: by.Via, KeyID: by.KeyID()}
	if by.Role != "" {
		me.Roles = []iam.WorkspaceRole{by.Role}
	}
	if by.Workspace != nil {
		me.Workspace = &by.Workspace.ID
	}
	if by.Workspace != nil && by.keys != nil {
		me.Workspaces = []Membership{s.describe(ctx, by.Workspace, by.member)}
		return me, nil
	}
	all, err := s.Workspaces(ctx, by, route.Paging{Limit: route.MaxPage})
	me.Workspaces = all.Items
	return me, err
}

// Workspaces lists the workspaces that by is a member of, and that the credential reaches.
func (s *Service) Workspaces(ctx context.Context, by *Principal, r route.Paging) (list route.Listing[Membership], _ error) {
	page, err := r.Page()
	if err != nil {
		return list, err
	}
	found, err := s.reached(by)
	found = slices.DeleteFunc(found, func(m membership) bool { return m.ID <= page.After })
	shown := route.Cut(found, page.Limit, func(m membership) string { return m.ID })
	list.Next = shown.Next
	for _, m := range shown.Items {
		list.Items = append(list.Items, s.describe(ctx, m.Domain, m.role))
	}
	return list, err
}

func (s *Service) reached(by *Principal) (found []membership, _ error) {
	err := s.evaluate(by, func(e *decide.Evaluator) error {
		found = s.visible(e, by)
		return nil
	})
	return found, err
}

// Badges returns the badge of each workspace that Workspaces lists.
func (s *Service) Badges(ctx context.Context, by *Principal) ([]Badge, error) {
	found, err := s.reached(by)
	badges := make([]Badge, len(found))
	for i, m := range found {
		badges[i] = s.BadgeOf(ctx, m.Domain)
	}
	return badges, err
}

func (s *Service) describe(ctx context.Context, d *iam.Domain, role iam.WorkspaceRole) Membership {
	return Membership{d.ID, cmp.Or(d.Name, d.ID), role, s.logo(ctx, d), bool(d.Disabled)}
}
