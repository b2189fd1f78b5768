package iam

import (
	"fmt"
	"strings"
	"unicode"
)

// Wildcard stands for one whole segment of a Pattern.
const Wildcard = "*"

// Pattern is service:resource:verb, where any segment may be Wildcard. One
// without wildcards is an operation's name.
type Pattern struct{ Service, Resource, Verb string }

// Everything is the pattern *:*:*.
var Everything = Pattern{Wildcard, Wildcard, Wildcard}

// ParsePattern reads a permission.
func ParsePattern(s string) (Pattern, error) {
	parts := strings.SplitN(s, ":", 4)
	if len(parts) != 3 || CheckID(s) != nil {
		return Pattern{}, fmt.Errorf("%.80q is not of the form service:resource:verb", s)
	}
	for _, part := range parts {
		switch {
		case part == "" || strings.ContainsFunc(part, unicode.IsSpace):
			return Pattern{}, fmt.Errorf("%q has an empty segment or a space", s)
		case part != Wildcard && strings.Contains(part, Wildcard):
			return Pattern{}, fmt.Errorf("%q: * stands for a whole segment, never part of one", s)
		}
	}
	return Pattern{parts[0], parts[1], parts[2]}, nil
}

// Exact reports whether p has no wildcard.
func (p Pattern) Exact() bool {
	return p.Service != Wildcard && p.Resource != Wildcard && p.Verb != Wildcard
}

// Covers reports whether each segment of p is a wildcard or that of name.
func (p Pattern) Covers(name Pattern) bool {
	return (p.Service == Wildcard || p.Service == name.Service) &&
		(p.Resource == Wildcard || p.Resource == name.Resource) &&
		(p.Verb == Wildcard || p.Verb == name.Verb)
}

func (p Pattern) String() string { return p.Service + ":" + p.Resource + ":" + p.Verb }

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(b []byte) (err error) {
	*p, err = ParsePattern(string(b))
	return err
}
