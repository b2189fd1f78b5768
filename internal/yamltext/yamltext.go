// Package yamltext readies YAML for fields that decide their own types.
package yamltext

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
)

// ErrTwice is why a mapping with a repeated key is refused.
var ErrTwice = errors.New("is given twice")

// Prepare readies one node, and none below it. A scalar becomes the string that was written, so that
// 007, 1.10 or a date stays as it is, unless it is a null or has one of the kept tags. A mapping
// is bounded, since the decoder compares each key with every other. A fault comes with its line.
func Prepare(node *yaml.Node, maxFields int, kept ...string) (line int, _ error) {
	if tag := node.ShortTag(); node.Kind == yaml.ScalarNode && tag != "!!null" && tag != "!!merge" && !slices.Contains(kept, tag) {
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		key := node.Content[i]
		for j := 0; j < i; j += 2 {
			if node.Content[j].Value == key.Value {
				return key.Line, fmt.Errorf("field %.80q %w", key.Value, ErrTwice)
			}
		}
		if i/2 == maxFields {
			return key.Line, fmt.Errorf("a mapping is over the limit of %d fields", maxFields)
		}
	}
	return 0, nil
}
