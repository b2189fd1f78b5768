// Package apply reads records, checks them whole against the state, and plans
// the write that makes them so.
package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Limits on one write.
const (
	MaxBytes       = 8 << 30
	MaxRecordBytes = 1 << 20
	// MaxYAMLBytes is lower because a YAML file is held in memory whole, and is slow to read.
	MaxYAMLBytes = 64 << 20
	// MaxDepth is how deep projects may nest.
	MaxDepth = 256

	maxFaults = 20
)

// origin is where a record was read. Files count from one: file zero holds the
// records that came from no file, and the zero origin is that of no record at all.
type origin struct{ file, line int32 }

// item is a record in its stored form. An empty value deletes it.
type item struct {
	// head is the start of the key, by which most items sort without a trip to memory.
	head       uint64
	key, value string
	at         origin
}

// Batch is the records of one write.
type Batch struct {
	// Actor is the user who writes, and ActorKey any API key that they use, for workspaces' audit trails.
	Actor, ActorKey string
	// PolicyOf, unless nil, spares Plan from reading every role and operation when it changes one.
	PolicyOf func(store.Reader) (*decide.Policy, error)

	// own means that Corbel made the records, and no operator.
	own     bool
	classes []string
	files   []string
	faults  faults
	divert  func(object []byte, at origin) bool // see Divert

	open     *chunk
	full     []*chunk
	decoding sync.WaitGroup

	// Once the records do not fit in memory, tooLarge is set, and they are let go.
	need     need
	tooLarge error

	// items is every record, in order of key, once the batch is sealed.
	items []item
}

// NewBatch returns an empty batch. classes are the traffic classes that a
// caller may name, beyond the two built in.
func NewBatch(classes []string) *Batch {
	return &Batch{classes: append([]string{iam.ClassCore, iam.ClassIntegration}, classes...), open: newChunk()}
}

// Builtins returns the batch that brings the built-in records that r reads up to date.
func Builtins(r store.Reader) *Batch {
	b := NewBatch(nil)
	for key, value := range builtins {
		b.open.add(key, value, origin{})
	}
	for key, value := range workspaceRoles {
		if _, stored := r.Get(key); !stored {
			b.open.add(key, value, origin{})
		}
	}
	return b
}

// BatchOf returns a batch of a few records of Corbel's own making.
func BatchOf(changes ...iam.Change) *Batch {
	b := NewBatch(nil)
	b.own = true
	for _, c := range changes {
		b.Add(c)
	}
	return b
}

// Has reports whether a batch that has been planned holds a record of a kind.
func (b *Batch) Has(kind iam.Kind) bool {
	i, _ := slices.BinarySearchFunc(b.items, schema.OfKind(kind).Start, func(it item, key string) int { return strings.Compare(it.key, key) })
	return i < len(b.items) && schema.KindOf(b.items[i].key) == kind
}

// Bulk reports that the batch is too large to be planned beside other writes.
func (b *Batch) Bulk() bool { return len(b.full) > 0 || b.tooLarge != nil }

// Add adds a record that did not come from a file. Any fault is reported by Plan.
func (b *Batch) Add(c iam.Change) { b.addTo(b.open, c, origin{line: 1}) }

// seal orders the items by key, and leaves one for each. Nothing can be added after it.
func (b *Batch) seal() error {
	if b.open == nil || b.tooLarge != nil {
		return b.tooLarge
	}
	b.decode(b.open)
	b.decoding.Wait()
	var lists [][]item
	for _, c := range append(b.full, b.open) {
		lists, c.items = append(lists, c.items), nil
		for _, f := range c.faults.first {
			b.faults.add(f.at, f.err)
		}
		b.faults.count += c.faults.count - len(c.faults.first)
	}
	b.items, b.open = slices.Concat(lists...), nil
	slices.SortFunc(b.items, func(x, y item) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return cmp.Or(strings.Compare(x.key, y.key), x.at.compare(y.at))
	})
	kept := b.items[:0]
	for _, it := range b.items {
		if len(kept) == 0 || kept[len(kept)-1].key != it.key {
			kept = append(kept, it)
			continue
		}
		switch first := &kept[len(kept)-1]; {
		case first.value == it.value:
		case schema.KindOf(it.key) == iam.KindRevocation:
			var err error
			if first.value, err = tighter(it.key, first.value, it.value); err != nil {
				return err
			}
		default:
			b.faults.add(it.at, fmt.Errorf("%s disagrees with the record at %s", schema.Describe(it.key), b.where(first.at)))
		}
	}
	b.items = kept
	return nil
}

func (o origin) compare(other origin) int {
	return cmp.Or(cmp.Compare(o.file, other.file), cmp.Compare(o.line, other.line))
}

func (b *Batch) where(at origin) string {
	switch {
	case at.file == 0:
		return "the request"
	case b.files[at.file-1] == "":
		return fmt.Sprintf("line %d", at.line)
	}
	return fmt.Sprintf("%s, line %d", b.files[at.file-1], at.line)
}

type fault struct {
	at  origin
	err error
}

// faults keeps the earliest of what is wrong with a batch.
type faults struct {
	first []fault
	count int
}

func (f *faults) add(at origin, err error) {
	f.count++
	i := len(f.first)
	for i > 0 && f.first[i-1].at.compare(at) > 0 {
		i--
	}
	f.first = slices.Insert(f.first, i, fault{at, err})
	f.first = f.first[:min(len(f.first), maxFaults)]
}

// report returns a bad_request problem that lists f, or nil.
func (b *Batch) report(f *faults) error {
	if f.count == 0 {
		return nil
	}
	var lines []string
	for _, fault := range f.first {
		if fault.at.file > 0 {
			lines = append(lines, b.where(fault.at)+": "+fault.err.Error())
		} else {
			lines = append(lines, fault.err.Error())
		}
	}
	if more := f.count - len(f.first); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return problem.New(problem.BadRequest, strings.Join(lines, "\n"))
}
