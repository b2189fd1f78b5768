package iam

import (
	"cmp"
	"fmt"
)

// APIKey is what gives an API key its force. Its hash is a secret, under the same id.
type APIKey struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspace_id"`
	// UserID is whom it acts as: its maker or, for a workspace key, a user of its own.
	UserID string `json:"user_id"`
	Label  string `json:"label,omitzero"`
	// Scopes, unless empty, is all that it may do of what its user may.
	Scopes    []Scope `json:"scopes,omitempty"`
	CreatedBy string  `json:"created_by"`
	CreatedAt Instant `json:"created_at"`
	ExpiresAt Instant `json:"expires_at,omitzero"`
	// ParentID is the key that it was made with, whose limits it shares.
	ParentID string `json:"parent_id,omitzero"`
	// Replaces is the key that it was rotated from, and ReplacedBy the one that it was rotated to.
	Replaces   string `json:"replaces,omitzero"`
	ReplacedBy string `json:"replaced_by,omitzero"`
}

// Kind implements Record.
func (*APIKey) Kind() Kind { return KindAPIKey }

func (k *APIKey) identify() error { return required("id", k.ID) }
func (k *APIKey) normalize() error {
	return cmp.Or(required("workspace_id", k.WorkspaceID), required("user_id", k.UserID), displayName(k.Label), valueSet("scopes", &k.Scopes))
}

// Scope is the operations of a role, or else those that match a pattern.
type Scope struct {
	Role    WorkspaceRole
	Pattern Pattern
}

var scopeNames = map[WorkspaceRole]string{Viewer: "read", Member: "write", Admin: "admin"}

// ParseScope reads "read", "write", "admin" or a pattern.
func ParseScope(s string) (Scope, error) {
	for role, name := range scopeNames {
		if s == name {
			return Scope{Role: role}, nil
		}
	}
	pattern, err := ParsePattern(s)
	if err != nil {
		return Scope{}, fmt.Errorf("a scope is read, write, admin or a pattern, and %w", err)
	}
	return Scope{Pattern: pattern}, nil
}

// Covers reports whether s, by its text alone, has all that other has.
func (s Scope) Covers(other Scope) bool {
	if other.Role != "" {
		return s.Role.Covers(other.Role) || s.Pattern == Everything
	}
	return s.Role == "" && s.Pattern.Covers(other.Pattern)
}

func (s Scope) String() string { return cmp.Or(scopeNames[s.Role], s.Pattern.String()) }

// MarshalText implements encoding.TextMarshaler.
func (s Scope) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Scope) UnmarshalText(b []byte) (err error) {
	*s, err = ParseScope(string(b))
	return err
}
