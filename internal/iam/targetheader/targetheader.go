// Package targetheader reads OpenStack-Target, the header in which a request
// says where it means to act.
package targetheader

import (
	"errors"
	"fmt"

	"github.com/dunglas/httpsfv"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Name is the header's name.
const Name = "OpenStack-Target"

const usage = `write one of project="ID", domain="ID" and system-scope="all"`

// The errors quote nothing of the header, so all may be logged.
var (
	// ErrAbsent means that the request has no such header.
	ErrAbsent    = errors.New(Name + " is required: " + usage)
	errSyntax    = errors.New(Name + " is not an RFC 8941 dictionary: " + usage)
	errNoTarget  = errors.New(Name + " names no target: " + usage)
	errAmbiguous = errors.New(Name + " names more than one target: " + usage)
)

var kinds = map[string]iam.TargetKind{"project": iam.ProjectTarget, "domain": iam.DomainTarget, "system-scope": iam.SystemTarget}

// Parse reads the header's lines, which must name exactly one target. As in
// RFC 8941, unknown keys and parameters are ignored, and the last of a repeated key counts.
func Parse(lines []string) (iam.Target, error) {
	if len(lines) == 0 {
		return iam.Target{}, ErrAbsent
	}
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return iam.Target{}, errSyntax
	}
	var named string
	for _, key := range dictionary.Names() {
		if _, known := kinds[key]; known && named != "" {
			return iam.Target{}, errAmbiguous
		} else if known {
			named = key
		}
	}
	member, found := dictionary.Get(named)
	if !found {
		return iam.Target{}, errNoTarget
	}
	switch kind, id := kinds[named], text(member); {
	case kind == iam.SystemTarget && id == "all":
		return iam.System, nil
	case kind != iam.SystemTarget && iam.CheckID(id) == nil:
		return iam.Target{Kind: kind, ID: id}, nil
	}
	return iam.Target{}, fmt.Errorf("%s has an unusable %s: %s", Name, named, usage)
}

// text returns a string or a token, and "" for any other value. A number is no
// id, since 007 and 7 would be one.
func text(member httpsfv.Member) string {
	item, _ := member.(httpsfv.Item)
	switch value := item.Value.(type) {
	case string:
		return value
	case httpsfv.Token:
		return string(value)
	}
	return ""
}
