package apply

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/packed"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	// chunkBytes is how much JSON is decoded as one job.
	chunkBytes = 1 << 20
)

var (
	// decoders bounds the chunks being decoded at once, in all writes together.
	decoders = make(chan struct{}, runtime.GOMAXPROCS(0))
	rawRuns  = sync.Pool{New: func() any { return new(rawRun) }}
)

// chunk is a run of records, as they were read and then as they are stored.
type chunk struct {
	raw *rawRun

	// The items' keys and values are cut from a few strings, since millions of
	// small ones would keep the garbage collector busy for longer than the write takes.
	stored packed.Strings
	items  []item
	faults faults
}

type rawRun struct {
	json    []byte
	records []rawRecord
}

func newChunk() *chunk {
	raw, _ := rawRuns.Get().(*rawRun)
	raw.json, raw.records = raw.json[:0], raw.records[:0]
	return &chunk{raw: raw}
}

type rawRecord struct {
	end int
	at  origin
}

// addJSON queues a record. Full chunks are decoded on other cores while reading goes on.
func (b *Batch) addJSON(record []byte, at origin) {
	if len(record) > MaxRecordBytes {
		b.faults.add(at, errRecordTooLarge)
		return
	}
	if b.tooLarge != nil || b.divert != nil && b.divert(record, at) {
		return
	}
	if b.tooLarge = b.need.add(len(record)); b.tooLarge != nil {
		b.full = nil
		return
	}
	c := b.open
	c.raw.json = append(c.raw.json, record...)
	c.raw.records = append(c.raw.records, rawRecord{len(c.raw.json), at})
	if len(c.raw.json) >= chunkBytes {
		b.full, b.open = append(b.full, c), newChunk()
		decoders <- struct{}{}
		b.decoding.Go(func() {
			b.decode(c)
			<-decoders
		})
	}
}

func (b *Batch) decode(c *chunk) {
	c.items = append(make([]item, 0, len(c.items)+len(c.raw.records)), c.items...)
	start := 0
	for _, r := range c.raw.records {
		var change iam.Change
		if err := change.UnmarshalJSON(c.raw.json[start:r.end]); err != nil {
			c.faults.add(r.at, err)
		} else {
			b.addTo(c, change, r.at)
		}
		start = r.end
	}
	if c.faults.count > 0 {
		c.items = slices.Clone(c.items) // frees the room of the faulty ones, which can be many times their size
	}
	rawRuns.Put(c.raw)
	c.raw = nil
}

func (b *Batch) addTo(c *chunk, change iam.Change, at origin) {
	if err := change.Normalize(); err != nil {
		c.faults.add(at, fmt.Errorf("%s: %w", change.Record.Kind(), err))
		return
	}
	key := schema.Key(change.Record)
	var value string
	var err error
	if !change.Delete {
		value, err = schema.Value(change.Record)
	}
	if err = cmp.Or(err, b.admit(change, key, value)); err != nil {
		c.faults.add(at, fmt.Errorf("%s: %w", schema.Describe(key), err))
		return
	}
	c.add(key, value, at)
}

func (c *chunk) add(key, value string, at origin) {
	text := c.stored.Join(key, value)
	var head [8]byte
	copy(head[:], key)
	c.items = append(c.items, item{binary.BigEndian.Uint64(head[:]), text[:len(key)], text[len(key):], at})
}
