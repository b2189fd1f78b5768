package client

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net/http"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// VersionHeader is the header in which a write returns its version.
const VersionHeader = "X-Corbel-Version"

const maxVersionBytes = 4 << 10

var errVersion = errors.New(`not a version that a write or a check returned, such as {"assignment":"raft:41@7c1e09ab"}`)

// Version names a state of Corbel's records. Its text and its JSON are the
// "version" of a write or a check. The zero value names none.
type Version struct{ text string }

// ParseVersion reads a version's JSON.
func ParseVersion(text string) (Version, error) {
	var inputs iam.Version
	compact := jsontext.Value(text)
	if len(text) > maxVersionBytes || json.Unmarshal(compact, &inputs) != nil || len(inputs.Positions()) == 0 || compact.Compact() != nil {
		return Version{}, errVersion
	}
	return Version{string(compact)}, nil
}

// VersionFrom reads [VersionHeader]. Without one it returns the zero Version.
func VersionFrom(header http.Header) (Version, error) {
	if text := header.Get(VersionHeader); text != "" {
		return ParseVersion(text)
	}
	return Version{}, nil
}

// IsZero reports whether v names no state.
func (v Version) IsZero() bool { return v.text == "" }

// String returns the form that [ParseVersion] reads, or "" for the zero Version.
func (v Version) String() string { return v.text }

// MarshalJSON writes the zero Version as null.
func (v Version) MarshalJSON() ([]byte, error) {
	if v.IsZero() {
		return []byte("null"), nil
	}
	return []byte(v.text), nil
}

// UnmarshalJSON reads null as the zero Version.
func (v *Version) UnmarshalJSON(text []byte) (err error) {
	if *v = (Version{}); string(text) != "null" {
		*v, err = ParseVersion(string(text))
	}
	return err
}

// and returns a version that is reached once both v and other are.
func (v Version) and(other Version) Version {
	switch {
	case v.IsZero():
		return other
	case other.IsZero() || other == v:
		return v
	}
	// Both have been parsed before, and positions always marshal.
	var a, b iam.Version
	_, _ = json.Unmarshal([]byte(v.text), &a), json.Unmarshal([]byte(other.text), &b)
	text, _ := json.Marshal(iam.Version{
		Assignment: latest(a.Assignment, b.Assignment), Identity: latest(a.Identity, b.Identity), Registry: latest(a.Registry, b.Registry),
	})
	return Version{string(text)}
}

// latest adds more to kept, less the positions that another is known to include.
func latest(kept, more iam.Positions) iam.Positions {
	includes := func(p, q iam.Position) bool {
		i, pIsRaft := p.RaftIndex()
		j, qIsRaft := q.RaftIndex()
		return p == q || pIsRaft && qIsRaft && p.History == q.History && i >= j
	}
	for _, p := range more {
		if !slices.ContainsFunc(kept, func(q iam.Position) bool { return includes(q, p) }) {
			kept = append(slices.DeleteFunc(kept, func(q iam.Position) bool { return includes(p, q) }), p)
		}
	}
	return kept
}

type minVersionKey struct{}

// WithMinVersion returns a context whose checks see the write that returned v,
// and any that ctx asked for already. They pass over the cache, and over what
// the memo holds from before. The zero Version asks for nothing more.
func WithMinVersion(ctx context.Context, v Version) context.Context {
	return context.WithValue(ctx, minVersionKey{}, minVersionOf(ctx).and(v))
}

func minVersionOf(ctx context.Context) Version {
	v, _ := ctx.Value(minVersionKey{}).(Version)
	return v
}
