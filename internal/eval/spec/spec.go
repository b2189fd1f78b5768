// Package spec is what tenants register: harnesses, datasets, judges and
// runtimes. A spec names secrets, and never holds one. It does no I/O.
package spec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Spec is any of the four.
type Spec interface {
	Name() Head
	// Check reports what is wrong with it, for its author.
	Check() error
}

// Head is what every spec has.
type Head struct {
	ID          string `json:"id" minLength:"1" maxLength:"100" doc:"Letters, digits, and . _ - between them."`
	Version     string `json:"version" minLength:"1" maxLength:"100" doc:"A semantic version, such as 1.0.0. What a version holds never changes."`
	Description string `json:"description,omitzero" maxLength:"2000" doc:"What it is for."`
}

// Name implements Spec.
func (h Head) Name() Head { return h }

var idShape = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?$`)

// CheckID reports why text cannot be the id of a spec, or the name of a secret.
func CheckID(field, text string) error {
	if !idShape.MatchString(text) {
		return fmt.Errorf("%s %.100q must be up to 100 letters and digits, with only . _ - between them", field, text)
	}
	return nil
}

func checkVersion(field, text string) error {
	if _, err := semver.StrictNewVersion(text); err != nil {
		return fmt.Errorf("%s %.100q is not a semantic version, such as 1.0.0", field, text)
	}
	return nil
}

func (h Head) check() error { return cmp.Or(CheckID("id", h.ID), checkVersion("version", h.Version)) }

// Latest stands for the greatest version that is no pre-release or, if all are, the greatest.
const Latest = "latest"

// SortVersions orders versions that have been checked, the least first, and returns the one that Latest stands for.
func SortVersions(versions []string) (latest string) {
	parsed := make(map[string]*semver.Version, len(versions))
	for _, v := range versions {
		parsed[v], _ = semver.StrictNewVersion(v)
	}
	slices.SortFunc(versions, func(x, y string) int { return cmp.Or(parsed[x].Compare(parsed[y]), strings.Compare(x, y)) })
	for _, v := range versions {
		if latest == "" || parsed[v].Prerelease() == "" || parsed[latest].Prerelease() != "" {
			latest = v
		}
	}
	return latest
}

// Ref names a version of a spec.
type Ref struct {
	ID      string `json:"id" minLength:"1" maxLength:"100" doc:"Its id." arg:""`
	Version string `json:"version,omitzero" maxLength:"100" default:"latest" doc:"A version, or latest." arg:""`
}

// Check reports why r could name nothing. field is where it stands.
func (r Ref) Check(field string) error {
	if r.Version == "" || r.Version == Latest {
		return CheckID(field+".id", r.ID)
	}
	return cmp.Or(CheckID(field+".id", r.ID), checkVersion(field+".version", r.Version))
}

func (r Ref) String() string { return r.ID + "@" + cmp.Or(r.Version, Latest) }

// ParseRef reads ID or ID@VERSION.
func ParseRef(text string) Ref {
	id, version, _ := strings.Cut(text, "@")
	return Ref{id, cmp.Or(version, Latest)}
}

// Pin is the very spec that a Ref stood for.
type Pin struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Owner   string `json:"owner" doc:"The workspace, or _shared."`
	Digest  string `json:"digest" doc:"Of its canonical content."`
}

// unused refuses fields that are set although a kind has no use for them, as they would look like they worked.
func unused(kind string, set map[string]bool) error {
	for _, field := range slices.Sorted(maps.Keys(set)) {
		if set[field] {
			return fmt.Errorf("%s does not go with the kind %s", field, kind)
		}
	}
	return nil
}

func checkURL(field, text string) error {
	if iam.WebURL(text) == nil {
		return fmt.Errorf("%s must be an http(s) URL with no password in it", field)
	}
	return nil
}

func optionalID(field, text string) error {
	if text == "" {
		return nil
	}
	return CheckID(field, text)
}

// Runtime is where a workspace's commands run.
type Runtime struct {
	Head
	runtimes.Spec
}

// Check implements Spec.
func (r Runtime) Check() error {
	return cmp.Or(r.check(), optionalID("credentialSecret", r.CredentialSecret), r.Spec.Check())
}
