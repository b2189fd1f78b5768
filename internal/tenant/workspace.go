package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"unicode"

	"github.com/gosimple/slug"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Workspace describes a workspace.
type Workspace struct {
	ID        string      `json:"id"`
	Name      string      `json:"name"`
	Owner     string      `json:"owner" doc:"The subject who may delete it; empty if they have left."`
	LogoURL   string      `json:"logoUrl,omitzero"`
	CreatedAt iam.Instant `json:"createdAt"`
	Open      bool        `json:"open" doc:"People join by their identity provider's claim."`
}

func (s *Service) workspaceOf(ctx context.Context, d *iam.Domain) Workspace {
	return Workspace{d.ID, cmp.Or(d.Name, d.ID), d.Workspace.Owner, s.logo(ctx, d), d.Workspace.CreatedAt, d.Workspace.Open}
}

// NewWorkspace asks for a workspace.
type NewWorkspace struct {
	Name string `json:"name" minLength:"1" maxLength:"200" doc:"What people call it." arg:""`
	ID   string `json:"id,omitzero" maxLength:"63" doc:"Its id, which never changes; by default one made from the name." placeholder:"ID"`
}

// Founded is a workspace, with its maker's role.
type Founded struct {
	Workspace
	Role iam.WorkspaceRole `json:"role"`
}

func errTaken(id string) error {
	return problem.Newf(problem.Conflict, "the id %q is taken: choose another", id)
}

// DisplayText returns text for one line of a page, trimmed, or an error that names the field.
func DisplayText(field, text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", problem.Newf(problem.BadRequest, "%s holds a control character", field)
	}
	return strings.TrimSpace(text), nil
}

func workspaceName(text string) (string, error) {
	name, err := DisplayText("name", text)
	if err == nil && name == "" {
		err = problem.New(problem.BadRequest, "name is blank")
	}
	return name, err
}

// CreateWorkspace makes a workspace, with by as its admin and owner.
func (s *Service) CreateWorkspace(ctx context.Context, by *Principal, r NewWorkspace) (Founded, error) {
	name, err := workspaceName(r.Name)
	if err := cmp.Or(by.whole("create a workspace"), err); err != nil {
		return Founded{}, err
	}
	if !iam.IsPerson(by.Subject) {
		return Founded{}, problem.New(problem.NotPermitted, "only a person can create a workspace, signed in or with a personal key")
	}
	if err := iam.CheckWorkspaceID(r.ID); r.ID != "" && err != nil {
		return Founded{}, problem.New(problem.BadRequest, err.Error())
	}
	const suffix = 6
	stem := slug.Make(name)
	stem = cmp.Or(strings.Trim(stem[:min(len(stem), iam.MaxWorkspaceID-suffix-1)], "-_"), "workspace")
	var made *iam.Domain
	err = s.write(ctx, by, func(t *txn) error {
		id := cmp.Or(r.ID, stem)
		for !t.unused(id) {
			if r.ID != "" {
				return errTaken(id)
			}
			id = stem + "-" + strings.ToLower(rand.Text()[:suffix])
		}
		t.found(schema.Seat{Workspace: id, User: by.Subject}, name, iam.Admin)
		made = t.in
		return t.roomFor(by.Subject, s.MaxWorkspaces)
	})
	if err != nil {
		return Founded{}, err
	}
	s.saveEmail(ctx, by, made)
	return Founded{s.workspaceOf(ctx, made), iam.Admin}, nil
}

// Workspace describes the active workspace.
func (s *Service) Workspace(ctx context.Context, by *Principal, _ route.None) (Workspace, error) {
	return s.workspaceOf(ctx, by.Workspace), nil
}

// WorkspaceEdit changes the members that it has.
type WorkspaceEdit struct {
	Name    *string `json:"name,omitzero" minLength:"1" maxLength:"200" doc:"What people call it." placeholder:"NAME"`
	LogoURL *string `json:"logoUrl,omitzero" doc:"An http(s) URL, or a PNG, JPEG, GIF or WebP image as a data: URL. Empty removes it." placeholder:"URL"`
}

// UpdateWorkspace changes the active workspace's name or logo.
func (s *Service) UpdateWorkspace(ctx context.Context, by *Principal, r WorkspaceEdit) (_ Workspace, err error) {
	var name, logo string
	if r.Name != nil {
		name, err = workspaceName(*r.Name)
	}
	if r.LogoURL != nil && err == nil {
		logo, err = s.saveLogo(ctx, by.Workspace, *r.LogoURL)
	}
	if err != nil {
		return Workspace{}, err
	}
	return s.edit(ctx, by, func(t *txn) error {
		if t.in.Name = cmp.Or(name, t.in.Name); r.LogoURL != nil {
			t.in.Workspace.Logo = logo
		}
		return nil
	})
}

// edit writes t.in as change leaves it.
func (s *Service) edit(ctx context.Context, by *Principal, change func(*txn) error) (Workspace, error) {
	var edited *iam.Domain
	err := s.write(ctx, by, func(t *txn) error {
		err := change(t)
		edited = t.in
		t.put(edited)
		return err
	})
	if err != nil {
		return Workspace{}, err
	}
	return s.workspaceOf(ctx, edited), nil
}

// asOwner refuses all but the owner of the active workspace, with a whole credential.
func (t *txn) asOwner(what string) error {
	if t.in.Workspace.Owner != t.by.Subject {
		return problem.Newf(problem.NotPermitted, "only the workspace's owner can %s", what)
	}
	return t.by.whole(what)
}

// DeleteWorkspace ends all access to the active workspace. Its content is erased soon after.
func (s *Service) DeleteWorkspace(ctx context.Context, by *Principal, _ route.None) (route.None, error) {
	return route.None{}, s.write(ctx, by, func(t *txn) error {
		t.remove(t.in)
		return cmp.Or(t.asOwner("delete it"), by.meant())
	})
}

// meant refuses to act for good on a workspace that was guessed: a request that
// is repeated would go on to the next.
func (p *Principal) meant() error {
	if p.guessed {
		return problem.New(problem.StaleWorkspace, "select the workspace that you mean, in X-Corbel-Workspace; nothing was changed")
	}
	return nil
}

// TransferOwnership makes a member the owner of the active workspace, and an admin.
// An owner who has been demoted promotes nobody, or the demotion could be undone.
func (s *Service) TransferOwnership(ctx context.Context, by *Principal, r MemberRef) (Workspace, error) {
	return s.edit(ctx, by, func(t *txn) error {
		_, role, err := t.member(r.Subject)
		if err == nil && role != iam.Admin && by.permit(t.e, iam.OpMembersWrite) != nil {
			err = problem.New(problem.NotPermitted, "an owner who is not an admin can hand ownership only to an admin")
		}
		return cmp.Or(t.asOwner("hand ownership on"), err, t.makeOwner(r.Subject))
	})
}

func (t *txn) makeOwner(subject string) error {
	seat, _, err := t.member(subject)
	t.seat(seat, iam.Admin)
	t.in.Workspace.Owner = subject
	return err
}
