package decide

import (
	"math/bits"
	"slices"
)

// memo maps nodes to standings. Unlike a Go map it shrinks when it is emptied,
// so a single check pays nothing for the batch that came before it.
type memo struct {
	slots []memoSlot
	used  int
}

// A memoSlot is empty while its standing is nowhere.
type memoSlot struct {
	node     Node
	standing Standing
}

// reset empties the memo, and makes room for about n nodes.
func (m *memo) reset(n int) {
	size := 2 << bits.Len(uint(n))
	m.slots, m.used = slices.Grow(m.slots[:0], size)[:size], 0
	clear(m.slots)
}

// slot returns where n is, or would go.
func (m *memo) slot(n Node) *memoSlot {
	for i := uint64(n) * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if s := &m.slots[i&uint64(len(m.slots)-1)]; s.standing == nowhere || s.node == n {
			return s
		}
	}
}

// put adds a node that is not there yet.
func (m *memo) put(n Node, standing Standing) {
	if 2*m.used >= len(m.slots) {
		old := slices.Clone(m.slots)
		m.reset(len(old))
		for _, s := range old {
			if s.standing != nowhere {
				m.put(s.node, s.standing)
			}
		}
	}
	*m.slot(n) = memoSlot{n, standing}
	m.used++
}
