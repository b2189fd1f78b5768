// Package yamltext reads YAML, within bounds, for fields that decide their own types.
package yamltext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v4"
)

// ErrTwice is why a mapping with a repeated key is refused.
var ErrTwice = errors.New("is given twice")

// Fault is what is wrong with a line.
type Fault struct {
	Line int
	Err  error
}

func (f *Fault) Error() string { return fmt.Sprintf("line %d: %v", f.Line, f.Err) }

// Reader reads one file. A scalar becomes the string that was written, so that
// 007, 1.10 or a date stays as it is, unless it is a null or has a kept tag.
type Reader struct {
	text       []byte
	maxFields  int
	kept       []string
	aliases    *aliases
	pieceBytes int
}

// NewReader returns a Reader of text. Mappings are bounded, since the decoder compares each key with every other.
func NewReader(text []byte, maxFields int, kept ...string) *Reader {
	return &Reader{text, maxFields, kept, newAliases(len(text)), pieceBytes}
}

// Documents gives take the root of each document.
func (r *Reader) Documents(take func(root *yaml.Node) error) error {
	return r.parse(piece{text: r.text}, func(root *yaml.Node) error {
		if _, err := r.prepare(root, 0, false); err != nil {
			return err
		}
		return take(root)
	})
}

// Items gives take each item of the documents that are lists, and each other document whole,
// with its size once aliases are followed. It holds few at a time, none written in more than maxBytes.
func (r *Reader) Items(maxBytes int, take func(item *yaml.Node, size int) error) error {
	return split(r.text, r.pieceBytes, maxBytes, func(p piece) error {
		return r.parse(p, func(root *yaml.Node) error {
			items := []*yaml.Node{root}
			if root.Kind == yaml.SequenceNode {
				items = root.Content
				r.aliases.forget(root)
			}
			for _, item := range items {
				size, err := r.prepare(item, p.linesAbove, false)
				if err == nil {
					err = take(item, size)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (r *Reader) parse(p piece, take func(root *yaml.Node) error) error {
	loader, err := yaml.NewLoader(bytes.NewReader(p.text), yaml.WithPlugin(r.aliases))
	for err == nil {
		var document yaml.Node
		if err = malformed(loader.Load(&document), p.linesAbove); err == nil && len(document.Content) > 0 {
			err = take(document.Content[0])
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Decode returns the maps, lists and scalars of a node that a Reader gave.
func Decode(node *yaml.Node) (tree any, _ error) {
	err := node.Decode(&tree)
	return tree, malformed(err, 0)
}

func malformed(err error, linesAbove int) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	if err = fmt.Errorf("malformed YAML: %s", load.Message); load.Mark.Line == 0 {
		return err
	}
	return &Fault{linesAbove + load.Mark.Line, err}
}

// prepare readies node and all below it, and returns its size: no more than it takes as JSON.
func (r *Reader) prepare(node *yaml.Node, linesAbove int, anchored bool) (size int, err error) {
	node.Line += linesAbove
	if anchored = anchored || node.Anchor != ""; anchored {
		if err := r.aliases.hold(node); err != nil {
			return 0, err
		}
	}
	if node.Alias != nil {
		return r.aliases.follow(node)
	}
	if tag := node.ShortTag(); node.Kind == yaml.ScalarNode && tag != "!!null" && tag != "!!merge" && !slices.Contains(r.kept, tag) {
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
	size = len(node.Value) + 2
	for i, child := range node.Content {
		more, err := r.prepare(child, linesAbove, anchored)
		if err == nil && node.Kind == yaml.MappingNode && i%2 == 0 {
			err = r.checkKey(child, node.Content[:i])
		}
		if err != nil {
			return 0, err
		}
		size += more
	}
	if node.Anchor != "" {
		r.aliases.sizes[node] = size
	}
	return size, nil
}

// checkKey is given the keys and values that stand before key.
func (r *Reader) checkKey(key *yaml.Node, before []*yaml.Node) error {
	for i := 0; i < len(before); i += 2 {
		if before[i].Value == key.Value {
			return &Fault{key.Line, fmt.Errorf("field %.80q %w", key.Value, ErrTwice)}
		}
	}
	if len(before)/2 == r.maxFields {
		return &Fault{key.Line, fmt.Errorf("a mapping is over the limit of %d fields", r.maxFields)}
	}
	return nil
}
