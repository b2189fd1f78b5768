package yamltext

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

// The library bounds how many nodes aliases add to one value. It does not weigh their text, nor add up a file.
const (
	// Aliases may repeat freeBytes, and repeatsPerByte times the file's size.
	freeBytes      = 16 << 20
	repeatsPerByte = 4
	// maxHeld bounds the nodes under anchors, which stay in memory to the end of the file.
	maxHeld = 1_000_000
)

// aliases keeps a file's anchors from one piece to the next, as a plugin of the library, and bounds their use.
type aliases struct {
	anchors map[string]*yaml.Node
	// sizes has that of each anchor that has ended.
	sizes      map[*yaml.Node]int
	room, held int
}

func newAliases(fileBytes int) *aliases {
	return &aliases{anchors: make(map[string]*yaml.Node), sizes: make(map[*yaml.Node]int), room: freeBytes + repeatsPerByte*fileBytes}
}

// follow returns the size of what an alias repeats.
func (a *aliases) follow(alias *yaml.Node) (int, error) {
	size, ended := a.sizes[alias.Alias]
	if a.room -= size; !ended || a.room < 0 {
		return 0, &Fault{alias.Line, fmt.Errorf("aliases repeat more than the limit of %d bytes plus %d times the file's size", freeBytes, repeatsPerByte)}
	}
	return size, nil
}

func (a *aliases) hold(node *yaml.Node) error {
	if a.held++; a.held > maxHeld {
		return &Fault{node.Line, fmt.Errorf("anchors hold more than the limit of %d values", maxHeld)}
	}
	return nil
}

// forget drops any anchor on a node that is not counted.
func (a *aliases) forget(node *yaml.Node) {
	if a.anchors[node.Anchor] == node {
		delete(a.anchors, node.Anchor)
	}
}

func (a *aliases) NewAliasDataContext(yaml.AliasDataServices) (yaml.AliasDataContext, error) {
	return a, nil
}

func (a *aliases) DefineAnchor(name string, node *yaml.Node) error {
	a.anchors[name] = node
	return nil
}

func (a *aliases) ResolveAlias(name string) (*yaml.Node, bool, error) {
	node, found := a.anchors[name]
	return node, found, nil
}

func (*aliases) BeginDocument() error { return nil }
func (*aliases) EndDocument() error   { return nil }
