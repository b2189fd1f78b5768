package e2e

import (
	"fmt"
	"maps"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// matrixRows has a row for each operation of the tenant API.
var matrixRows = func() map[string]matrixRow {
	rows := evaluationRows()
	maps.Copy(rows, accessRows)
	return rows
}()

var accessRows = map[string]matrixRow{
	"get_me":          {},
	"authorize":       {request: fixed(`{"operations":["corbel:runs:read"]}`)},
	"list_workspaces": {},
	"create_workspace": {
		status: 201, request: fixed(`{"name":"Another"}`),
		only: func(c matrixCaller) bool { return c.whole() && iam.IsPerson(c.subject) },
	},
	"get_workspace":    {least: iam.Viewer, action: "settings:read"},
	"update_workspace": {least: iam.Admin, action: "settings:write", writes: true, request: fixed(`{"name":"Renamed"}`)},
	"transfer_ownership": {
		least: iam.Viewer, action: "settings:read", writes: true, only: theOwner, request: aMember(""), names: true, spends: true,
	},
	"leave_workspace":  {least: iam.Viewer, action: "settings:read", writes: true, status: 204, only: inPerson, spends: true},
	"delete_workspace": {least: iam.Viewer, action: "settings:read", writes: true, status: 204, only: theOwner, spends: true},

	"list_members":    {least: iam.Viewer, action: "members:read"},
	"set_member_role": {least: iam.Admin, action: "members:write", writes: true, request: aMember(`,"role":"viewer"`), names: true},
	"remove_member":   {least: iam.Admin, action: "members:write", writes: true, status: 204, request: aMember(""), names: true},

	"create_invite": {
		least: iam.Admin, action: "members:write", writes: true, status: 201, request: fixed(`{"role":"viewer"}`),
		only: func(c matrixCaller) bool { return c.scope != matrixPattern && !c.restricted },
	},
	"list_invites": {least: iam.Admin, action: "members:write"},
	"revoke_invite": {
		least: iam.Admin, action: "members:write", writes: true, status: 204, names: true,
		request: func(w *matrixWorld, _ visitor) string { return withID(w.owner.invites(iam.Viewer).ID) },
	},
	"preview_invite": {only: inPerson, request: anInvite},
	"accept_invite":  {only: inPerson, request: anInvite},

	"create_key": {least: iam.Viewer, action: "keys:write", writes: true, status: 201, only: unrestricted},
	"list_keys":  {least: iam.Viewer, action: "keys:read"},
	"rotate_key": {least: iam.Viewer, action: "keys:write", writes: true, status: 201, only: unrestricted, request: aKey, names: true},
	"revoke_key": {least: iam.Viewer, action: "keys:write", writes: true, status: 204, request: aKey, names: true},

	"list_audit_events": {least: iam.Admin, action: "audit:read"},

	"issue_tenant_key":  {operator: true, status: 201, request: func(w *matrixWorld, _ visitor) string { return fmt.Sprintf(`{"workspace":%q}`, w.id) }},
	"oversee_workspace": {operator: true, request: func(w *matrixWorld, _ visitor) string { return plus(withID(w.id), "open", "true") }},
	"release_workspace": {operator: true, status: 204, request: func(w *matrixWorld, _ visitor) string {
		id := freshID()
		w.person(id).founds(id).ok("DELETE /workspace", "")
		return withID(id)
	}},
	"list_events": {operator: true},
}

func theOwner(c matrixCaller) bool     { return c.owner && c.whole() }
func inPerson(c matrixCaller) bool     { return c.signedIn }
func unrestricted(c matrixCaller) bool { return !c.restricted }

func withID(id string) string { return fmt.Sprintf(`{"id":%q}`, id) }

func aMember(further string) func(*matrixWorld, visitor) string {
	return func(w *matrixWorld, _ visitor) string {
		return fmt.Sprintf(`{"subject":%q%s}`, w.newMember(iam.Member).subject, further)
	}
}

func anInvite(w *matrixWorld, _ visitor) string { return tokenOf(w.owner.invites(iam.Viewer)) }

// aKey names a key of the caller's own. The owner makes it for the JWT of theirs, which can make none.
func aKey(w *matrixWorld, by visitor) string {
	if by.keyID != "" && !strings.HasPrefix(by.bearer, "ak_") {
		by = w.owner
	}
	return withID(by.key("").keyID)
}
