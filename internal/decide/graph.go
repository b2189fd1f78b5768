// Package decide is the evaluator. It is pure: the graph, the subject and the
// time arrive as arguments, and an answer with its reason comes back.
package decide

import "github.com/corbel-iam/corbel/internal/iam"

// Node is a Graph's handle for a target.
type Node uint32

// Missing stands for a target that does not exist.
const Missing = ^Node(0)

// Block is the most targets that Find is given at once.
const Block = 32

// Actor is a Graph's handle for a user or a group.
type Actor uint32

// Nobody stands for an actor that a Graph has not heard of.
const Nobody = ^Actor(0)

// Graph is the grant graph at one version. Its handles mean nothing to another Graph.
type Graph interface {
	// Policy returns the roles and operations.
	Policy() *Policy
	// User finds a user by id. RevokedUntil is set even if there is none, since another store may have the user.
	User(id string) (User, bool)
	// Memberships appends a user's memberships, lapsed or not, by ascending group.
	Memberships(dst []Membership, user Actor) []Membership
	// Find appends each target's node, or Missing. It takes up to Block targets,
	// so that it can fetch them side by side, with the grants of any actors that it is given.
	Find(dst []Node, targets []iam.Target, of *Actors) []Node
	// Place describes a node.
	Place(Node) Place
	// Grants appends the grants on a node, lapsed or not, that any of the actors
	// holds and whose reach includes side, which is iam.Self or iam.Below.
	Grants(dst []Grant, on Node, side iam.Reach, to *Actors) []Grant
	// Revoked reports whether a token's id is revoked.
	Revoked(jti string) bool
	// ServiceGrant finds a service grant by id, or returns nil.
	ServiceGrant(id string) *iam.ServiceGrant
	// APIKey finds an API key by id, or returns nil.
	APIKey(id string) *iam.APIKey
}

// User is what a decision needs of a user.
type User struct {
	Actor   Actor
	Domain  Node
	Enabled bool
	// RevokedUntil ends the tokens issued up to then; zero ends none.
	RevokedUntil iam.Instant
}

// Membership is one of a user's groups.
type Membership struct {
	Group     Actor
	ExpiresAt iam.Instant
}

// Place is a node's position in the hierarchy. The system has no Parent.
type Place struct {
	Target  iam.Target
	Parent  Node
	Enabled bool
}

// Grant is a right that an actor holds on a node.
type Grant struct {
	Actor     Actor
	Right     *Right
	ExpiresAt iam.Instant
}

// Right is what a grant gives: a role or else a lone permission. The zero
// Right gives nothing.
type Right struct {
	Role       *Role
	Permission iam.Pattern
}
