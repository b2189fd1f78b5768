package client

import (
	"fmt"
	"slices"
	"time"
)

// Question asks whether an operation may be done on a target.
type Question struct {
	Target Target
	// Operation is a registered name, such as "compute:servers:delete", or an alias.
	Operation string
}

// Decision answers a Question. The zero value allows nothing.
type Decision struct {
	Question
	Allowed bool
	// Reason says why it is denied.
	Reason Reason
	// Via names grants that allow it, such as "role:member@project:web".
	Via []string
	// Roles holds the sorted names of the subject's effective roles on the target.
	Roles []string
	// User is the token's sub. It is verified if the operation is allowed, and
	// otherwise only claimed. It is empty for a chain assertion.
	User string
	// Version is the state that answered, and Age an upper bound on how old that
	// state was when the node or the cache answered.
	Version Version
	Age     time.Duration
	// Cached marks a decision that no node was asked for.
	Cached bool
}

// Err returns nil if the operation is allowed, and otherwise a [*Denial].
func (d Decision) Err() error {
	if d.Allowed {
		return nil
	}
	return &Denial{d.Question, d.Reason, d.Version}
}

// clone keeps what is remembered apart from what a caller may change.
func (d Decision) clone() Decision {
	d.Via, d.Roles = slices.Clone(d.Via), slices.Clone(d.Roles)
	return d
}

// Reason says why an operation is denied. A newer node may give others than these.
type Reason string

// The reasons for a denial.
const (
	// CredentialInvalid means that the token does not verify, has expired or is revoked.
	CredentialInvalid Reason = "credential_invalid"
	UnknownOperation  Reason = "unknown_operation"
	// NoGrant also covers a user or a target that is unknown or disabled.
	NoGrant           Reason = "no_grant"
	OutsideDelegation Reason = "outside_delegation"
	Restricted        Reason = "restricted"
)

// Denial is the error for an operation that is not allowed. It is final.
type Denial struct {
	Question
	Reason  Reason
	Version Version
}

func (d *Denial) Error() string {
	return fmt.Sprintf("corbel: %s is denied on %s: %s", d.Operation, d.Target, d.Reason)
}
