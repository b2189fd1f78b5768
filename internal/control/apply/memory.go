package apply

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/dustin/go-humanize"

	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// What it takes to plan, stage and index a record, beyond holding it.
	memoryPerByte   = 2
	memoryPerRecord = 200
	// memoryStep is how far a write's need may grow between two looks at the heap. A small write is never refused.
	memoryStep = 4 << 20
)

// need is the memory that a write has yet to take.
type need struct{ records, bytes, checked uint64 }

// add counts a record of some size, and returns an error if the write so far
// would take the process past its memory limit.
func (n *need) add(size int) error {
	n.records++
	if n.bytes += uint64(memoryPerByte*size + memoryPerRecord); n.bytes-n.checked < memoryStep {
		return nil
	}
	n.checked = n.bytes
	limit := uint64(debug.SetMemoryLimit(-1))
	fits := func() bool {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(heap)
		return heap[0].Value.Uint64()+n.bytes <= limit
	}
	if fits() {
		return nil
	}
	if runtime.GC(); fits() {
		return nil
	}
	return problem.Newf(problem.TooLarge, "the write had outgrown the limit of %s of memory by its first %d records, counting those that go with a deleted one: "+
		"split it, or allow more memory", humanize.IBytes(limit), n.records)
}
