package decide

// memo maps nodes to small integers. Unlike a Go map it empties in constant
// time, so a single check pays nothing for the batch that came before it.
type memo struct {
	slots []memoSlot
	used  int
	epoch uint64
}

type memoSlot struct {
	epoch uint64
	node  Node
	value int32
}

func (m *memo) reset() {
	m.epoch++
	m.used = 0
	if m.slots == nil {
		m.slots = make([]memoSlot, 64)
	}
}

func (m *memo) slot(n Node) *memoSlot {
	for i := uint64(n) * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if s := &m.slots[i&uint64(len(m.slots)-1)]; s.epoch != m.epoch || s.node == n {
			return s
		}
	}
}

func (m *memo) get(n Node) (int32, bool) {
	s := m.slot(n)
	return s.value, s.epoch == m.epoch
}

// put adds a node that is not there yet.
func (m *memo) put(n Node, value int32) {
	if m.used++; 2*m.used > len(m.slots) {
		old := m.slots
		m.slots = make([]memoSlot, 2*len(old))
		for _, s := range old {
			if s.epoch == m.epoch {
				*m.slot(s.node) = s
			}
		}
	}
	*m.slot(n) = memoSlot{m.epoch, n, value}
}
