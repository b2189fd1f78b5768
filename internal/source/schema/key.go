// Package schema lays the records out in a Raft group's keys and values.
//
// A record's key is a letter for its kind, then its identifying fields, joined
// by a zero byte. The letters follow iam.Kinds, so the order of keys is the
// order of an export. For each record that a record refers to there is also a
// link, which is how grants are listed by actor and how a delete finds whatever
// hangs on it.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	tagDomain       = "A"
	tagProject      = "B"
	tagUser         = "C"
	tagGroup        = "D"
	tagMembership   = "E" // key of the user, key of the group
	tagOperation    = "F"
	tagRole         = "G"
	tagGrant        = "H" // key of the target, key of the actor, key of the role or tagPermission
	tagServiceGrant = "I"
	tagRevocation   = "J" // tagToken or the key of the user
	tagIssuer       = "K"
	tagCaller       = "L"
	tagService      = "M"
	tagEndpoint     = "N"
	tagRetired      = "O"
	tagTenure       = "P" // key of the domain, key of the user
	tagAPIKey       = "Q"
	tagInvite       = "R"
	tagStore        = "S"
	tagRoute        = "T"
	tagMirror       = "U"

	tagSystem     = "@"
	tagPermission = "P"
	tagToken      = "T"
	tagLink       = "x" // key referred to, linkSeparator, key of the record

	separator     = "\x00"
	linkSeparator = "\x01"
)

// Other keys of the authorization group.
const (
	// Bundle is the built-in CA's roots in PEM, the one that signs first, and
	// CrossCert that root as signed by the one before. Both are public.
	Bundle    = "zbundle"
	CrossCert = "zcross"
	// SingleGroup is present if the sealed secrets are in this group too.
	SingleGroup = "zsingle"
)

// Records is the range of all records.
var Records = store.Range{Start: tagDomain, End: OfKind(iam.Kinds[len(iam.Kinds)-1]).End}

// OfKind is the range of the records of a kind.
func OfKind(kind iam.Kind) store.Range {
	return store.Prefix(string(rune(tagDomain[0]) + rune(slices.Index(iam.Kinds, kind))))
}

// KindOf returns the kind of the record under key, or "" for another key.
func KindOf(key string) iam.Kind {
	if key < Records.Start || key >= Records.End {
		return ""
	}
	return iam.Kinds[key[0]-tagDomain[0]]
}

// TargetKey is the key of a domain or a project. The system has one too,
// although no record is stored under it.
func TargetKey(t iam.Target) string {
	return [...]string{iam.SystemTarget: tagSystem, iam.DomainTarget: tagDomain, iam.ProjectTarget: tagProject}[t.Kind] + t.ID
}

// ActorKey is the key of a user or a group.
func ActorKey(a iam.Actor) string {
	return [...]string{iam.UserActor: tagUser, iam.GroupActor: tagGroup}[a.Kind] + a.ID
}

// Key returns the key that r's identifying fields give.
func Key(record iam.Record) string {
	switch r := record.(type) {
	case *iam.Domain:
		return tagDomain + r.ID
	case *iam.Project:
		return tagProject + r.ID
	case *iam.User:
		return tagUser + r.ID
	case *iam.Group:
		return tagGroup + r.ID
	case *iam.Membership:
		return tagMembership + tagUser + r.UserID + separator + tagGroup + r.GroupID
	case *iam.Operation:
		return tagOperation + r.Name.String()
	case *iam.Role:
		return tagRole + r.ID
	case *iam.Grant:
		if r.RoleID == "" {
			return grantPrefix(r.Target, r.Actor) + tagPermission + r.Permission.String()
		}
		return grantPrefix(r.Target, r.Actor) + tagRole + r.RoleID
	case *iam.ServiceGrant:
		return tagServiceGrant + r.ID
	case *iam.Revocation:
		if r.JTI != "" {
			return tagRevocation + tagToken + r.JTI
		}
		return tagRevocation + tagUser + r.UserID
	case *iam.Issuer:
		return tagIssuer + r.Iss
	case *iam.Caller:
		return tagCaller + r.SpiffeID
	case *iam.Service:
		return tagService + r.ID
	case *iam.Endpoint:
		return tagEndpoint + r.ID
	case *iam.RetiredWorkspace:
		return tagRetired + r.ID
	case *iam.Tenure:
		return tagTenure + tagDomain + r.WorkspaceID + separator + tagUser + r.UserID
	case *iam.APIKey:
		return tagAPIKey + r.ID
	case *iam.Invite:
		return tagInvite + r.ID
	case *iam.Store:
		return tagStore + string(r.ID)
	case *iam.Route:
		return tagRoute + r.DomainID
	case *iam.Mirror:
		return tagMirror + string(r.ID)
	}
	panic(fmt.Sprintf("schema: no key for %T", record))
}

func grantPrefix(on iam.Target, to iam.Actor) string {
	return tagGrant + TargetKey(on) + separator + ActorKey(to) + separator
}

var errMalformed = errors.New("the store holds a malformed record")

// Identify is the inverse of Key: it returns a record that has only its
// identifying fields.
func Identify(key string) (iam.Record, error) {
	if len(key) < 2 {
		return nil, errMalformed
	}
	switch id := key[1:]; key[:1] {
	case tagDomain:
		return &iam.Domain{ID: id}, nil
	case tagProject:
		return &iam.Project{ID: id}, nil
	case tagUser:
		return &iam.User{ID: id}, nil
	case tagGroup:
		return &iam.Group{ID: id}, nil
	case tagMembership:
		user, group, _ := parts(key)
		return &iam.Membership{UserID: strings.TrimPrefix(user, tagUser), GroupID: strings.TrimPrefix(group, tagGroup)}, nil
	case tagOperation:
		name, err := iam.ParsePattern(id)
		return &iam.Operation{Name: name}, err
	case tagRole:
		return &iam.Role{ID: id}, nil
	case tagGrant:
		return identifyGrant(key)
	case tagServiceGrant:
		return &iam.ServiceGrant{ID: id}, nil
	case tagRevocation:
		if jti, ok := strings.CutPrefix(id, tagToken); ok {
			return &iam.Revocation{JTI: jti}, nil
		}
		return &iam.Revocation{UserID: id[1:]}, nil
	case tagIssuer:
		return &iam.Issuer{Iss: id}, nil
	case tagCaller:
		return &iam.Caller{SpiffeID: id}, nil
	case tagService:
		return &iam.Service{ID: id}, nil
	case tagEndpoint:
		return &iam.Endpoint{ID: id}, nil
	case tagRetired:
		return &iam.RetiredWorkspace{ID: id}, nil
	case tagTenure:
		domain, user, _ := parts(key)
		return &iam.Tenure{WorkspaceID: strings.TrimPrefix(domain, tagDomain), UserID: strings.TrimPrefix(user, tagUser)}, nil
	case tagAPIKey:
		return &iam.APIKey{ID: id}, nil
	case tagInvite:
		return &iam.Invite{ID: id}, nil
	case tagStore:
		return &iam.Store{ID: iam.Home(id)}, nil
	case tagRoute:
		return &iam.Route{DomainID: id}, nil
	case tagMirror:
		return &iam.Mirror{ID: iam.Home(id)}, nil
	}
	return nil, errMalformed
}

// parts splits the key of a grant, a membership or a tenure into the keys it is made of.
func parts(key string) (first, second, third string) {
	first, rest, _ := strings.Cut(key[1:], separator)
	second, third, _ = strings.Cut(rest, separator)
	return first, second, third
}

// GivesRole reports whether the grant under key is of a role, and not of a lone permission.
func GivesRole(key string) bool {
	_, _, right := parts(key)
	return strings.HasPrefix(right, tagRole)
}

func identifyGrant(key string) (iam.Record, error) {
	target, actor, right := parts(key)
	if target == "" || actor == "" || right == "" {
		return nil, errMalformed
	}
	g := &iam.Grant{Target: iam.System, Actor: iam.Actor{Kind: iam.UserActor, ID: actor[1:]}}
	switch target[:1] {
	case tagDomain:
		g.Target = iam.Target{Kind: iam.DomainTarget, ID: target[1:]}
	case tagProject:
		g.Target = iam.Target{Kind: iam.ProjectTarget, ID: target[1:]}
	}
	if actor[:1] == tagGroup {
		g.Actor.Kind = iam.GroupActor
	}
	var err error
	if right[:1] == tagRole {
		g.RoleID = right[1:]
	} else {
		g.Permission, err = iam.ParsePattern(right[1:])
	}
	return g, err
}

// Describe names the record under key, for a message.
func Describe(key string) string {
	switch r, _ := Identify(key); r := r.(type) {
	case *iam.Membership:
		return fmt.Sprintf("the membership of user %q in group %q", r.UserID, r.GroupID)
	case *iam.Grant:
		right := r.RoleID
		if right == "" {
			right = r.Permission.String()
		}
		return fmt.Sprintf("the grant of %q to %q on %q", right, r.Actor, r.Target)
	case *iam.Tenure:
		return fmt.Sprintf("the tenure of user %q in workspace %q", r.UserID, r.WorkspaceID)
	case *iam.Revocation:
		return fmt.Sprintf("the revocation of %q", r.JTI+r.UserID)
	}
	return fmt.Sprintf("%s %q", KindOf(key), key[1:])
}
