package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Op puts a key, or deletes it.
type Op struct {
	Key, Value string
	Delete     bool
}

// Ops is a run of operations in ascending order of key. Each is encoded as the
// length it shares with the key before, the rest of its key, and its value.
type Ops struct {
	data, last []byte
}

// Add appends op.
func (o *Ops) Add(op Op) error {
	if op.Key <= string(o.last) || op.Key < firstStateKey || op.Key >= endOfKeys {
		return fmt.Errorf("key %q is reserved or out of order", op.Key)
	}
	o.add(op.Key, op.Value, op.Delete)
	return nil
}

func (o *Ops) add[Text string | []byte](key, value Text, remove bool) {
	shared := 0
	for limit := min(len(o.data), len(o.last), len(key)); shared < limit && o.last[shared] == key[shared]; {
		shared++
	}
	o.data = binary.AppendUvarint(o.data, uint64(shared)<<1|flag(remove))
	o.data = appendText(appendText(o.data, key[shared:]), value)
	o.last = append(o.last[:shared], key[shared:]...)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Size is the length of the encoding.
func (o *Ops) Size() int { return len(o.data) }

// Continue empties o, to hold the operations that follow those it held.
func (o *Ops) Continue() { o.data = o.data[:0] }

func (o *Ops) each(visit visitor) error { return o.eachFrom(firstStateKey, visit) }

// eachFrom fails on a key below floor.
func (o *Ops) eachFrom(floor string, visit visitor) error {
	var key []byte
	for d := (decoder{data: o.data}); len(d.data) > 0; {
		head, suffix, value := d.uvarint(), d.bytes(), d.bytes()
		if d.bad || head>>1 > uint64(len(key)) {
			return errMalformedEntry
		}
		if key = append(key[:head>>1], suffix...); string(key) < floor {
			return errMalformedEntry
		}
		if err := visit(key, value, head&1 != 0); err != nil {
			return err
		}
	}
	return nil
}

// All yields the operations of a transaction that has been applied.
func (o *Ops) All() iter.Seq[Op] {
	return func(yield func(Op) bool) {
		// Applying them has shown that they decode, so only the stop can fail this.
		_ = o.each(func(key, value []byte, remove bool) error {
			if !yield(Op{string(key), string(value), remove}) {
				return errors.New("stopped")
			}
			return nil
		})
	}
}

// Step is a Txn's part in a write.
type Step uint8

// A write that fits one entry is a Write. A larger one is a run of Stage
// entries and then a Commit: it takes effect whole at the Commit, or not at all.
//
// A Hold opens the stage, of which there is one, and is repeated, with a Part
// of 1, as a sign of life. While it is open every other write fails, so the holder's plan stays
// good however long it takes. The holder's Write or Commit closes it, as do a
// Discard and a new term.
const (
	Write Step = iota + 1
	Hold
	Stage
	Commit
	Discard
)

// Txn is the content of a log entry.
type Txn struct {
	// ID lets the proposer recognize the entry.
	ID uint64
	// Term is the term in which it was proposed. It takes effect only if it was
	// logged in that same term, so once a later term is applied the proposer
	// knows that it never will, and can safely try again.
	Term uint64
	Step Step
	// StageID names the holder of the stage, and Part counts its entries before this one.
	StageID, Part uint64
	// Conditions were read at the index ReadAt.
	Conditions []Condition
	ReadAt     uint64
	Ops        Ops
}

var errMalformedEntry = errors.New("malformed log entry")

// Encode returns the entry's data.
func (t *Txn) Encode() []byte {
	b := make([]byte, 0, 64+96*len(t.Conditions)+t.Ops.Size())
	for _, n := range [...]uint64{format, t.ID, t.Term, uint64(t.Step), t.StageID, t.Part, t.ReadAt, uint64(len(t.Conditions))} {
		b = binary.AppendUvarint(b, n)
	}
	for _, c := range t.Conditions {
		b = appendText(appendText(appendText(b, c.Start), c.End), string(c.digest[:]))
	}
	return append(b, t.Ops.data...)
}

func decodeTxn(data []byte) (*Txn, error) {
	d := decoder{data: data}
	if err := checkFormat("it", d.uvarint()); err != nil {
		return nil, err
	}
	t := &Txn{ID: d.uvarint(), Term: d.uvarint(), Step: Step(d.uvarint()), StageID: d.uvarint(), Part: d.uvarint(), ReadAt: d.uvarint()}
	for n := d.uvarint(); n > 0 && !d.bad; n-- {
		c := Condition{Range: Range{string(d.bytes()), string(d.bytes())}}
		copy(c.digest[:], d.bytes())
		t.Conditions = append(t.Conditions, c)
	}
	if d.bad || t.Step < Write || t.Step > Discard {
		return nil, errMalformedEntry
	}
	t.Ops.data = d.data
	return t, nil
}

func appendText[Text string | []byte](b []byte, s Text) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

type decoder struct {
	data []byte
	bad  bool
}

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.data)
	if n <= 0 {
		d.bad = true
		return 0
	}
	d.data = d.data[n:]
	return v
}

func (d *decoder) bytes() []byte {
	n := d.uvarint()
	if n > uint64(len(d.data)) {
		d.bad = true
		return nil
	}
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}
