package iam

import "encoding/json/jsontext"

// Kind is the "kind" field of a record.
type Kind string

// The kinds of record.
const (
	KindDomain       Kind = "domain"
	KindProject      Kind = "project"
	KindUser         Kind = "user"
	KindGroup        Kind = "group"
	KindMembership   Kind = "membership"
	KindOperation    Kind = "operation"
	KindRole         Kind = "role"
	KindGrant        Kind = "grant"
	KindServiceGrant Kind = "service_grant"
	KindRevocation   Kind = "revocation"
	KindIssuer       Kind = "issuer"
	KindCaller       Kind = "caller"
	KindService      Kind = "service"
	KindEndpoint     Kind = "endpoint"

	KindRetiredWorkspace Kind = "retired_workspace"
	KindTenure           Kind = "tenure"
	KindAPIKey           Kind = "api_key"
	KindInvite           Kind = "invite"

	KindStore  Kind = "store"
	KindRoute  Kind = "route"
	KindMirror Kind = "mirror"
)

// Record is a pointer to one of the record types below.
type Record interface {
	Kind() Kind
	// identify checks the fields that identify the record.
	identify() error
	// normalize checks the other fields and puts them in canonical form, so
	// that records which mean the same are equal.
	normalize() error
}

// Change writes a record, or removes the one that it identifies.
type Change struct {
	Record Record
	Delete bool
}

// Domain is the level below the system.
type Domain struct {
	ID        string     `json:"id"`
	Name      string     `json:"name,omitzero"`
	Disabled  Disabled   `json:"enabled"`
	Workspace *Workspace `json:"workspace,omitzero"`
}

// Project lies below its parent or, with none, below its domain.
type Project struct {
	ID       string   `json:"id"`
	Name     string   `json:"name,omitzero"`
	DomainID string   `json:"domain_id"`
	ParentID string   `json:"parent_id,omitzero"`
	Disabled Disabled `json:"enabled"`
}

// Parent is the target directly above p.
func (p *Project) Parent() Target {
	if p.ParentID == "" {
		return Target{DomainTarget, p.DomainID}
	}
	return Target{ProjectTarget, p.ParentID}
}

// User is who a credential names.
type User struct {
	ID       string   `json:"id"`
	Name     string   `json:"name,omitzero"`
	DomainID string   `json:"domain_id"`
	Disabled Disabled `json:"enabled"`
}

// Group holds grants for its members.
type Group struct {
	ID       string `json:"id"`
	Name     string `json:"name,omitzero"`
	DomainID string `json:"domain_id"`
}

// Membership puts a user in a group.
type Membership struct {
	GroupID   string  `json:"group_id"`
	UserID    string  `json:"user_id"`
	ExpiresAt Instant `json:"expires_at,omitzero"`
}

// Operation registers something that can be permitted.
type Operation struct {
	Name       Pattern  `json:"name"`
	Aliases    []string `json:"aliases,omitempty"`
	Privileged bool     `json:"privileged,omitzero"`
}

// Role is a named set of permissions and further roles.
type Role struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	DomainID    string    `json:"domain_id,omitzero"`
	Implies     []string  `json:"implies,omitempty"`
	Permissions []Pattern `json:"permissions,omitempty"`
}

// Grant gives an actor a role, or a lone permission, on a target.
type Grant struct {
	Actor      Actor   `json:"actor"`
	RoleID     string  `json:"role_id,omitzero"`
	Permission Pattern `json:"permission,omitzero"`
	Target     Target  `json:"target"`
	Reach      Reach   `json:"reach,omitzero"`
	ExpiresAt  Instant `json:"expires_at,omitzero"`
}

// ServiceGrant lets a service act for a user on one project.
type ServiceGrant struct {
	ID        string   `json:"id"`
	UserID    string   `json:"user_id"`
	Grantee   string   `json:"grantee"`
	ProjectID string   `json:"project_id"`
	RoleIDs   []string `json:"role_ids"`
}

// Revocation ends one token, by JTI, or all that a user held at IssuedBefore.
type Revocation struct {
	JTI          string  `json:"jti,omitzero"`
	ExpiresAt    Instant `json:"expires_at,omitzero"`
	UserID       string  `json:"user_id,omitzero"`
	IssuedBefore Instant `json:"issued_before,omitzero"`
	// UserDeleted marks a revocation that outlives its user, so that the
	// user's tokens stay dead when the id is used again.
	UserDeleted bool `json:"user_deleted,omitzero"`
}

// Tighten makes r at least as strict as other, which has the same identity.
func (r *Revocation) Tighten(other *Revocation) {
	r.ExpiresAt = max(r.ExpiresAt, other.ExpiresAt)
	r.IssuedBefore = max(r.IssuedBefore, other.IssuedBefore)
	r.UserDeleted = r.UserDeleted || other.UserDeleted
}

// Issuer is trusted to name the users inside SpeaksFor.
type Issuer struct {
	Iss       string         `json:"iss"`
	Audience  string         `json:"audience"`
	SpeaksFor []Target       `json:"speaks_for"`
	JWKS      jsontext.Value `json:"jwks,omitzero"`
	JWKSURI   string         `json:"jwks_uri,omitzero"`
}

// Caller is a service that may ask about Targets and all below them.
type Caller struct {
	SpiffeID     string   `json:"spiffe_id"`
	Class        string   `json:"class"`
	Targets      []Target `json:"targets"`
	UserID       string   `json:"user_id,omitzero"`
	AssertsChain bool     `json:"asserts_chain,omitzero"`
	MayInspect   bool     `json:"may_inspect,omitzero"`
	Disabled     Disabled `json:"enabled"`
}

// NameOf returns the name that people know a record by, or "".
func NameOf(record Record) string {
	switch r := record.(type) {
	case *Domain:
		return r.Name
	case *Project:
		return r.Name
	case *User:
		return r.Name
	case *Group:
		return r.Name
	case *Role:
		return r.Name
	case *Service:
		return r.Name
	}
	return ""
}

// The traffic classes that every deployment has.
const (
	ClassCore        = "core"
	ClassIntegration = "integration"
)

// Kind implements Record.
func (*Domain) Kind() Kind { return KindDomain }

// Kind implements Record.
func (*Project) Kind() Kind { return KindProject }

// Kind implements Record.
func (*User) Kind() Kind { return KindUser }

// Kind implements Record.
func (*Group) Kind() Kind { return KindGroup }

// Kind implements Record.
func (*Membership) Kind() Kind { return KindMembership }

// Kind implements Record.
func (*Operation) Kind() Kind { return KindOperation }

// Kind implements Record.
func (*Role) Kind() Kind { return KindRole }

// Kind implements Record.
func (*Grant) Kind() Kind { return KindGrant }

// Kind implements Record.
func (*ServiceGrant) Kind() Kind { return KindServiceGrant }

// Kind implements Record.
func (*Revocation) Kind() Kind { return KindRevocation }

// Kind implements Record.
func (*Issuer) Kind() Kind { return KindIssuer }

// Kind implements Record.
func (*Caller) Kind() Kind { return KindCaller }
