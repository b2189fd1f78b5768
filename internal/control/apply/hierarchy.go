package apply

import (
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Depths that are not depths.
const (
	unmeasured = 0
	measuring  = -1
	faulty     = -2
)

type projectNode struct {
	*iam.Project
	depth     int
	descended bool
}

// hierarchy is the projects as the batch would leave them, read on demand.
type hierarchy struct {
	*planner
	nodes map[string]*projectNode
}

// checkProjects holds projects to a tree within one domain, of bounded depth.
func (p *planner) checkProjects() {
	h := hierarchy{p, make(map[string]*projectNode)}
	for _, c := range p.ofKind(iam.KindProject) {
		if c.after == "" || !c.effective() {
			continue
		}
		node := h.node(c.key)
		h.measure(node, c.at)
		if old := p.decode[*iam.Project](c.key, c.before); old != nil && node.Project != nil &&
			(old.ParentID != node.ParentID || old.DomainID != node.DomainID) {
			h.descend(c.key, c.at)
		}
	}
}

func (h hierarchy) node(key string) *projectNode {
	node := h.nodes[key]
	if node == nil {
		if node = (&projectNode{Project: h.decode[*iam.Project](key, h.after(key))}); node.Project == nil {
			node.depth = faulty
		}
		h.nodes[key] = node
	}
	return node
}

// measure works out the depth of node, and of all above it. A fault is put down
// to the record that is wrong if the batch has it, and otherwise to at.
func (h hierarchy) measure(node *projectNode, at origin) {
	var path []*projectNode
	for node != nil && node.depth == unmeasured {
		node.depth, path = measuring, append(path, node)
		if node.ParentID == "" {
			node = nil
		} else {
			node = h.node(schema.TargetKey(node.Parent()))
		}
	}
	parent := node
	for _, node := range slices.Backward(path) {
		var err error
		switch {
		case parent == nil:
			node.depth = 1
		case parent.depth == faulty:
			node.depth = faulty
		case parent.depth == measuring:
			err = fmt.Errorf("parent_id %q makes a cycle", node.ParentID)
		case parent.DomainID != node.DomainID:
			err = fmt.Errorf("is in domain %q, but its parent %q is in domain %q", node.DomainID, parent.ID, parent.DomainID)
		case parent.depth == MaxDepth:
			err = fmt.Errorf("is nested more than %d deep", MaxDepth)
		default:
			node.depth = parent.depth + 1
		}
		if err != nil {
			if c := h.find(schema.Key(node.Project)); c != nil {
				at = c.at
			}
			node.depth = faulty
			h.faults.add(at, fmt.Errorf("project %q: %w", node.ID, err))
		}
		parent = node
	}
}

// descend checks the stored projects below one that moves.
func (h hierarchy) descend(key string, at origin) {
	node := h.node(key)
	if node.descended {
		return
	}
	node.descended = true
	for child := range schema.Referrers(h.stored, key, schema.OfKind(iam.KindProject)) {
		h.measure(h.node(child), at)
		h.descend(child, at)
	}
}
