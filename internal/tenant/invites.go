package tenant

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	defaultInviteHours = 7 * 24
	maxInvites         = 1000
)

// Invite describes an invite.
type Invite struct {
	ID            string            `json:"id"`
	Role          iam.WorkspaceRole `json:"role"`
	CreatedBy     string            `json:"createdBy"`
	CreatedAt     iam.Instant       `json:"createdAt"`
	ExpiresAt     iam.Instant       `json:"expiresAt"`
	MaxUses       int               `json:"maxUses,omitzero"`
	AcceptedCount int               `json:"acceptedCount"`
}

func inviteOf(i *iam.Invite) Invite {
	return Invite{i.ID, i.Role, i.CreatedBy, i.CreatedAt, i.ExpiresAt, i.MaxUses, i.AcceptedCount}
}

// NewInvite asks for an invite.
type NewInvite struct {
	Role           iam.WorkspaceRole `json:"role" enum:"viewer,member,admin" doc:"The role of those who join: viewer, member or admin." arg:""`
	ExpiresInHours float64           `json:"expiresInHours,omitzero" exclusiveMinimum:"0" maximum:"8760" doc:"How many hours it works; by default a week." placeholder:"HOURS"`
	MaxUses        int               `json:"maxUses,omitzero" minimum:"1" maximum:"1000000" doc:"How many can join by it; by default any number." placeholder:"N"`
}

// IssuedInvite is an invite with its token, which is shown only this once.
type IssuedInvite struct {
	Invite
	Token string `json:"token"`
}

// CreateInvite makes an invite to the active workspace.
func (s *Service) CreateInvite(ctx context.Context, by *Principal, r NewInvite) (IssuedInvite, error) {
	if err := by.mayGive(r.Role); err != nil {
		return IssuedInvite{}, err
	}
	id, secret, err := inviteSecrets.mint(ctx, s.Vault)
	if err != nil {
		return IssuedInvite{}, err
	}
	invite := &iam.Invite{ID: id, WorkspaceID: by.Workspace.ID, Role: r.Role, CreatedBy: by.Subject, KeyID: by.KeyID(), MaxUses: r.MaxUses}
	err = s.write(ctx, by, func(t *txn) error {
		if atLeast(maxInvites, schema.Referrers(t, schema.Key(t.in), schema.OfKind(iam.KindInvite))) {
			return problem.Newf(problem.LimitReached, "the workspace has %d invites, which is the limit: revoke some", maxInvites)
		}
		invite.CreatedAt, invite.ExpiresAt = t.now, sooner(after(t.now, cmp.Or(r.ExpiresInHours, defaultInviteHours)), by.keyExpiry())
		t.put(invite)
		return nil
	})
	return IssuedInvite{inviteOf(invite), secret}, err
}

// Invites lists the active workspace's invites that still work, oldest first.
func (s *Service) Invites(_ context.Context, by *Principal, r route.Paging) (list route.Listing[Invite], _ error) {
	page, err := r.Page()
	if err != nil {
		return list, err
	}
	span := schema.OfKind(iam.KindInvite).After(schema.Key(&iam.Invite{ID: page.After}))
	err = source.Read(s.Source, func(view source.View) error {
		return s.read(func(st state) (err error) {
			invites := described(schema.Referring[*iam.Invite](st, schema.Key(by.Workspace), span), func(i *iam.Invite) (Invite, bool) {
				return inviteOf(i), works(view, by.Workspace, i, iam.Now())
			})
			list.Items, list.Next, err = route.Take(invites, page.Limit, func(i Invite) string { return i.ID })
			return err
		})
	})
	return list, err
}

// RevokeInvite ends an invite. Those who have joined by it stay.
func (s *Service) RevokeInvite(ctx context.Context, by *Principal, r Ref) (route.None, error) {
	return route.None{}, s.write(ctx, by, func(t *txn) error {
		invite, err := schema.Get(t, &iam.Invite{ID: r.ID})
		if invite == nil || invite.WorkspaceID != t.in.ID {
			return cmp.Or(err, error(problem.Newf(problem.NotFound, "the workspace %q has no such invite", t.in.ID)))
		}
		t.remove(invite)
		return nil
	})
}

// Acceptance presents an invite.
type Acceptance struct {
	Token string `json:"token" maxLength:"256" doc:"The invite's token, inv_..." arg:""`
}

// Joined is where an invite leads.
type Joined struct {
	Workspace string            `json:"workspace"`
	Name      string            `json:"name"`
	Role      iam.WorkspaceRole `json:"role"`
}

// errNoInvite is the one answer for every link that does not work, so that none tells of another.
var errNoInvite = problem.New(problem.NotFound, "this invite does not work: ask an admin of the workspace for a new one")

// AcceptInvite makes by a member. One who is a member already keeps their role, and uses nothing up.
func (s *Service) AcceptInvite(ctx context.Context, by *Principal, r Acceptance) (Joined, error) {
	joined, in, err := s.follow(ctx, by, r, true)
	if err == nil {
		s.saveEmail(ctx, by, in)
	}
	return joined, err
}

// PreviewInvite says what AcceptInvite would do.
func (s *Service) PreviewInvite(ctx context.Context, by *Principal, r Acceptance) (Joined, error) {
	joined, _, err := s.follow(ctx, by, r, false)
	return joined, err
}

func (s *Service) follow(ctx context.Context, by *Principal, r Acceptance, join bool) (joined Joined, in *iam.Domain, _ error) {
	if err := by.inPerson("accept an invite"); err != nil {
		return joined, nil, err
	}
	secret := strings.TrimSpace(r.Token)
	genuine, err := inviteSecrets.genuine(ctx, s.Vault, secret)
	if !genuine {
		return joined, nil, cmp.Or(err, s.failures.count(by.address, errNoInvite))
	}
	err = s.write(ctx, by, func(t *txn) error {
		invite, err := t.inviteInForce(inviteSecrets.idIn(secret))
		if err != nil {
			return err
		}
		seat := schema.Seat{Workspace: invite.WorkspaceID, User: by.Subject}
		in, joined = t.in, Joined{t.in.ID, cmp.Or(t.in.Name, t.in.ID), seat.Role(t.value)}
		if joined.Role != "" {
			return nil
		}
		if tenure, err := schema.Get(t, seat.Tenure()); err != nil || tenure != nil && tenure.RemovedAt >= invite.CreatedAt {
			return cmp.Or(err, error(errNoInvite))
		}
		if joined.Role = invite.Role; join {
			invite.AcceptedCount++
			t.put(invite)
			t.put(seat.Grant(invite.Role))
		}
		return t.roomFor(by.Subject, s.MaxWorkspaces)
	})
	if errors.Is(err, errNoInvite) {
		err = s.failures.count(by.address, err)
	}
	return joined, in, err
}

// inviteInForce returns an invite that works, and sets t.in.
func (t *txn) inviteInForce(id string) (*iam.Invite, error) {
	invite, err := schema.Get(t, &iam.Invite{ID: id})
	if invite == nil {
		return nil, cmp.Or(err, error(errNoInvite))
	}
	if t.in, err = t.workspace(invite.WorkspaceID); t.in == nil || !works(t.graph, t.in, invite, t.now) {
		return nil, cmp.Or(err, error(errNoInvite))
	}
	return invite, nil
}

// works reports that an invite is not spent, and that its maker could still make it.
func works(g decide.Graph, in *iam.Domain, invite *iam.Invite, now iam.Instant) bool {
	maker := &Principal{Workspace: in, credential: token.Root(iam.Chain{Sub: invite.CreatedBy}, iam.Origin{IssuedAt: invite.CreatedAt, APIKey: invite.KeyID}, 0)}
	return !invite.Spent(now) && authority.Evaluate(g, maker.credential.Subject, func(e *decide.Evaluator) error { return maker.permit(e, iam.OpMembersWrite) }) == nil
}
