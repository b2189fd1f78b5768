package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/yamltext"
)

const (
	// maxRepeatedBytes bounds what aliases add to a file.
	maxRepeatedBytes = 16 << 20
	maxFields        = 128
)

// fromText reads the numbers and booleans that fromYAML leaves as text.
var fromText = json.JoinOptions(json.StringifyNumbers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *bool) error {
	token, err := dec.ReadToken()
	if err == nil && token.Kind() != 'n' {
		if *into, err = strconv.ParseBool(token.String()); err != nil {
			err = errors.New("must be true or false")
		}
	}
	return err
})))

// fromYAML returns JSON in which each scalar is the text that was written. The field
// decides what it is, so that what is expected may be 007, 1.10, no or a date.
func fromYAML(text []byte) ([]byte, error) {
	var objects []map[string]any
	aliases := expansion{anchored: make(map[*yaml.Node]int)}
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		var tree any
		err := dec.Decode(&document)
		if err == nil {
			if _, err := aliases.prepare(&document); err != nil {
				return nil, err
			}
			err = document.Decode(&tree)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("malformed YAML: %w", err)
		}
		if object, ok := tree.(map[string]any); ok {
			objects = append(objects, object)
		} else if tree != nil {
			return nil, errNotOne
		}
	}
	if len(objects) != 1 {
		return nil, errNotOne
	}
	return json.Marshal(objects[0])
}

// expansion measures a file with its aliases followed.
type expansion struct {
	// anchored has the size of each anchor that has ended.
	anchored map[*yaml.Node]int
	repeated int
}

// prepare makes each scalar the string that was written, and returns node's size. It refuses what would be too costly to decode.
func (e *expansion) prepare(node *yaml.Node) (size int, _ error) {
	if node.Alias != nil {
		size, ended := e.anchored[node.Alias]
		if e.repeated += size; !ended || e.repeated > maxRepeatedBytes {
			return 0, fmt.Errorf("line %d: aliases repeat more than the limit of %d bytes", node.Line, maxRepeatedBytes)
		}
		return size, nil
	}
	if line, err := yamltext.Prepare(node, maxFields); err != nil {
		return 0, fmt.Errorf("line %d: %w", line, err)
	}
	const nodeBytes = 16 // the least that holding one takes
	size = nodeBytes + len(node.Value)
	for _, child := range node.Content {
		more, err := e.prepare(child)
		if err != nil {
			return 0, err
		}
		size += more
	}
	if node.Anchor != "" {
		e.anchored[node] = size
	}
	return size, nil
}
