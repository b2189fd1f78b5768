package tenant

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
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

// Question asks what the bearer may do in its active workspace.
type Question struct {
	Operations []string `json:"operations" minItems:"1" maxItems:"1000" doc:"Names or aliases of operations." arg:""`
}

// Answer is the reply to a Question.
type Answer struct {
	Subject   string            `json:"subject"`
	Workspace *string           `json:"workspace" doc:"The workspace that the results hold for. Use this one, and not the one that you selected."`
	Results   map[string]Result `json:"results"`
	Version   jsontext.Value    `json:"version"`
}

// Result is the decision on one operation, as the check API gives it.
type Result struct {
	Allowed bool          `json:"allowed"`
	Via     []string      `json:"via,omitzero"`
	Reason  decide.Reason `json:"reason,omitzero"`
}

type decidedEvent struct {
	Answer
	Via   Via    `json:"via"`
	KeyID string `json:"key_id,omitzero"`
}

// Decide answers for the bearer itself, and logs the answer.
func (s *Service) Decide(_ context.Context, by *Principal, q Question) (Answer, error) {
	if slices.ContainsFunc(q.Operations, func(name string) bool { return len(name) > iam.MaxIDBytes }) {
		return Answer{}, problem.Newf(problem.BadRequest, "an operation is longer than %d bytes", iam.MaxIDBytes)
	}
	answer := Answer{Subject: by.Subject, Results: make(map[string]Result, len(q.Operations))}
	var target iam.Target
	if by.Workspace != nil {
		answer.Workspace, target = &by.Workspace.ID, domain(by.Workspace.ID)
	}
	err := source.Read(s.Source, func(view source.View) error {
		answer.Version = view.Version()
		return authority.Evaluate(view, by.credential.Subject, func(e *decide.Evaluator) error {
			at := e.Locate(target)[0]
			for _, name := range q.Operations {
				d := e.Decide(at, name)
				result := Result{Allowed: d.Allowed(), Reason: d.Reason}
				if result.Allowed {
					result.Via = []string{d.Via()}
				}
				answer.Results[name] = result
			}
			return nil
		})
	})
	if err != nil {
		return Answer{}, err
	}
	return answer, audit.Record(s.Decisions, "authorize", "", decidedEvent{answer, by.Via, by.KeyID()})
}
