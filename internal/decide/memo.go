package decide

import (
	"math/bits"
	"slices"
)

// Memo maps nodes to numbers other than zero. Unlike a Go map it shrinks when it
// is emptied, so a single check pays nothing for the batch that came before it.
// It must be Reset before its first use.
type Memo[V Standing | Node] struct {
	slots []memoSlot[V]
	used  int
}

type memoSlot[V Standing | Node] struct {
	node  Node
	value V
}

// Reset empties the memo, and makes room for about n nodes.
func (m *Memo[V]) Reset(n int) {
	size := 2 << bits.Len(uint(n))
	m.slots, m.used = slices.Grow(m.slots[:0], size)[:size], 0
	clear(m.slots)
}

// slot returns where n is, or would go.
func (m *Memo[V]) slot(n Node) *memoSlot[V] {
	for i := uint64(n) * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if s := &m.slots[i&uint64(len(m.slots)-1)]; s.value == 0 || s.node == n {
			return s
		}
	}
}

// Get returns the value of a node, or zero.
func (m *Memo[V]) Get(n Node) V { return m.slot(n).value }

// Put adds a node that is not there yet.
func (m *Memo[V]) Put(n Node, value V) {
	if 2*m.used >= len(m.slots) {
		m.grow()
	}
	*m.slot(n) = memoSlot[V]{n, value}
	m.used++
}

func (m *Memo[V]) grow() {
	old := slices.Clone(m.slots)
	m.Reset(len(old))
	for _, s := range old {
		if s.value != 0 {
			m.Put(s.node, s.value)
		}
	}
}
