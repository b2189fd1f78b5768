package join

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// system is the system's node, here and in every layer.
const system decide.Node = 0

// maxDepth ends the search above a project whose parents make a cycle, which then is in no domain.
const maxDepth = 512

// place is a target, with its node in each layer or Missing.
type place struct {
	decide.Place
	raft, keystone decide.Node
	domain         string
	route          *iam.Route // nil if the domain is Corbel's own
}

func (g *Graph) findIn(layer decide.Graph, t iam.Target) decide.Node {
	g.target[0] = t
	return layer.Find(g.node[:0], g.target[:], nil)[0]
}

// domainAbove returns the id of the domain that is or holds a node.
func domainAbove(layer decide.Graph, node decide.Node) string {
	at := layer.Place(node)
	for at.Target.Kind == iam.ProjectTarget {
		at = layer.Place(at.Parent)
	}
	return at.Target.ID
}

// Find implements decide.Graph, for the request's targets.
func (g *Graph) Find(dst []decide.Node, targets []iam.Target, _ *decide.Actors) []decide.Node {
	if g.keystone != nil {
		g.block = g.keystone.Find(g.block[:0], targets, &g.inKeystone.Actors) // side by side
	}
	for i, t := range targets {
		row := decide.Missing
		if g.keystone != nil {
			row = g.block[i]
		}
		dst = append(dst, g.resolve(t, row, 0))
	}
	return dst
}

// Place implements decide.Graph.
func (g *Graph) Place(n decide.Node) decide.Place { return g.places[n].Place }

func (g *Graph) find(t iam.Target) decide.Node {
	if g.keystone == nil {
		return g.resolve(t, decide.Missing, 0)
	}
	return g.resolve(t, g.findIn(g.keystone, t), 0)
}

// resolve returns the node of a target, given its node in Keystone's layer.
func (g *Graph) resolve(t iam.Target, row decide.Node, depth int) decide.Node {
	if t.Kind == iam.SystemTarget {
		return system
	}
	if node := g.byRow.Get(row); node != system {
		return node
	}
	p := place{raft: g.findIn(g.State, t), keystone: row}
	if p.raft != decide.Missing {
		if node := g.byRecord.Get(p.raft); node != system {
			return node
		}
		p.domain = domainAbove(g.State, p.raft)
		p.route = g.routing.Of(p.domain)
	}
	fromRows := p.raft == decide.Missing || p.route != nil && p.route.Projects == iam.InKeystone
	switch {
	case fromRows && row == decide.Missing || depth > maxDepth:
		return decide.Missing
	case fromRows:
		p.Place = g.keystone.Place(row)
		if parent := g.byRow.Get(p.Parent); parent != system {
			p.Parent = parent
		} else {
			p.Parent = g.resolve(g.keystone.Place(p.Parent).Target, p.Parent, depth+1)
		}
	default:
		p.Place = g.State.Place(p.raft)
		p.Parent = g.resolve(g.State.Place(p.Parent).Target, decide.Missing, depth+1)
	}
	// The index keeps a deleted project, as a disabled one just below the system.
	if p.Parent == decide.Missing || t.Kind == iam.ProjectTarget && p.Parent == system {
		return decide.Missing
	}
	switch above := &g.places[p.Parent]; {
	case p.raft != decide.Missing && t.Kind == iam.ProjectTarget && above.domain != p.domain:
		return decide.Missing
	case t.Kind == iam.ProjectTarget:
		p.domain, p.route = above.domain, above.route
	case p.raft == decide.Missing:
		p.domain, p.route = t.ID, g.routing.Rest
	}
	if fromRows && (p.route == nil || p.route.Projects != iam.InKeystone) {
		return decide.Missing
	}
	node := decide.Node(len(g.places))
	if g.places = append(g.places, p); fromRows {
		g.byRow.Put(row, node)
	} else {
		g.byRecord.Put(p.raft, node)
	}
	return node
}
