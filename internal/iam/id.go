// Package iam holds Corbel's vocabulary: ids, targets, operations, the state
// records and their JSON form, and versions. It does no I/O.
package iam

import (
	"errors"
	"fmt"
	"strings"
)

// MaxIDBytes bounds every id, name and operation.
const MaxIDBytes = 512

// CheckID reports why s cannot be an id. Ids are opaque, but hold no control
// characters, which leaves those free to separate the parts of a stored key.
func CheckID(s string) error {
	switch {
	case s == "":
		return errors.New("is required")
	case len(s) > MaxIDBytes:
		return fmt.Errorf("is longer than %d bytes", MaxIDBytes)
	}
	for i := range len(s) {
		if s[i] < ' ' || s[i] == 0x7f {
			return fmt.Errorf("%q holds a control character", s)
		}
	}
	return nil
}

// TargetKind says which level of the hierarchy a Target names.
type TargetKind uint8

// The levels of the hierarchy. The zero value names nothing.
const (
	SystemTarget TargetKind = iota + 1
	DomainTarget
	ProjectTarget
)

// Prefix is what stands before the id in a target's text form.
func (k TargetKind) Prefix() string {
	return [...]string{"", "system", "domain:", "project:"}[k]
}

// Target is a place where access is granted and asked about.
type Target struct {
	Kind TargetKind
	ID   string
}

// System is the root of the hierarchy.
var System = Target{Kind: SystemTarget}

// ParseTarget reads "system", "domain:ID" or "project:ID".
func ParseTarget(s string) (Target, error) {
	if s == SystemTarget.Prefix() {
		return System, nil
	}
	for _, kind := range [...]TargetKind{ProjectTarget, DomainTarget} {
		if id, ok := strings.CutPrefix(s, kind.Prefix()); ok && CheckID(id) == nil {
			return Target{kind, id}, nil
		}
	}
	return Target{}, fmt.Errorf("%.80q is not a target: write system, domain:ID or project:ID", s)
}

func (t Target) String() string { return t.Kind.Prefix() + t.ID }

// MarshalText implements encoding.TextMarshaler.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Target) UnmarshalText(b []byte) (err error) {
	*t, err = ParseTarget(string(b))
	return err
}

// TargetSet is a set of targets, each standing for itself and all below it.
type TargetSet map[Target]bool

// NewTargetSet returns the set of targets; it is never nil.
func NewTargetSet(targets []Target) TargetSet {
	set := make(TargetSet, len(targets))
	for _, t := range targets {
		set[t] = true
	}
	return set
}

// ActorKind says whether an Actor is a user or a group.
type ActorKind uint8

// The kinds of actor. The zero value names nobody.
const (
	UserActor ActorKind = iota + 1
	GroupActor
)

func (k ActorKind) prefix() string { return [...]string{"", "user:", "group:"}[k] }

// Actor is who holds a grant.
type Actor struct {
	Kind ActorKind
	ID   string
}

// ParseActor reads "user:ID" or "group:ID".
func ParseActor(s string) (Actor, error) {
	for _, kind := range [...]ActorKind{UserActor, GroupActor} {
		if id, ok := strings.CutPrefix(s, kind.prefix()); ok && CheckID(id) == nil {
			return Actor{kind, id}, nil
		}
	}
	return Actor{}, fmt.Errorf("%.80q is not an actor: write user:ID or group:ID", s)
}

func (a Actor) String() string { return a.Kind.prefix() + a.ID }

// MarshalText implements encoding.TextMarshaler.
func (a Actor) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Actor) UnmarshalText(b []byte) (err error) {
	*a, err = ParseActor(string(b))
	return err
}
