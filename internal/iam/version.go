package iam

import (
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Position is a point in one store's line of history, written STORE:AT@HISTORY.
type Position struct{ Store, At, History string }

// The Store of a position in the Raft log, in PostgreSQL's log, and in OpenFGA's changelog.
const (
	RaftStore     = "raft"
	PostgresStore = "pg"
	OpenFGAStore  = "fga"
)

// RaftPosition is the position of a log index.
func RaftPosition(index uint64, history string) Position {
	return Position{RaftStore, strconv.FormatUint(index, 10), history}
}

// RaftIndex returns the log index of a Raft position.
func (p Position) RaftIndex() (uint64, bool) {
	index, err := strconv.ParseUint(p.At, 10, 64)
	return index, p.Store == RaftStore && err == nil
}

func (p Position) String() string { return p.Store + ":" + p.At + "@" + p.History }

var lsn = regexp.MustCompile(`^[[:xdigit:]]+(/[[:xdigit:]]+)?$`)

func parsePosition(s string) (Position, error) {
	var p Position
	var rest string
	p.Store, rest, _ = strings.Cut(s, ":")
	p.At, p.History, _ = strings.Cut(rest, "@")
	_, isRaft := p.RaftIndex()
	if !isRaft && (p.Store != PostgresStore || !lsn.MatchString(p.At)) && (p.Store != OpenFGAStore || p.At == "") || CheckID(p.History) != nil {
		return Position{}, fmt.Errorf("%.80q is not a position, such as raft:41@7c1e09ab", s)
	}
	return p, nil
}

// Positions is where one input of a decision stood, in each store it came from.
type Positions []Position

// MarshalText implements encoding.TextMarshaler.
func (ps Positions) MarshalText() ([]byte, error) {
	parts := make([]string, len(ps))
	for i, p := range ps {
		parts[i] = p.String()
	}
	return []byte(strings.Join(parts, ",")), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (ps *Positions) UnmarshalText(b []byte) error {
	*ps = nil
	for part := range strings.SplitSeq(string(b), ",") {
		p, err := parsePosition(part)
		if err != nil {
			return err
		}
		*ps = append(*ps, p)
	}
	return nil
}

// Version maps each input of a decision to its position.
type Version struct {
	Assignment Positions `json:"assignment,omitzero"`
	Identity   Positions `json:"identity,omitzero"`
	Registry   Positions `json:"registry,omitzero"`
}

// String returns v as JSON.
func (v Version) String() string {
	encoded, _ := json.Marshal(v) // a Version always encodes
	return string(encoded)
}

// Positions returns those of all inputs.
func (v Version) Positions() Positions { return slices.Concat(v.Assignment, v.Identity, v.Registry) }

// RaftIndex returns the index at which a Raft history includes v, or else a
// position of v's that it never will.
func (v Version) RaftIndex(history string) (highest uint64, foreign *Position) {
	for _, p := range v.Positions() {
		index, ok := p.RaftIndex()
		if !ok || p.History != history {
			return 0, &p
		}
		highest = max(highest, index)
	}
	return highest, nil
}

// VersionAt is the version of a state whose inputs all come from one store.
func VersionAt(p Position) Version {
	at := Positions{p}
	return Version{at, at, at}
}

// Split returns the part of v that is in Raft, and its positions in other stores.
func (v Version) Split() (inRaft Version, elsewhere Positions) {
	for _, input := range [...]Positions{v.Assignment, v.Identity, v.Registry} {
		for _, p := range input {
			if p.Store != RaftStore {
				elsewhere = append(elsewhere, p)
			}
		}
	}
	if elsewhere == nil {
		return v, nil
	}
	return Version{Assignment: slices.DeleteFunc(v.Positions(), func(p Position) bool { return p.Store != RaftStore })}, elsewhere
}
