package tenantapi

import (
	"net/http"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// The operations on workspaces, members, invites and keys.
var (
	GetMe = onTenants(Spec{
		Name: "get_me", Route: "GET /me", Command: "me",
		Summary: "Say who you are, and which workspaces you are in.",
	}, (*tenant.Service).Me)
	Authorize = onTenants(Spec{
		Name: "authorize", Route: "POST /authorize", Reads: true, Command: "authorize",
		Summary: "Say whether you may do some operations in the active workspace.",
	}, (*tenant.Service).Decide)

	ListWorkspaces = onTenants(Spec{
		Name: "list_workspaces", Route: "GET /workspaces", Command: "workspaces list", Columns: []string{"id", "name", "role"},
		Summary: "List your workspaces.",
	}, (*tenant.Service).Workspaces)
	CreateWorkspace = onTenants(Spec{
		Name: "create_workspace", Route: "POST /workspaces", Status: http.StatusCreated, Command: "workspaces create",
		Also:    "a person, with no scopes",
		Summary: "Create a workspace, with you as its admin and owner.",
	}, (*tenant.Service).CreateWorkspace)
	GetWorkspace = onTenants(Spec{
		Name: "get_workspace", Route: "GET /workspace", Needs: iam.OpSettingsRead, Command: "workspaces show",
		Summary: "Describe the active workspace.",
	}, (*tenant.Service).Workspace)
	UpdateWorkspace = onTenants(Spec{
		Name: "update_workspace", Route: "PATCH /workspace", Needs: iam.OpSettingsWrite, Command: "workspaces update",
		Summary: "Change the active workspace's name or logo.",
	}, (*tenant.Service).UpdateWorkspace)
	TransferOwnership = onTenants(Spec{
		Name: "transfer_ownership", Route: "PUT /workspace/owner", Needs: iam.OpSettingsRead, Command: "workspaces transfer",
		Also:    "the owner, with no scopes",
		Summary: "Make a member the owner, and an admin.",
	}, (*tenant.Service).TransferOwnership)
	LeaveWorkspace = onTenants(Spec{
		Name: "leave_workspace", Route: "POST /workspace/leave", Needs: iam.OpSettingsRead, Command: "workspaces leave",
		Also:    "a person, not by a key",
		Summary: "Leave the active workspace.",
	}, (*tenant.Service).Leave)
	DeleteWorkspace = onTenants(Spec{
		Name: "delete_workspace", Route: "DELETE /workspace", Needs: iam.OpSettingsRead, Command: "workspaces delete",
		Also:    "the owner, with no scopes",
		Summary: "Delete the active workspace and all that is in it, for good.",
	}, (*tenant.Service).DeleteWorkspace)

	ListMembers = onTenants(Spec{
		Name: "list_members", Route: "GET /members", Needs: iam.OpMembersRead, Command: "members list", Columns: []string{"subject", "email", "role", "addedAt"},
		Summary: "List the members.",
	}, (*tenant.Service).Members)
	SetMemberRole = onTenants(Spec{
		Name: "set_member_role", Route: "PATCH /members/{subject}", Needs: iam.OpMembersWrite, Command: "members set-role",
		Summary: "Change a member's role.",
	}, (*tenant.Service).SetMemberRole)
	RemoveMember = onTenants(Spec{
		Name: "remove_member", Route: "DELETE /members/{subject}", Needs: iam.OpMembersWrite, Command: "members remove",
		Summary: "Remove a member, with their personal keys and their invites.",
	}, (*tenant.Service).RemoveMember)

	CreateInvite = onTenants(Spec{
		Name: "create_invite", Route: "POST /invites", Needs: iam.OpMembersWrite, Status: http.StatusCreated, Command: "invites create",
		Summary: "Make an invite. Its token is shown only this once.",
	}, (*tenant.Service).CreateInvite)
	ListInvites = onTenants(Spec{
		Name: "list_invites", Route: "GET /invites", Needs: iam.OpMembersWrite, Command: "invites list",
		Columns: []string{"id", "role", "acceptedCount", "maxUses", "expiresAt"},
		Summary: "List the invites that still work.",
	}, (*tenant.Service).Invites)
	RevokeInvite = onTenants(Spec{
		Name: "revoke_invite", Route: "DELETE /invites/{id}", Needs: iam.OpMembersWrite, Command: "invites revoke",
		Summary: "End an invite. Those who have joined by it stay.",
	}, (*tenant.Service).RevokeInvite)
	PreviewInvite = onTenants(Spec{
		Name: "preview_invite", Route: "POST /invites/preview", Reads: true, Command: "invites preview",
		Also:    "a person, not by a key",
		Summary: "Say where an invite leads.",
	}, (*tenant.Service).PreviewInvite)
	AcceptInvite = onTenants(Spec{
		Name: "accept_invite", Route: "POST /invites/accept", Command: "invites accept",
		Also:    "a person, not by a key",
		Summary: "Join a workspace by an invite.",
	}, (*tenant.Service).AcceptInvite)

	CreateKey = onTenants(Spec{
		Name: "create_key", Route: "POST /keys", Needs: iam.OpKeysWrite, Status: http.StatusCreated, Command: "keys create",
		Also:    "an admin for a workspace key",
		Summary: "Make an API key. It is shown only this once.",
	}, (*tenant.Service).CreateKey)
	ListKeys = onTenants(Spec{
		Name: "list_keys", Route: "GET /keys", Needs: iam.OpKeysRead, Command: "keys list",
		Columns: []string{"id", "label", "kind", "scopes", "active", "expiresAt", "lastUsedAt"},
		Also:    "an admin for others' keys",
		Summary: "List API keys.",
	}, (*tenant.Service).Keys)
	RotateKey = onTenants(Spec{
		Name: "rotate_key", Route: "POST /keys/{id}/rotate", Needs: iam.OpKeysWrite, Status: http.StatusCreated, Command: "keys rotate",
		Also:    "an admin for a workspace key",
		Summary: "Replace an API key. The old one works on for a while.",
	}, (*tenant.Service).RotateKey)
	RevokeKey = onTenants(Spec{
		Name: "revoke_key", Route: "DELETE /keys/{id}", Needs: iam.OpKeysWrite, Command: "keys revoke",
		Also:    "an admin for others' keys",
		Summary: "End an API key, and all that was made with it.",
	}, (*tenant.Service).RevokeKey)

	ListAudit = onTenants(Spec{
		Name: "list_audit_events", Route: "GET /audit", Needs: iam.OpAuditRead, Command: "audit",
		Columns: []string{"at", "action", "actorEmail|actor", "targetEmail|target", "detail"},
		Summary: "List what has happened in the active workspace, the latest first.",
	}, (*tenant.Service).Trail)
)

// The operator's operations.
var (
	IssueTenantKey = onTenants(Spec{
		Name: "issue_tenant_key", Route: "POST /internal/tenant-keys", Status: http.StatusCreated, Command: "tenants key",
		Summary: "Make a workspace key, and the workspace if need be.",
	}, (*tenant.Service).IssueTenantKey)
	_ = onTenants(Spec{
		Name: "oversee_workspace", Route: "PATCH /internal/workspaces/{id}", Command: "tenants set",
		Summary: "Name a workspace's owner, open or close it, or disable it.",
	}, (*tenant.Service).Oversee)
	_ = onTenants(Spec{
		Name: "release_workspace", Route: "POST /internal/workspaces/{id}/release", Command: "tenants release",
		Summary: "Let a deleted workspace's id be used again.",
	}, (*tenant.Service).Release)
	_ = onTenants(Spec{
		Name: "list_events", Route: "GET /internal/events", Command: "tenants events",
		Columns: []string{"at", "workspace", "action", "actor", "target", "detail"},
		Summary: "List all workspaces' events after a cursor, the earliest first.",
	}, (*tenant.Service).Feed)
)
