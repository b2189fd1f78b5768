package check

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/axiomhq/hyperloglog"
)

// A minute is counted in slices, each a sketch of 1 KiB with a standard error of 3%.
const (
	slicesPerMinute = 6
	sketchPrecision = 10
)

var (
	epoch       = time.Now()
	subjectSeed = maphash.MakeSeed()
)

// subjects estimates how many users one caller has lately asked about.
type subjects struct {
	mu     sync.Mutex
	slices [slicesPerMinute]struct {
		number int64
		sketch *hyperloglog.Sketch
	}
}

func sliceAt(now time.Time) int64 { return int64(now.Sub(epoch) / (time.Minute / slicesPerMinute)) }

func newSketch() *hyperloglog.Sketch {
	sketch, _ := hyperloglog.NewSketch(sketchPrecision, false) // fails only for a precision out of range
	return sketch
}

func unite(into, other *hyperloglog.Sketch) {
	_ = into.Merge(other) // fails only if their precisions differ
}

// add notes a user. The id of a credential that did not verify is empty, and is nobody.
func (s *subjects) add(id string, now time.Time) {
	if id == "" {
		return
	}
	number, hash := sliceAt(now), maphash.String(subjectSeed, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	slice := &s.slices[uint64(number)%slicesPerMinute]
	if slice.sketch == nil || slice.number != number {
		slice.number, slice.sketch = number, newSketch()
	}
	slice.sketch.InsertHash(hash)
}

// recent returns the users of the last minute, in a sketch that is the caller's to keep.
func (s *subjects) recent(now time.Time) *hyperloglog.Sketch {
	all := newSketch()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slice := range s.slices {
		if slice.sketch != nil && sliceAt(now)-slice.number < slicesPerMinute {
			unite(all, slice.sketch)
		}
	}
	return all
}
