package console

import (
	"cmp"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func (c *Console) addTeam() {
	members := c.page(inWorkspace+"/members", "members", func(v *visit) (route.Listing[tenant.Member], error) {
		return v.call(tenantapi.ListMembers, tenant.MemberQuery{Search: v.search(), Paging: v.paging()})
	})
	c.action(inWorkspace+"/members", members, changeMember)

	invites := c.page(inWorkspace+"/invites", "invites", loadInvites)
	c.action(inWorkspace+"/invites", invites, func(v *visit) error {
		if id := v.Field("revoke"); id != "" {
			_, err := v.call(tenantapi.RevokeInvite, tenant.Ref{ID: id})
			return v.finish(err, v.In("invites"), "revoked")
		}
		days, daysErr := v.number("days", "the number of days")
		uses, usesErr := v.number("uses", "the number of uses")
		if err := cmp.Or(daysErr, usesErr); err != nil {
			return err
		}
		made, err := v.call(tenantapi.CreateInvite, tenant.NewInvite{Role: iam.WorkspaceRole(v.Field("role")), ExpiresInHours: 24 * float64(days), MaxUses: uses})
		if err == nil {
			v.Secret = v.URL + root + "/join?token=" + made.Token
		}
		return err
	})

	join := c.page("/join", "join", func(v *visit) (tenant.Joined, error) {
		return v.call(tenantapi.PreviewInvite, tenant.Acceptance{Token: v.InviteToken()})
	})
	c.action("/join", join, func(v *visit) error {
		joined, err := v.call(tenantapi.AcceptInvite, tenant.Acceptance{Token: v.InviteToken()})
		return v.finish(err, v.Link("w", joined.Workspace), "joined")
	})

}

// InviteToken returns the token that was given, by itself or in a whole link that was pasted.
func (v *visit) InviteToken() string {
	given := strings.TrimSpace(v.Field("token"))
	return given[strings.LastIndex(given, "=")+1:]
}

func changeMember(v *visit) (err error) {
	member, done := tenant.MemberRef{Subject: v.Field("subject")}, "saved"
	switch v.Field("do") {
	case "remove":
		if _, err = v.call(tenantapi.RemoveMember, member); member.Subject == v.By.Subject {
			return v.finish(err, v.Link(), "left")
		}
		done = "removed"
	case "own":
		_, err = v.call(tenantapi.TransferOwnership, member)
	default:
		_, err = v.call(tenantapi.SetMemberRole, tenant.RoleChange{MemberRef: member, Role: iam.WorkspaceRole(v.Field("role"))})
	}
	if err != nil {
		return err
	}
	// Back to the same page of the same search.
	query := v.R.URL.Query()
	query.Set("done", done)
	return v.redirect(v.In("members") + "?" + query.Encode())
}

// attributed is a list, with the emails of the people who made its items.
type attributed[T any] struct {
	route.Listing[T]
	Emails map[string]string
}

func (v *visit) attribute[T any](list route.Listing[T], maker func(T) string) attributed[T] {
	subjects := make([]string, len(list.Items))
	for i, item := range list.Items {
		subjects[i] = maker(item)
	}
	return attributed[T]{list, v.Tenants.Emails(v.ctx, v.By, subjects...)}
}

func loadInvites(v *visit) (attributed[tenant.Invite], error) {
	list, err := v.call(tenantapi.ListInvites, v.paging())
	return v.attribute(list, func(i tenant.Invite) string { return i.CreatedBy }), err
}
