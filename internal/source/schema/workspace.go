package schema

import (
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Work that a write leaves for the leader, in the same commit.
const (
	// OutboxPrefix, before an event's id, holds a PendingEvent.
	OutboxPrefix = "t"
	// SweepPrefix, before the key of a deleted workspace's content, marks that it is still to be erased.
	SweepPrefix = "u"
)

// PendingEvent is an event that is not in the content store yet.
type PendingEvent struct {
	Tenant string    `json:"tenant"`
	Event  iam.Event `json:"event"`
}

// Seat is a user's place in a domain. It is a membership if the domain is a
// workspace, the user is enabled, and the seat has a role.
type Seat struct{ Workspace, User string }

// Grant returns the grant that gives the seat a role.
func (s Seat) Grant(role iam.WorkspaceRole) *iam.Grant {
	return &iam.Grant{
		Actor: iam.Actor{Kind: iam.UserActor, ID: s.User}, RoleID: role.ID(),
		Target: iam.Target{Kind: iam.DomainTarget, ID: s.Workspace}, Reach: iam.Subtree,
	}
}

// Tenure identifies the seat's tenure.
func (s Seat) Tenure() *iam.Tenure { return &iam.Tenure{WorkspaceID: s.Workspace, UserID: s.User} }

// Role returns the greatest role that the seat has, given the value of each key.
func (s Seat) Role(value func(key string) string) iam.WorkspaceRole {
	for _, role := range slices.Backward(iam.WorkspaceRoles) {
		if Seats(value(Key(s.Grant(role)))) {
			return role
		}
	}
	return ""
}

// Seats reports whether a grant with a stored value counts toward a seat: it is
// permanent, and reaches the domain itself.
func Seats(value string) bool { return len(value) == 1 && iam.Reach(value[0])&iam.Self != 0 }

// SeatOf returns the seat and role of the grant under key, or no role if that is
// any other grant.
func SeatOf(key string) (Seat, iam.WorkspaceRole) {
	if !strings.HasPrefix(key, tagGrant+tagDomain) {
		return Seat{}, ""
	}
	domain, actor, right := parts(key)
	if !strings.HasPrefix(actor, tagUser) || !strings.HasPrefix(right, tagRole) {
		return Seat{}, ""
	}
	return Seat{domain[1:], actor[1:]}, iam.WorkspaceRoleOf(right[1:])
}

// SeatsIn is the range of the grants on a domain to the users whose ids start with prefix.
func SeatsIn(workspace, prefix string) store.Range {
	return store.Prefix(tagGrant + tagDomain + workspace + separator + tagUser + prefix)
}

// DomainGrants is the range of the grants on domains.
var DomainGrants = store.Prefix(tagGrant + tagDomain)
