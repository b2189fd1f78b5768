// Package svid is a node's SPIFFE identity: its certificate on disk, the TLS
// settings made from it, and who is at the other end of a connection.
package svid

import (
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

// Role is the part that an identity plays in Corbel itself.
type Role uint8

// The roles. Any identity that is not one of Corbel's own is a Service.
const (
	Service Role = iota
	Voter
	Learner
	Operator
)

var rolePaths = [...]string{
	Voter:    "/corbel/storage/voter/",
	Learner:  "/corbel/storage/learner/",
	Operator: "/corbel/operator/",
}

// Path is what the path of every identity in the role starts with.
func (r Role) Path() string { return rolePaths[r] }

// IsNode reports whether the role is a voter's or a learner's.
func (r Role) IsNode() bool { return r == Voter || r == Learner }

// RoleOf returns the role of id.
func RoleOf(id spiffeid.ID) Role {
	for role := Voter; role <= Operator; role++ {
		if strings.HasPrefix(id.Path(), role.Path()) {
			return role
		}
	}
	return Service
}
