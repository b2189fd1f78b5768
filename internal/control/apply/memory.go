package apply

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/dustin/go-humanize"

	"github.com/corbel-iam/corbel/internal/problem"
)

// What it takes to plan, stage and index a write, beyond the batch itself.
const (
	memoryPerByte   = 2
	memoryPerRecord = 200
)

// reserve counts some more records, and returns an error if the write so far
// would take the process past its memory limit.
func (b *Batch) reserve(run *rawRun) error {
	b.records += len(run.records)
	b.reserved += uint64(memoryPerByte*len(run.json) + memoryPerRecord*len(run.records))
	limit := uint64(debug.SetMemoryLimit(-1))
	fits := func() bool {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(heap)
		return heap[0].Value.Uint64()+b.reserved <= limit
	}
	if fits() {
		return nil
	}
	if runtime.GC(); fits() {
		return nil
	}
	return problem.Newf(problem.TooLarge, "the write needs more than this voter's %s of memory, which has room for about %d such records: "+
		"split it, or give the voter more", humanize.IBytes(limit), b.records)
}
