package tenant

import (
	"cmp"
	"context"
	"iter"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Member describes a member.
type Member struct {
	Subject string            `json:"subject"`
	Role    iam.WorkspaceRole `json:"role"`
	Email   string            `json:"email,omitzero" doc:"From their last sign-in; for display only."`
	AddedAt iam.Instant       `json:"addedAt"`
}

// MemberRef names a member.
type MemberRef struct {
	Subject string `json:"subject" minLength:"1" maxLength:"512" doc:"The member's subject." arg:""`
}

// MemberQuery asks for a page of members.
type MemberQuery struct {
	Search       string `json:"search,omitzero" maxLength:"320" doc:"Only those whose email holds this text." placeholder:"TEXT"`
	route.Paging `embed:""`
}

// Members lists the active workspace's members, in order of subject.
func (s *Service) Members(ctx context.Context, by *Principal, q MemberQuery) (list route.Listing[Member], _ error) {
	page, err := q.Page()
	if err != nil {
		return list, err
	}
	err = s.read(func(st state) (err error) {
		subjects := st.seated(by.Workspace.ID, page.After)
		if q.Search != "" {
			subjects = s.matching(ctx, by, q.Search, page.After)
		}
		list.Items, list.Next, err = route.Take(st.members(by.Workspace, subjects), page.Limit, func(m Member) string { return m.Subject })
		return err
	})
	s.addEmails(ctx, by, list.Items)
	return list, err
}

// seated yields, in order, the users after one who have a grant of a workspace role in a workspace.
func (st state) seated(workspace, after string) iter.Seq2[string, error] {
	span := schema.SeatsIn(workspace, "")
	span.Start = schema.GrantsOnTo(domain(workspace), iam.Actor{Kind: iam.UserActor, ID: after}).End
	return func(yield func(string, error) bool) {
		seats(func(yield func(string) bool) {
			st.Scan(span)(func(key, _ string) bool { return yield(key) })
		})(func(seat schema.Seat) bool { return yield(seat.User, nil) })
	}
}

var findEmails = content.Scoped(`SELECT subject FROM corbel_profiles WHERE tenant = $1 AND subject > $2 AND folded LIKE $3 ESCAPE '\' ORDER BY subject LIMIT $4`)

// matching yields, in order, the users after one who were ever members, and whose email holds some text.
func (s *Service) matching(ctx context.Context, by *Principal, text, after string) iter.Seq2[string, error] {
	const batch = 2 * route.DefaultPage
	return func(yield func(string, error) bool) {
		for more := true; more; {
			subjects, err := s.ContentOf(by).Column[string](ctx, findEmails, after, content.Contains(text), batch)
			if more = len(subjects) == batch; err != nil {
				yield("", err)
			}
			for _, after = range subjects {
				if !yield(after, nil) {
					return
				}
			}
		}
	}
}

// members yields those of some users who are members.
func (st state) members(in *iam.Domain, subjects iter.Seq2[string, error]) iter.Seq2[Member, error] {
	return func(yield func(Member, error) bool) {
		for subject, err := range subjects {
			seat := schema.Seat{Workspace: in.ID, User: subject}
			role, roleErr := st.memberRole(seat)
			if err = cmp.Or(err, roleErr); (err != nil || role != "") && !yield(st.describeMember(in, seat, role), err) {
				return
			}
		}
	}
}

func (st state) describeMember(in *iam.Domain, seat schema.Seat, role iam.WorkspaceRole) Member {
	return Member{Subject: seat.User, Role: role, AddedAt: cmp.Or(st.addedAt(seat), in.Workspace.CreatedAt)}
}

func (s *Service) addEmails(ctx context.Context, by *Principal, members []Member) {
	subjects := make([]string, len(members))
	for i, m := range members {
		subjects[i] = m.Subject
	}
	emails := s.Emails(ctx, by, subjects...)
	for i := range members {
		members[i].Email = emails[members[i].Subject]
	}
}

// member finds a member of the active workspace.
func (t *txn) member(subject string) (schema.Seat, iam.WorkspaceRole, error) {
	seat := schema.Seat{Workspace: t.in.ID, User: subject}
	role, err := t.memberRole(seat)
	if err == nil && role == "" {
		err = problem.Newf(problem.NotFound, "the workspace %q has no such member", t.in.ID)
	}
	return seat, role, err
}

// move gives a member another role, or none, unless that leaves no admin. The
// admin who is found to remain is a condition of the write, so two cannot each leave it to the other.
func (t *txn) move(seat schema.Seat, from, to iam.WorkspaceRole) error {
	if t.seat(seat, to); from != iam.Admin || to == iam.Admin {
		return nil
	}
	for other := range t.admins(schema.SeatsIn(seat.Workspace, "")) {
		if role, err := t.memberRole(other); err != nil || role == iam.Admin && other != seat {
			return err
		}
	}
	return problem.New(problem.LastAdmin, "a workspace needs an admin: promote another member first")
}

// RoleChange gives a member a role.
type RoleChange struct {
	MemberRef `embed:""`
	Role      iam.WorkspaceRole `json:"role" enum:"viewer,member,admin" doc:"viewer, member or admin." arg:""`
}

// SetMemberRole changes a member's role.
func (s *Service) SetMemberRole(ctx context.Context, by *Principal, r RoleChange) (Member, error) {
	changed := make([]Member, 1)
	err := s.write(ctx, by, func(t *txn) error {
		seat, role, err := t.member(r.Subject)
		if err == nil && !role.Covers(r.Role) {
			err = by.mayGive(r.Role)
		}
		changed[0] = t.describeMember(t.in, seat, r.Role)
		return cmp.Or(err, t.move(seat, role, r.Role))
	})
	if err == nil {
		s.addEmails(ctx, by, changed)
	}
	return changed[0], err
}

// RemoveMember removes a member, with their personal keys and their invites.
func (s *Service) RemoveMember(ctx context.Context, by *Principal, r MemberRef) (route.None, error) {
	return route.None{}, s.write(ctx, by, func(t *txn) error {
		seat, role, err := t.member(r.Subject)
		return cmp.Or(err, t.move(seat, role, ""))
	})
}

// Leave removes by from the active workspace.
func (s *Service) Leave(ctx context.Context, by *Principal, _ route.None) (route.None, error) {
	if err := cmp.Or(by.inPerson("leave a workspace"), by.meant()); err != nil {
		return route.None{}, err
	}
	return s.RemoveMember(ctx, by, MemberRef{by.Subject})
}
