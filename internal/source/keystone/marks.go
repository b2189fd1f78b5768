package keystone

import (
	"slices"
	"sort"
	"sync"
	"time"
)

// Mark says that the primary had come no further than a position some time ago.
// A standby cannot tell its own age: with the primary down it looks caught up.
// But whatever has reached a mark is no older than the mark.
type Mark struct {
	Position `json:",embed"`
	AgeMS    int64 `json:"age_ms"`
}

// maxMarks bounds the marks that are kept. Past it the older are thinned out, which can only overstate a lag.
const maxMarks = 4096

type datedMark struct {
	Position
	asOf time.Time
}

// marks is those of one history, by ascending position.
type marks struct {
	mu   sync.RWMutex
	list []datedMark
}

// past returns the number of marks that a position has reached.
func (m *marks) past(at Position) int {
	if len(m.list) == 0 || m.list[0].History != at.History {
		return 0
	}
	return sort.Search(len(m.list), func(i int) bool { return m.list[i].LSN > at.LSN })
}

func (m *marks) add(at Position, asOf time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := len(m.list); n > 0 && m.list[0].History != at.History {
		if asOf.Before(m.list[n-1].asOf) {
			return
		}
		m.list = nil
	}
	switch i := m.past(at); {
	case i > 0 && !asOf.After(m.list[i-1].asOf):
	case i > 0 && m.list[i-1].LSN == at.LSN:
		m.list[i-1].asOf = asOf
	default:
		m.list = slices.Insert(m.list, i, datedMark{at, asOf})
	}
	if len(m.list) > maxMarks {
		for i := range maxMarks / 4 {
			m.list[i] = m.list[2*i]
		}
		m.list = slices.Delete(m.list, maxMarks/4, maxMarks/2)
	}
}

// asOf returns a time at which a position was current, or zero if none is known.
func (m *marks) asOf(at Position) time.Time {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if i := m.past(at); i > 0 {
		return m.list[i-1].asOf
	}
	return time.Time{}
}

// share returns the last mark that a position has reached, and the last of all.
func (m *marks) share(at Position) (shared []Mark) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, n := range slices.Compact([]int{m.past(at), len(m.list)}) {
		if n > 0 {
			shared = append(shared, Mark{m.list[n-1].Position, time.Since(m.list[n-1].asOf).Milliseconds() + 1})
		}
	}
	return shared
}
