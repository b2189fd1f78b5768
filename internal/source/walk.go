package source

import (
	"iter"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Walk is a View whose edges can be followed both ways, as explanations and
// listings need. It is for one goroutine at a time. A read that fails ends its
// sequence early, which Settle and Close report.
type Walk interface {
	View
	// NameOf returns the name in an actor's record.
	NameOf(iam.Actor) string
	// GrantsOn yields the grants on a target to actors of one kind, by ascending id, from the first past after.
	GrantsOn(on iam.Target, kind iam.ActorKind, after string) iter.Seq[*iam.Grant]
	// GrantsTo yields an actor's grants.
	GrantsTo(iam.Actor) iter.Seq[*iam.Grant]
	// Members yields the ids past after of a group's members, lapsed or not, in order.
	Members(groupID, after string) iter.Seq[string]
	// Children yields the targets directly below one, by ascending id, from the first past after.
	Children(of iam.Target, after string) iter.Seq[iam.Target]
	// Settle forgets every handle, so that the Walk can serve another request, and
	// returns the error of any read that failed.
	Settle() error
}
