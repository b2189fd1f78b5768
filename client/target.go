package client

import "github.com/corbel-iam/corbel/internal/iam"

// Target is a place where access is granted: a project, a domain or the system.
// Targets are comparable. The zero value is no place, and a check of it is refused.
type Target struct{ place iam.Target }

// Project returns the project with an id.
func Project(id string) Target { return Target{iam.Target{Kind: iam.ProjectTarget, ID: id}} }

// Domain returns the domain, or the workspace, with an id.
func Domain(id string) Target { return Target{iam.Target{Kind: iam.DomainTarget, ID: id}} }

// System returns the root, above all domains.
func System() Target { return Target{iam.System} }

// ParseTarget reads "system", "domain:ID" or "project:ID".
func ParseTarget(text string) (Target, error) {
	place, err := iam.ParseTarget(text)
	return Target{place}, err
}

// ProjectID returns the id of a project, and false for any other target.
func (t Target) ProjectID() (string, bool) { return t.id(iam.ProjectTarget) }

// DomainID returns the id of a domain, and false for any other target.
func (t Target) DomainID() (string, bool) { return t.id(iam.DomainTarget) }

func (t Target) id(kind iam.TargetKind) (string, bool) {
	if t.place.Kind != kind {
		return "", false
	}
	return t.place.ID, true
}

// String returns the form that [ParseTarget] reads.
func (t Target) String() string { return t.place.String() }

// MarshalText implements [encoding.TextMarshaler].
func (t Target) MarshalText() ([]byte, error) { return t.place.MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Target) UnmarshalText(text []byte) error { return t.place.UnmarshalText(text) }
