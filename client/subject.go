package client

import "unicode/utf8"

// Subject is who asks, in the form that they presented. The client passes it on
// untouched, for the node to verify. Printing or logging one shows no secret.
// The zero value is nobody, and a check of it is refused.
type Subject struct {
	kind subjectKind
	// secret is a pointer, which is all that fmt shows of it, even where a Subject
	// is an unexported field and String is out of reach.
	secret *string
}

// subjectKind is the member of a request's subject that holds the secret.
type subjectKind string

const (
	tokenKind     subjectKind = "credential"
	assertionKind subjectKind = "chain_assertion"
)

// Token returns the subject who presented a JWT.
func Token(jwt string) Subject { return Subject{tokenKind, &jwt} }

// ChainAssertion returns the subject of a signed chain assertion, for a service
// that may not pass the token itself on.
func ChainAssertion(assertion string) Subject { return Subject{assertionKind, &assertion} }

func (s Subject) String() string { return "[redacted]" }

// sendable reports whether a node would read s, and so decide about it.
func (s Subject) sendable() bool {
	return s.secret != nil && len(*s.secret) <= maxCredentialBytes && utf8.ValidString(*s.secret)
}
