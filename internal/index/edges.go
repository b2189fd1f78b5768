package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree/v2"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// maxFlat is the most edges that are kept as a slice, which each write copies.
const maxFlat = 512

// edge is a grant on a target or, with no right, a user's membership.
type edge struct {
	actor     decide.Actor
	right     uint32
	expiresAt iam.Instant
}

func (e edge) key() uint64 { return uint64(e.actor)<<32 | uint64(e.right) }

// edges is an immutable set, sorted by actor and right. Nearly all are short
// and flat; a long one is a copy-on-write tree, so that a write to it costs
// no more than a write to a short one.
type edges struct {
	flat []edge
	tree *btree.Map[uint64, edge] // by key
}

// from visits the edges in order, starting at actor, until visit returns false.
func (es *edges) from(actor decide.Actor, visit func(edge) bool) {
	if es.tree != nil {
		for _, e := range es.tree.Ascend(edge{actor: actor}.key()) {
			if !visit(e) {
				break
			}
		}
		return
	}
	i, _ := slices.BinarySearchFunc(es.flat, actor, func(e edge, a decide.Actor) int { return cmp.Compare(e.actor, a) })
	for i < len(es.flat) && visit(es.flat[i]) {
		i++
	}
}

// sift adds the actors to s. After a tree it rules out nobody.
func (es *edges) sift(s *decide.Sieve) {
	if es.tree != nil {
		for i := range s {
			s[i] = math.MaxUint64
		}
	}
	for _, e := range es.flat {
		if e.actor&groupBit != 0 {
			s.AddGroup(e.actor)
		} else {
			s.AddUser(e.actor)
		}
	}
}

// edgeEdit adds, replaces or removes one edge.
type edgeEdit struct {
	edge
	remove bool
}

// with returns es after edits, which it reorders. The later of two edits of an
// edge wins.
func (es edges) with(edits []edgeEdit) edges {
	if len(edits) == 0 {
		return es
	}
	if es.tree == nil {
		if es.flat = merge(es.flat, edits); len(es.flat) <= maxFlat {
			return es
		}
		tree := new(btree.Map[uint64, edge])
		for _, e := range es.flat {
			tree.PushBack(e.key(), e)
		}
		return edges{tree: tree}
	}
	tree := es.tree.Clone()
	for _, e := range edits {
		if e.remove {
			tree.Delete(e.key())
		} else {
			tree.Set(e.key(), e.edge)
		}
	}
	return edges{tree: tree}
}

func merge(old []edge, edits []edgeEdit) []edge {
	slices.SortStableFunc(edits, func(a, b edgeEdit) int { return cmp.Compare(a.key(), b.key()) })
	size := len(old)
	for _, e := range edits {
		if !e.remove {
			size++
		}
	}
	merged := make([]edge, 0, size)
	for i, e := range edits {
		for ; len(old) > 0 && old[0].key() <= e.key(); old = old[1:] {
			if old[0].key() < e.key() {
				merged = append(merged, old[0])
			}
		}
		if superseded := i+1 < len(edits) && edits[i+1].key() == e.key(); !superseded && !e.remove {
			merged = append(merged, e.edge)
		}
	}
	return append(merged, old...)
}
