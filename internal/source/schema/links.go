package schema

import (
	"iter"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Ref is one record's reference to another.
type Ref struct {
	// Field is where the reference stands, and Key what it refers to.
	Field, Key string
	// Linked is false where the record's own key starts with what it refers
	// to, and serves as the link; and for the system, which is never deleted.
	Linked bool
}

// Refs appends the references of a stored record.
func Refs(refs []Ref, key, value string) ([]Ref, error) {
	switch key[:1] {
	case tagMembership:
		user, group, _ := parts(key)
		return append(refs, Ref{"user_id", user, false}, Ref{"group_id", group, true}), nil
	case tagGrant:
		target, actor, right := parts(key)
		if refs = append(refs, Ref{"target", target, false}, Ref{"actor", actor, true}); strings.HasPrefix(right, tagRole) {
			refs = append(refs, Ref{"role_id", right, true})
		}
		return refs, nil
	}
	record, err := Decode(key, value)
	return refsOf(refs, record), err
}

func refsOf(refs []Ref, record iam.Record) []Ref {
	ids := func(field, tag string, ids ...string) {
		for _, id := range ids {
			if id != "" {
				refs = append(refs, Ref{field, tag + id, true})
			}
		}
	}
	targets := func(field string, targets ...iam.Target) {
		for _, t := range targets {
			refs = append(refs, Ref{field, TargetKey(t), t != iam.System})
		}
	}
	switch r := record.(type) {
	case *iam.Project:
		ids("domain_id", tagDomain, r.DomainID)
		ids("parent_id", tagProject, r.ParentID)
	case *iam.User:
		ids("domain_id", tagDomain, r.DomainID)
	case *iam.Group:
		ids("domain_id", tagDomain, r.DomainID)
	case *iam.Role:
		ids("domain_id", tagDomain, r.DomainID)
		ids("implies", tagRole, r.Implies...)
	case *iam.ServiceGrant:
		ids("user_id", tagUser, r.UserID)
		ids("project_id", tagProject, r.ProjectID)
		ids("role_ids", tagRole, r.RoleIDs...)
	case *iam.Issuer:
		targets("speaks_for", r.SpeaksFor...)
	case *iam.Caller:
		targets("targets", r.Targets...)
		ids("user_id", tagUser, r.UserID)
	case *iam.Endpoint:
		ids("service_id", tagService, r.ServiceID)
	case *iam.Route:
		ids("domain_id", tagDomain, r.DomainID)
		homes := r.Homes()
		for i, home := range homes {
			if home != iam.InRaft && !slices.Contains(homes[:i], home) {
				ids([...]string{"identity", "projects", "assignments"}[i], tagStore, string(home))
			}
		}
	case *iam.Mirror:
		ids("id", tagStore, string(r.ID))
	case *iam.Tenure:
		ids("workspace_id", tagDomain, r.WorkspaceID)
	case *iam.APIKey:
		ids("workspace_id", tagDomain, r.WorkspaceID)
		ids("user_id", tagUser, r.UserID)
		ids("parent_id", tagAPIKey, r.ParentID)
	case *iam.Invite:
		ids("workspace_id", tagDomain, r.WorkspaceID)
		ids("created_by", tagUser, r.CreatedBy)
		ids("key_id", tagAPIKey, r.KeyID)
	}
	return refs
}

// LinkKey is the key of the link from the record under from to that under to.
// Links sort by to, then by from.
func LinkKey(to, from string) string { return tagLink + to + linkSeparator + from }

// GrantsOn is the range of the grants on a target.
func GrantsOn(t iam.Target) store.Range { return store.Prefix(tagGrant + TargetKey(t) + separator) }

// GrantsOnTo is the range of one actor's grants on a target.
func GrantsOnTo(t iam.Target, a iam.Actor) store.Range { return store.Prefix(grantPrefix(t, a)) }

// MembershipsOf is the range of a user's memberships.
func MembershipsOf(userID string) store.Range {
	return store.Prefix(tagMembership + tagUser + userID + separator)
}

// ownPrefix starts the keys of the records that refer to the one under key with no link, or is "".
func ownPrefix(key string) string {
	switch key[:1] {
	case tagSystem, tagDomain, tagProject:
		return tagGrant + key + separator
	case tagUser:
		return tagMembership + key + separator
	}
	return ""
}

// Narrow returns the part of span, which holds one kind, where records that refer
// to the one under key can be, and whether all there do.
func Narrow(span store.Range, key string) (_ store.Range, all bool) {
	own := ownPrefix(key)
	if own == "" || own[0] != span.Start[0] {
		return span, false
	}
	return store.Range{Start: max(span.Start, own), End: min(span.End, store.Prefix(own).End)}, true
}

// Referrers yields, in order, the keys within span of the records that refer to
// the one under key.
func Referrers(r store.Reader, key string, span store.Range) iter.Seq[string] {
	own := ownPrefix(key)
	return func(yield func(string) bool) {
		links := func(start, end string) bool {
			if start >= end {
				return true
			}
			for link := range r.Scan(store.Range{Start: LinkKey(key, start), End: LinkKey(key, end)}) {
				if _, from, _ := strings.Cut(link, linkSeparator); !yield(from) {
					return false
				}
			}
			return true
		}
		if own == "" {
			links(span.Start, span.End)
			return
		}
		unlinked := store.Prefix(own)
		if !links(span.Start, min(span.End, unlinked.Start)) {
			return
		}
		for from := range r.Scan(store.Range{Start: max(span.Start, unlinked.Start), End: min(span.End, unlinked.End)}) {
			if !yield(from) {
				return
			}
		}
		links(max(span.Start, unlinked.End), span.End)
	}
}
