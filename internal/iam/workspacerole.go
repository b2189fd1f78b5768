package iam

import (
	"slices"
	"strings"
)

// WorkspaceRole is a member's role, as the tenant API calls it. The zero value is none.
type WorkspaceRole string

// The roles. Each implies the one before.
const (
	Viewer WorkspaceRole = "viewer"
	Member WorkspaceRole = "member"
	Admin  WorkspaceRole = "admin"
)

// WorkspaceRoles is the roles, the least first.
var WorkspaceRoles = []WorkspaceRole{Viewer, Member, Admin}

// WorkspaceRolePrefix starts the id and name of each role's record.
const WorkspaceRolePrefix = "workspace-"

// ID returns the id and name of the role's record.
func (r WorkspaceRole) ID() string { return WorkspaceRolePrefix + string(r) }

// WorkspaceRoleOf is the inverse of ID. It returns none for any other role.
func WorkspaceRoleOf(id string) WorkspaceRole {
	if name, ok := strings.CutPrefix(id, WorkspaceRolePrefix); ok && slices.Contains(WorkspaceRoles, WorkspaceRole(name)) {
		return WorkspaceRole(name)
	}
	return ""
}

// Covers reports whether r is at least other.
func (r WorkspaceRole) Covers(other WorkspaceRole) bool {
	return slices.Index(WorkspaceRoles, r) >= slices.Index(WorkspaceRoles, other)
}

// Or returns the greater of two roles.
func (r WorkspaceRole) Or(other WorkspaceRole) WorkspaceRole {
	if r.Covers(other) {
		return r
	}
	return other
}

// AtMost returns the lesser of two roles.
func (r WorkspaceRole) AtMost(other WorkspaceRole) WorkspaceRole {
	if r.Covers(other) {
		return other
	}
	return r
}

// Record returns the role as it is stored until an application adds its own permissions.
func (r WorkspaceRole) Record() *Role {
	role := &Role{ID: r.ID(), Name: r.ID()}
	if i := slices.Index(WorkspaceRoles, r); i > 0 {
		role.Implies = []string{WorkspaceRoles[i-1].ID()}
	}
	return role
}

// Operations returns the built-in operations that r has beyond the role before it. They
// are not stored with the role, so that no write can change them, and a release can.
func (r WorkspaceRole) Operations() []Pattern { return roleOperations[r] }

// The operations of the tenant API. Each is asked about on a workspace.
var (
	OpSettingsRead      = Pattern{OwnService, "settings", "read"}
	OpSettingsWrite     = Pattern{OwnService, "settings", "write"}
	OpMembersRead       = Pattern{OwnService, "members", "read"}
	OpMembersWrite      = Pattern{OwnService, "members", "write"}
	OpKeysRead          = Pattern{OwnService, "keys", "read"}
	OpKeysWrite         = Pattern{OwnService, "keys", "write"}
	OpKeysManage        = Pattern{OwnService, "keys", "manage"}
	OpAuditRead         = Pattern{OwnService, "audit", "read"}
	OpHarnessesRead     = Pattern{OwnService, "harnesses", "read"}
	OpHarnessesRegister = Pattern{OwnService, "harnesses", "register"}
	OpDatasetsRead      = Pattern{OwnService, "datasets", "read"}
	OpDatasetsWrite     = Pattern{OwnService, "datasets", "write"}
	OpJudgesRead        = Pattern{OwnService, "judges", "read"}
	OpJudgesWrite       = Pattern{OwnService, "judges", "write"}
	OpRuntimesRead      = Pattern{OwnService, "runtimes", "read"}
	OpRuntimesWrite     = Pattern{OwnService, "runtimes", "write"}
	OpSecretsRead       = Pattern{OwnService, "secrets", "read"}
	OpSecretsWrite      = Pattern{OwnService, "secrets", "write"}
	OpRunsRead          = Pattern{OwnService, "runs", "read"}
	OpRunsSubmit        = Pattern{OwnService, "runs", "submit"}
	OpScorecardsRead    = Pattern{OwnService, "scorecards", "read"}
	OpScorecardsRun     = Pattern{OwnService, "scorecards", "run"}
)

var roleOperations = map[WorkspaceRole][]Pattern{
	Viewer: {
		OpSettingsRead, OpMembersRead, OpKeysRead, OpKeysWrite,
		OpHarnessesRead, OpDatasetsRead, OpJudgesRead, OpRuntimesRead, OpRunsRead, OpScorecardsRead,
	},
	Member: {OpDatasetsWrite, OpJudgesWrite, OpRunsSubmit, OpScorecardsRun},
	Admin: {
		OpSettingsWrite, OpMembersWrite, OpKeysManage, OpAuditRead,
		OpHarnessesRegister, OpRuntimesWrite, OpSecretsRead, OpSecretsWrite,
	},
}
