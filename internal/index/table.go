package index

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/corbel-iam/corbel/internal/packed"
)

var seed = maphash.MakeSeed()

// table interns ids as dense handles and keeps a row for each. Like a vector,
// it is copied by assignment.
//
// An id keeps its handle for good, even once its record is deleted, so a stale
// reference can never come to mean someone else. That also lets every copy
// share one hash table, which is only ever added to: a reader ignores the
// handles that are newer than its own rows.
type table[T any] struct {
	slots []atomic.Uint64 // hash<<32 | handle+1, or zero
	rows  vector[row[T]]
	ids   *packed.Strings
}

type row[T any] struct {
	id    string
	value T
}

func hash(id string) uint32 { return uint32(maphash.String(seed, id)) }

// find returns the handle and value of id, or a nil value.
func (t *table[T]) find(id string) (uint32, *T) { return t.findHashed(id, hash(id)) }

func (t *table[T]) findHashed(id string, h uint32) (uint32, *T) {
	for i := h; ; i++ {
		handle, ok := t.candidate(h, &i)
		if !ok {
			return 0, nil
		}
		if r := t.rows.at(handle); r.id == id {
			return handle, &r.value
		}
	}
}

// candidate moves i on to the next slot that has the hash h, and returns its handle.
func (t *table[T]) candidate(h uint32, i *uint32) (handle uint32, ok bool) {
	for ; t.slots != nil; *i++ {
		slot := t.slot(*i).Load()
		if slot == 0 {
			break
		}
		if handle = uint32(slot) - 1; uint32(slot>>32) == h && handle < t.rows.length {
			return handle, true
		}
	}
	return 0, false
}

func (t *table[T]) slot(i uint32) *atomic.Uint64 { return &t.slots[i&uint32(len(t.slots)-1)] }

// intern returns the handle of id, adding a blank row if it has none.
func (t *table[T]) intern(id string, generation uint64) uint32 {
	if handle, value := t.find(id); value != nil {
		return handle
	}
	handle := t.rows.length
	if 2*int(handle) >= len(t.slots) {
		old := t.slots
		t.slots = make([]atomic.Uint64, max(16, 2*len(old)))
		for i := range old {
			if slot := old[i].Load(); slot != 0 {
				t.place(slot)
			}
		}
	}
	if t.ids == nil {
		t.ids = new(packed.Strings)
	}
	t.rows.edit(handle, generation).id = t.ids.Join(id, "")
	t.place(uint64(hash(id))<<32 | uint64(handle+1))
	return handle
}

func (t *table[T]) place(slot uint64) {
	for i := uint32(slot >> 32); ; i++ {
		if s := t.slot(i); s.Load() == 0 {
			s.Store(slot)
			return
		}
	}
}

// edit returns the value of id for writing.
func (t *table[T]) edit(id string, generation uint64) *T {
	return &t.rows.edit(t.intern(id, generation), generation).value
}
