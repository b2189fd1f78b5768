package iam

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Instant is a moment, to the microsecond. The zero value means "none": no
// date that can be written down maps to it, so a very old expiry never reads
// as "does not expire".
type Instant int64

const instantOrigin = 1 << 60

// Now returns the present.
func Now() Instant { return InstantOf(time.Now()) }

// InstantOf converts t.
func InstantOf(t time.Time) Instant { return InstantOfMicros(t.UnixMicro()) }

// InstantOfMicros converts microseconds since 1970.
func InstantOfMicros(micros int64) Instant { return Instant(micros + instantOrigin) }

// Time converts i, in UTC.
func (i Instant) Time() time.Time { return time.UnixMicro(int64(i) - instantOrigin).UTC() }

// Lapsed reports whether an expiry of i has been reached at now.
func (i Instant) Lapsed(now Instant) bool { return i != 0 && i <= now }

// MarshalText implements encoding.TextMarshaler.
func (i Instant) MarshalText() ([]byte, error) { return i.Time().MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Instant) UnmarshalText(b []byte) error {
	t, err := time.Parse(time.RFC3339, strings.Replace(string(b), " ", "T", 1)) // RFC 3339 allows either
	if year := t.UTC().Year(); err != nil || year < 0 || year > 9999 {
		return fmt.Errorf("%.80q is not a time with a zone, such as 2030-01-01T00:00:00Z", b)
	}
	*i = InstantOf(t)
	return nil
}

// Disabled is the inverse of a record's "enabled" field, so that leaving the
// field out means enabled. It rejects null, which other systems read as off.
type Disabled bool

// MarshalJSON implements json.Marshaler.
func (d Disabled) MarshalJSON() ([]byte, error) { return strconv.AppendBool(nil, !bool(d)), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Disabled) UnmarshalJSON(b []byte) error {
	switch jsontext.Value(b).Kind() {
	case 't':
		*d = false
	case 'f':
		*d = true
	default:
		return errors.New("must be true or false")
	}
	return nil
}

// Reach says which targets a grant covers. It is a set of two bits.
type Reach uint8

// The reaches of a grant.
const (
	Self    Reach = 1
	Below   Reach = 2
	Subtree       = Self | Below
)

var reachNames = [...]string{Self: "self", Below: "below", Subtree: "subtree"}

func (r Reach) String() string { return reachNames[r] }

// MarshalText implements encoding.TextMarshaler.
func (r Reach) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Reach) UnmarshalText(b []byte) error {
	for reach := Self; reach <= Subtree; reach++ {
		if string(b) == reach.String() {
			*r = reach
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a reach: write self, below or subtree", b)
}
