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
	return layer.Find(g.node[:0], g.target[:])[0]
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
func (g *Graph) Find(dst []decide.Node, targets []iam.Target) []decide.Node {
	for _, t := range targets {
		dst = append(dst, g.find(t, 0))
	}
	return dst
}

// Place implements decide.Graph.
func (g *Graph) Place(n decide.Node) decide.Place { return g.places[n].Place }

func (g *Graph) find(t iam.Target, depth int) decide.Node {
	if t.Kind == iam.SystemTarget {
		return system
	}
	if node, ok := g.nodes[t]; ok {
		return node
	}
	p := place{raft: g.findIn(g.State, t), keystone: decide.Missing}
	layer, node := decide.Graph(g.State), p.raft
	if p.raft != decide.Missing {
		p.domain = domainAbove(g.State, p.raft)
		p.route = g.routing.Of(p.domain)
	}
	fromRows := p.raft == decide.Missing || p.route != nil && p.route.Projects == iam.InKeystone
	if fromRows {
		if g.keystone != nil {
			p.keystone = g.findIn(g.keystone, t)
		}
		layer, node = g.keystone, p.keystone
	}
	if node == decide.Missing || depth > maxDepth {
		return decide.Missing
	}
	p.Place = layer.Place(node)
	if p.Parent = g.find(layer.Place(p.Parent).Target, depth+1); p.Parent == decide.Missing {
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
	node = decide.Node(len(g.places))
	g.nodes[t], g.places = node, append(g.places, p)
	return node
}
