package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func (c *Console) addAudit() {
	c.page(inWorkspace+"/audit", "audit", func(v *visit) (route.Listing[tenant.TrailEntry], error) {
		return v.call(tenantapi.ListAudit, tenant.TrailQuery{Action: v.Field("action"), Paging: v.paging()})
	})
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
