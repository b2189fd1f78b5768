package schema

import (
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

// GrantsOnPast is the range of the grants on a target to the actors of after's kind whose ids follow its own.
func GrantsOnPast(t iam.Target, after iam.Actor) store.Range {
	return store.Range{Start: GrantsOnTo(t, after).End, End: store.Prefix(GrantsOn(t).Start + ActorKey(after)[:1]).End}
}

// MembershipsPast is the range of the memberships of the users whose ids follow userID.
func MembershipsPast(userID string) store.Range {
	return store.Range{Start: MembershipsOf(userID).End, End: OfKind(iam.KindMembership).End}
}
