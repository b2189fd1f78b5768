package store

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"iter"
)

// Condition holds while a key, or a range of keys, has the content that
// someone read. A Range with no End stands for the one key Start.
type Condition struct {
	Range
	digest [16]byte
}

// digester sums up a run of keys and values.
type digester struct{ hash hash.Hash }

func newDigester() digester { return digester{sha256.New()} }

func (d digester) add(key, value string) {
	_, _ = d.hash.Write(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(key))), uint64(len(value))))
	_, _ = io.WriteString(d.hash, key+value)
}

func (d digester) sum() [16]byte { return [16]byte(d.hash.Sum(nil)) }

func pointCondition(key, value string, found bool) Condition {
	c := Condition{Start: key}
	if found {
		sum := sha256.Sum256([]byte(value))
		c.digest = [16]byte(sum[:])
	}
	return c
}

func (c Condition) holds(r Reader) bool {
	if c.End == "" {
		value, found := r.Get(c.Start)
		return c == pointCondition(c.Start, value, found)
	}
	d := newDigester()
	for key, value := range r.Scan(c.Range) {
		d.add(key, value)
	}
	return c.digest == d.sum()
}

// maxRecordedReads bounds the keys that a transaction's conditions cover, and
// so the time that every node spends on checking them.
const maxRecordedReads = 20_000

// Recorder is a Reader that notes all it reads as conditions. A transaction
// that carries them takes effect only if whatever it was planned on still
// stands, rows that were absent included: transactions are serializable.
type Recorder struct {
	snapshot   *Snapshot
	conditions []Condition
	reads      int
}

// Record starts recording reads of s.
func (s *Snapshot) Record() *Recorder { return &Recorder{snapshot: s} }

// Get implements Reader.
func (r *Recorder) Get(key string) (string, bool) {
	value, found := r.snapshot.Get(key)
	if r.reads++; !r.Coarse() {
		r.conditions = append(r.conditions, pointCondition(key, value, found))
	}
	return value, found
}

// Scan implements Reader. A scan that stops early depends only on what it saw.
func (r *Recorder) Scan(span Range) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		d, seen := newDigester(), span
		for key, value := range r.snapshot.Scan(span) {
			if r.reads++; !r.Coarse() {
				d.add(key, value)
			}
			if !yield(key, value) {
				seen.End = key + "\x00"
				break
			}
		}
		if r.reads++; !r.Coarse() && seen.Start < seen.End {
			r.conditions = append(r.conditions, Condition{seen, d.sum()})
		}
	}
}

// Err implements Reader.
func (r *Recorder) Err() error { return r.snapshot.Err() }

// Coarse reports that too much was read to list, so that the only condition is
// that nothing at all has been written since.
func (r *Recorder) Coarse() bool { return r.reads > maxRecordedReads }

// Conditions returns what has been read.
func (r *Recorder) Conditions() []Condition {
	if r.Coarse() {
		value, found := r.snapshot.Get(keyLastWrite)
		return []Condition{pointCondition(keyLastWrite, value, found)}
	}
	return r.conditions
}
