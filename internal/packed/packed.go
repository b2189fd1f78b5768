// Package packed keeps many short strings in few allocations, where they take
// few pages and little of the collector's time.
package packed

import "strings"

// blockBytes is the size that blocks grow to.
const blockBytes = 32 << 10

// Strings hands out strings that share blocks. A block lives as long as any of
// its strings does. The zero value is ready; it must not be copied once used.
type Strings struct{ block strings.Builder }

// Join returns a copy of a followed by b.
func (s *Strings) Join(a, b string) string {
	// Growing a block would copy it, and the strings so far would keep the old one alive.
	if size := len(a) + len(b); size > s.block.Cap()-s.block.Len() {
		size = max(size, min(2*s.block.Cap(), blockBytes))
		s.block.Reset()
		s.block.Grow(size)
	}
	start := s.block.Len()
	s.block.WriteString(a)
	s.block.WriteString(b)
	return s.block.String()[start:]
}
