package index

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

const block = decide.Block

// Find implements decide.Graph.
func (g *Graph) Find(dst []decide.Node, targets []iam.Target, of *decide.Actors) []decide.Node {
	var hashes [block]uint32
	for i, t := range targets {
		hashes[i] = hash(t.ID)
	}
	if len(targets) > 1 && of != nil && g.projects.slots != nil {
		g.warm(hashes[:len(targets)], of)
	}
	for i, t := range targets {
		dst = append(dst, g.find(t, hashes[i]))
	}
	return dst
}

func (g *Graph) find(t iam.Target, h uint32) decide.Node {
	switch t.Kind {
	case iam.SystemTarget:
		return systemNode
	case iam.DomainTarget:
		if handle, p := g.domains.findHashed(t.ID, h); p != nil && p.exists {
			return decide.Node(handle)
		}
	case iam.ProjectTarget:
		if handle, p := g.projects.findHashed(t.ID, h); p != nil && p.exists {
			return decide.Node(handle) | projectBit
		}
	}
	return decide.Missing
}

// warm draws into the CPU's cache what deciding on some projects will read.
//
// One decision follows a chain of pointers, and waits for memory at each link.
// Taking all the projects through the chain one link at a time, in loops whose
// loads do not depend on each other, lets the CPU wait for many at once, which
// is several times faster. The result is there only so that the loads are kept.
//
//go:noinline
func (g *Graph) warm(hashes []uint32, of *decide.Actors) (sum int) {
	for _, h := range hashes {
		sum += int(g.projects.slot(h).Load())
	}
	var buffer [block]*row[place]
	rows := buffer[:0]
	for _, h := range hashes {
		if handle, ok := g.projects.candidate(h, new(h)); ok {
			rows = append(rows, g.projects.rows.at(handle))
		}
	}
	sum += warmGrants(rows, of, iam.Self)
	for _, r := range rows {
		sum += int(r.id[0])
	}
	var seen [4 * block]decide.Node // most shared ancestors are visited once
	for len(rows) > 0 {
		above := rows[:0]
		for _, r := range rows {
			if parent := r.value.parent; seen[parent%(4*block)] != parent && parent != systemNode {
				seen[parent%(4*block)] = parent
				rows, i := g.rowsOf(parent)
				above = append(above, rows.at(i))
			}
		}
		sum += warmGrants(above, of, iam.Below)
		rows = above
	}
	return sum
}

// warmGrants reads some rows, and then those of their lists that may hold one of the actors.
func warmGrants(rows []*row[place], of *decide.Actors, side iam.Reach) (sum int) {
	var lists [block]*edges
	n := 0
	for _, r := range rows {
		sum += len(r.id)
		if lists[n%block] = r.value.grants(side); of.MayBeIn(&r.value.holders) {
			n++
		}
	}
	for _, list := range lists[:n] {
		sum += len(list.flat)
	}
	for _, list := range lists[:n] {
		sum += touch(list.flat)
	}
	return sum
}

// touch reads the first few cache lines of a list.
func touch(list []edge) int {
	if len(list) == 0 {
		return 0
	}
	last := min(len(list)-1, 12)
	return int(list[0].actor + list[last/3].actor + list[2*last/3].actor + list[last].actor)
}
