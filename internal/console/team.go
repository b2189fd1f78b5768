package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func (c *Console) addTeam() {
	members := page(c, inWorkspace+"/members", "members", func(v *visit) (route.Listing[tenant.Member], error) {
		return call(v, tenantapi.ListMembers, tenant.MemberQuery{Search: v.search(), Paging: v.paging()})
	})
	c.action(inWorkspace+"/members", members, changeMember)

	invites := page(c, inWorkspace+"/invites", "invites", loadInvites)
	c.action(inWorkspace+"/invites", invites, func(v *visit) error {
		if id := v.Field("revoke"); id != "" {
			_, err := call(v, tenantapi.RevokeInvite, tenant.Ref{ID: id})
			return v.finish(err, v.In("invites"), "revoked")
		}
		days, daysErr := v.number("days", "the number of days")
		uses, usesErr := v.number("uses", "the number of uses")
		if err := cmp.Or(daysErr, usesErr); err != nil {
			return err
		}
		made, err := call(v, tenantapi.CreateInvite, tenant.NewInvite{Role: iam.WorkspaceRole(v.Field("role")), ExpiresInHours: 24 * float64(days), MaxUses: uses})
		if err == nil {
			v.Secret = v.URL + root + "/join?token=" + made.Token
		}
		return err
	})

	join := page(c, "/join", "join", func(v *visit) (tenant.Joined, error) {
		return call(v, tenantapi.PreviewInvite, tenant.Acceptance{Token: v.InviteToken()})
	})
	c.action("/join", join, func(v *visit) error {
		joined, err := call(v, tenantapi.AcceptInvite, tenant.Acceptance{Token: v.InviteToken()})
		return v.finish(err, v.Link("w", joined.Workspace), "joined")
	})

	page(c, inWorkspace+"/audit", "audit", func(v *visit) (route.Listing[tenant.TrailEntry], error) {
		return call(v, tenantapi.ListAudit, tenant.TrailQuery{Action: v.Field("action"), Paging: v.paging()})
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
		if _, err = call(v, tenantapi.RemoveMember, member); member.Subject == v.By.Subject {
			return v.finish(err, v.Link(), "left")
		}
		done = "removed"
	case "own":
		_, err = call(v, tenantapi.TransferOwnership, member)
	default:
		_, err = call(v, tenantapi.SetMemberRole, tenant.RoleChange{MemberRef: member, Role: iam.WorkspaceRole(v.Field("role"))})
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

func attribute[T any](v *visit, list route.Listing[T], maker func(T) string) attributed[T] {
	subjects := make([]string, len(list.Items))
	for i, item := range list.Items {
		subjects[i] = maker(item)
	}
	return attributed[T]{list, v.Tenants.Emails(v.ctx, v.By, subjects...)}
}

func loadInvites(v *visit) (attributed[tenant.Invite], error) {
	list, err := call(v, tenantapi.ListInvites, v.paging())
	return attribute(v, list, func(i tenant.Invite) string { return i.CreatedBy }), err
}

// deeds is what each action of the audit trail is called, in the order of its filter.
var deeds = [][2]string{
	{"member.added", "Member added"}, {"member.role_changed", "Role changed"}, {"member.removed", "Member removed"},
	{"invite.created", "Invite created"}, {"invite.accepted", "Invite accepted"}, {"invite.revoked", "Invite revoked"},
	{"key.created", "Key created"}, {"key.rotated", "Key rotated"}, {"key.revoked", "Key revoked"},
	{"workspace.created", "Workspace created"}, {"workspace.updated", "Settings changed"}, {"workspace.owner_changed", "Owner changed"},
	{"secret.set", "Secret set"}, {"secret.deleted", "Secret deleted"},
	{"harness.registered", "Harness registered"}, {"dataset.registered", "Dataset registered"},
	{"judge.registered", "Judge registered"}, {"runtime.registered", "Runtime registered"},
	{"run.cancelled", "Run cancelled"}, {"scorecard.cancelled", "Scorecard cancelled"},
}

// Deeds returns each action and what it is called.
func (*visit) Deeds() [][2]string { return deeds }

// Deed returns what an action is called.
func (*visit) Deed(action string) string {
	if i := slices.IndexFunc(deeds, func(d [2]string) bool { return d[0] == action }); i >= 0 {
		return deeds[i][1]
	}
	return action
}

// About returns what to call the target of an event.
func (v *visit) About(e tenant.TrailEntry) string {
	switch noun, _, _ := strings.Cut(e.Action, "."); {
	case noun == "member" || e.Action == "workspace.owner_changed":
		return cmp.Or(v.Person(e.Target, e.TargetEmail), "Nobody")
	case noun == "invite" || noun == "key" || noun == "run" || noun == "scorecard":
		return cmp.Or(e.Detail["label"], capital(noun)+" "+tail(e.Target))
	}
	return e.Target
}
