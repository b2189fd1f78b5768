package signin

import (
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// maxEmailBytes is the longest that an address can be.
const maxEmailBytes = 320

// Profile is what a token says of a person, beyond who they are.
type Profile struct {
	// Email is for display, and never identifies anyone.
	Email string
	// Workspace and Role are what the person starts with. Either may be empty.
	Workspace string
	Role      iam.WorkspaceRole
}

// Profile reads a token that has verified. A claim of another shape counts as absent.
func (o Options) Profile(token string) Profile {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded) // it has been read once already
	var p Profile
	unverified := unverifiedEmail(payload)
	for _, email := range slices.Concat(texts(payload, o.EmailClaim), texts(payload, "preferred_username")) {
		if len(email) <= maxEmailBytes && iam.CheckID(email) == nil && !strings.EqualFold(email, unverified) {
			p.Email = cmp.Or(p.Email, email)
		}
	}
	named := texts(payload, o.WorkspaceClaim)
	for _, group := range texts(payload, o.GroupsClaim) {
		if below, ok := strings.CutPrefix(group, o.GroupPrefix); ok && o.GroupPrefix != "" {
			id, _, _ := strings.Cut(below, "/")
			named = append(named, id)
		}
	}
	if len(named) > 0 && iam.CheckWorkspaceID(named[0]) == nil {
		p.Workspace = named[0]
	}
	for _, role := range texts(payload, o.RolesClaim) {
		p.Role = p.Role.Or(iam.WorkspaceRoleOf(iam.WorkspaceRolePrefix + role))
	}
	return p
}

// unverifiedEmail returns an address that the provider says it has not verified. Anyone
// could have typed it, and an admin goes by what the list of members shows.
func unverifiedEmail(payload []byte) string {
	var claims struct {
		Email    string         `json:"email"`
		Verified jsontext.Value `json:"email_verified"`
	}
	// Some providers put the boolean in quotes.
	if json.Unmarshal(payload, &claims) != nil || strings.Trim(string(claims.Verified), `"`) != "false" {
		return ""
	}
	return claims.Email
}

// texts returns the string, or the strings, of a claim. A name with dots is a
// claim of that very name, as some providers give, or else a path into objects.
func texts(object jsontext.Value, name string) []string {
	var members map[string]jsontext.Value
	if json.Unmarshal(object, &members) != nil {
		return nil
	}
	value, found := members[name]
	if !found {
		for outer, inner := range members {
			if rest, ok := strings.CutPrefix(name, outer+"."); ok {
				if found := texts(inner, rest); found != nil {
					return found
				}
			}
		}
		return nil
	}
	if value.Kind() == '"' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	var list []string
	if json.Unmarshal(value, &list) != nil {
		return nil
	}
	return list
}
