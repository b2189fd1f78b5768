package store

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"iter"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Range is the keys from Start up to, but not including, End.
type Range struct{ Start, End string }

// Prefix is the range of the keys that begin with prefix, whose last byte must
// not be 0xff.
func Prefix(prefix string) Range {
	end := []byte(prefix)
	end[len(end)-1]++
	return Range{prefix, string(end)}
}

// After is the part of r that follows key.
func (r Range) After(key string) Range { return Range{max(r.Start, key+"\x00"), r.End} }

// Reader reads the state at one index. A read that fails finds nothing and
// sets Err, so nothing that was read may be acted on until Err has been checked.
type Reader interface {
	Get(key string) (value string, ok bool)
	Scan(Range) iter.Seq2[string, string]
	Err() error
}

// reader implements Reader on a snapshot or a batch, for one goroutine.
type reader struct {
	source pebble.Reader
	// Opening an iterator costs far more than a seek, so they are kept: one for
	// a long run of Gets, and one for each scan in progress at once.
	points *pebble.Iterator
	idle   []*pebble.Iterator
	gets   int
	key    []byte
	err    error
}

func (r *reader) fail(err error) bool {
	r.err = cmp.Or(r.err, err)
	return r.err != nil
}

func (r *reader) Err() error { return r.err }

// fewGets is how many keys are read one by one. A long run is much faster on
// one iterator, though that has to step over each past version of a deleted key.
const fewGets = 64

func (r *reader) Get(key string) (string, bool) {
	r.key = append(r.key[:0], key...)
	if r.gets++; r.gets <= fewGets {
		value, closer, err := r.source.Get(r.key)
		if err != nil {
			if !errors.Is(err, pebble.ErrNotFound) {
				r.fail(err)
			}
			return "", false
		}
		text := string(value)
		return text, !r.fail(closer.Close())
	}
	if r.points == nil {
		var err error
		if r.points, err = r.source.NewIter(nil); r.fail(err) {
			return "", false
		}
	}
	if !r.points.SeekPrefixGE(r.key) {
		r.fail(r.points.Error())
		return "", false
	}
	value, err := r.points.ValueAndErr()
	return string(value), !r.fail(err)
}

func (r *reader) Scan(span Range) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		if span.Start >= span.End {
			return
		}
		if len(r.idle) == 0 {
			it, err := r.source.NewIter(nil)
			if err != nil {
				r.fail(err)
				return
			}
			r.idle = append(r.idle, it)
		}
		it := r.idle[len(r.idle)-1]
		r.idle = r.idle[:len(r.idle)-1]
		defer func() { r.idle = append(r.idle, it) }()
		it.SetBounds([]byte(span.Start), []byte(span.End))
		for it.First(); it.Valid(); it.Next() {
			value, err := it.ValueAndErr()
			if r.fail(err) || !yield(string(it.Key()), string(value)) {
				return
			}
		}
		r.fail(it.Error())
	}
}

func (r *reader) close() error {
	if r.points != nil {
		r.fail(r.points.Close())
	}
	for _, it := range r.idle {
		r.fail(it.Close())
	}
	r.points, r.idle = nil, nil
	return r.err
}

// Snapshot is a Reader of the state as it was when the snapshot was taken. It
// is for one goroutine.
type Snapshot struct{ reader }

// Snapshot returns the state as of now. The caller must Close it.
func (s *Store) Snapshot() *Snapshot { return &Snapshot{reader{source: s.db.NewSnapshot()}} }

// Read calls read on a snapshot. A failed read outranks whatever was concluded from it.
func (s *Store) Read(read func(*Snapshot) error) error {
	snap := s.Snapshot()
	err := read(snap)
	return cmp.Or(snap.Close(), err)
}

// Close releases the snapshot, and returns the first error of any read.
func (s *Snapshot) Close() error { return cmp.Or(s.close(), s.source.Close()) }

// EntryID names a log entry.
type EntryID struct{ Index, Term uint64 }

func (id EntryID) encode() []byte { return numbers(id.Index, id.Term) }

func (r *reader) entryID(key string) EntryID {
	value, _ := r.Get(key)
	return EntryID{number(value, 0), number(value, 1)}
}

// Applied is the last entry that the snapshot includes; zero if it has no state.
func (s *Snapshot) Applied() EntryID { return s.entryID(keyApplied) }

// History is a line of history. A restore or a recovery begins a new one, in
// the same lineage.
type History struct {
	ID      string    `json:"id"`
	Lineage string    `json:"lineage"`
	BegunAt time.Time `json:"begun_at"`
}

// Supersedes reports whether h was begun to take the place of other.
func (h History) Supersedes(other History) bool {
	return h.Lineage == other.Lineage && h.BegunAt.After(other.BegunAt)
}

// History returns the snapshot's; zero if it has no state.
func (s *Snapshot) History() (h History) {
	if value, ok := s.Get(keyHistory); ok {
		s.fail(json.Unmarshal([]byte(value), &h))
	}
	return h
}

// Membership returns the encoded membership.
func (s *Snapshot) Membership() []byte {
	value, _ := s.Get(keyMembership)
	return []byte(value)
}

// Peek reads one key of the present state. A read that fails finds nothing, so
// it suits only a key whose absence makes the caller wait or refuse.
func (s *Store) Peek(key string) (string, bool) { return (&reader{source: s.db}).Get(key) }
