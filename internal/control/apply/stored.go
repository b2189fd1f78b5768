package apply

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Stored yields the batch's records as keys and values, in order; a delete has no
// value. Nothing can be added after it. If any record is at fault, it returns what Plan would.
func (b *Batch) Stored() (iter.Seq2[string, string], error) {
	err := cmp.Or(b.seal(), b.report(&b.faults))
	return func(yield func(key, value string) bool) {
		for _, it := range b.items {
			if !yield(it.key, it.value) {
				return
			}
		}
	}, err
}

// Lookup returns the value that a batch, once Stored, gives a key.
func (b *Batch) Lookup(key string) (value string, ok bool) {
	if i, ok := slices.BinarySearchFunc(b.items, key, func(it item, key string) int { return strings.Compare(it.key, key) }); ok {
		return b.items[i].value, true
	}
	return "", false
}

// With returns a batch, once Stored, with some further records.
func (b *Batch) With(records []iam.Record) *Batch {
	if len(records) == 0 {
		return b
	}
	more := NewBatch(b.classes)
	more.ActorKey, more.own, more.files, more.open.items = b.ActorKey, b.own, b.files, slices.Clone(b.items)
	for _, record := range records {
		more.Add(iam.Change{Record: record})
	}
	return more
}
