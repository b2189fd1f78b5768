package iam

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Workspace marks a Domain as a tenant's. A domain has it from its first day, or never.
type Workspace struct {
	// Owner is the one member who may delete the workspace.
	Owner     string  `json:"owner,omitzero"`
	CreatedAt Instant `json:"created_at,omitzero"`
	// Open lets in the people whose identity provider names this workspace.
	Open bool `json:"open,omitzero"`
	// Logo is the digest of a logo in the content store.
	Logo string `json:"logo,omitzero"`
}

// Tenant returns the key of a workspace's content. It differs between two
// workspaces that had the same id, so neither can ever read the other's.
func (d *Domain) Tenant() string {
	return d.ID + "@" + strconv.FormatInt(d.Workspace.CreatedAt.Time().UnixMicro(), 36)
}

// MaxWorkspaceID bounds a workspace's id, so that it fits in a host name.
const MaxWorkspaceID = 63

var workspaceID = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$`)

// CheckWorkspaceID reports why s cannot be a workspace's id.
func CheckWorkspaceID(s string) error {
	if len(s) > MaxWorkspaceID || !workspaceID.MatchString(s) {
		return fmt.Errorf("%.80q cannot be a workspace's id: use up to %d of a-z, 0-9, - and _, with a letter or a digit at each end", s, MaxWorkspaceID)
	}
	return nil
}

// RetiredWorkspace keeps the id of a deleted workspace from being used again,
// since applications key their data by it.
type RetiredWorkspace struct {
	ID        string  `json:"id"`
	RetiredAt Instant `json:"retired_at,omitzero"`
}

// Tenure is when a user last joined a workspace, and last left it. It outlives
// the membership, and the user.
type Tenure struct {
	WorkspaceID string  `json:"workspace_id"`
	UserID      string  `json:"user_id"`
	AddedAt     Instant `json:"added_at,omitzero"`
	RemovedAt   Instant `json:"removed_at,omitzero"`
}

// Invite lets people join a workspace. The hash of its token is a secret, under the same id.
type Invite struct {
	ID          string        `json:"id"`
	WorkspaceID string        `json:"workspace_id"`
	Role        WorkspaceRole `json:"role"`
	CreatedBy   string        `json:"created_by"`
	// KeyID is the API key that it was made with.
	KeyID         string  `json:"key_id,omitzero"`
	CreatedAt     Instant `json:"created_at"`
	ExpiresAt     Instant `json:"expires_at"`
	MaxUses       int     `json:"max_uses,omitzero"`
	AcceptedCount int     `json:"accepted_count,omitzero"`
}

// Spent reports whether the invite has expired or been used up.
func (i *Invite) Spent(now Instant) bool {
	return i.ExpiresAt.Lapsed(now) || i.MaxUses != 0 && i.AcceptedCount >= i.MaxUses
}

// The ids of the users in OwnDomain start with one of these, and have a fixed length.
const (
	PersonPrefix  = "person_"
	KeyUserPrefix = "key_"

	personDigits  = 32
	keyUserDigits = 24
)

// PersonID returns the user id of whoever an identity provider calls sub.
func PersonID(issuer, sub string) string {
	sum := sha256.Sum256([]byte(issuer + "\x00" + sub))
	return PersonPrefix + hex.EncodeToString(sum[:personDigits/2])
}

// IsPerson reports whether a user id is one that PersonID gives.
func IsPerson(id string) bool { return shaped(id, PersonPrefix, personDigits) }

// IsKeyUser reports whether a user id is that of a workspace key.
func IsKeyUser(id string) bool { return shaped(id, KeyUserPrefix, keyUserDigits) }

func shaped(id, prefix string, digits int) bool {
	return len(id) == len(prefix)+digits && strings.HasPrefix(id, prefix)
}

// Kind implements Record.
func (*RetiredWorkspace) Kind() Kind { return KindRetiredWorkspace }

// Kind implements Record.
func (*Tenure) Kind() Kind { return KindTenure }

// Kind implements Record.
func (*Invite) Kind() Kind { return KindInvite }

func (r *RetiredWorkspace) identify() error  { return CheckWorkspaceID(r.ID) }
func (r *RetiredWorkspace) normalize() error { return nil }

func (t *Tenure) identify() error {
	return cmp.Or(required("workspace_id", t.WorkspaceID), required("user_id", t.UserID))
}
func (t *Tenure) normalize() error { return nil }

func (i *Invite) identify() error { return required("id", i.ID) }
func (i *Invite) normalize() error {
	return cmp.Or(required("workspace_id", i.WorkspaceID), required("created_by", i.CreatedBy), present("role", i.Role))
}
