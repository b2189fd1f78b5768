package apply

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/yamltext"
)

// readYAML takes any number of documents, each a record or a list of records.
func (b *Batch) readYAML(r io.Reader, file int32) {
	text, err := io.ReadAll(io.LimitReader(r, MaxYAMLBytes+1))
	if err == nil && len(text) > MaxYAMLBytes {
		err = fmt.Errorf("a YAML file is limited to %d bytes: use JSON Lines", MaxYAMLBytes)
	}
	// Aliases may repeat text, but not without bound.
	budget := max(16*len(text), 16*MaxRecordBytes)
	for dec := yaml.NewDecoder(bytes.NewReader(text)); err == nil; {
		var document yaml.Node
		if err = dec.Decode(&document); err != nil || len(document.Content) == 0 {
			continue
		}
		if line, err := prepare(&document); err != nil {
			b.faults.add(origin{file, int32(line)}, err)
			return
		}
		records := document.Content
		if records[0].Kind == yaml.SequenceNode {
			records = records[0].Content
		}
		for _, node := range records {
			at := origin{file, int32(node.Line)}
			size := expandedSize(node, MaxRecordBytes)
			if budget -= size; budget < 0 {
				b.faults.add(at, errors.New("aliases repeat too much of this file"))
				return
			}
			if size > MaxRecordBytes {
				b.faults.add(at, errRecordTooLarge)
			} else if record, err := toJSON(node); err != nil {
				b.addYAMLFault(at, err)
			} else if string(record) != "null" { // an empty document
				b.addJSON(record, at)
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		b.addYAMLFault(origin{file, 1}, err)
	}
}

func (b *Batch) addYAMLFault(at origin, err error) {
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		if load.Mark.Line > 0 {
			at.line = int32(load.Mark.Line)
		}
		err = fmt.Errorf("malformed YAML: %s", load.Message)
	}
	b.faults.add(at, err)
}

const maxFields = 64

// prepare makes every scalar but a boolean or a null a string, since no record has
// a number. It returns the line and cause of a mapping that no record can be.
func prepare(node *yaml.Node) (int, error) {
	if line, err := yamltext.Prepare(node, maxFields, "!!bool"); errors.Is(err, yamltext.ErrTwice) {
		return line, fmt.Errorf(`%w: does each record start with "- "?`, err)
	} else if err != nil {
		return line, err
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		// An unset variable in a template must not make a grant permanent.
		if key, value := node.Content[i], node.Content[i+1]; key.Value == "expires_at" && value.Kind == yaml.ScalarNode && value.Value == "" {
			return key.Line, errors.New("expires_at is blank: give a time, or leave the field out")
		}
	}
	for _, child := range node.Content {
		if line, err := prepare(child); err != nil {
			return line, err
		}
	}
	return 0, nil
}

func toJSON(node *yaml.Node) ([]byte, error) {
	var tree any
	if err := node.Decode(&tree); err != nil {
		return nil, err
	}
	record, err := json.Marshal(tree)
	if err != nil {
		return nil, errors.New("a field's name must be text")
	}
	return record, nil
}

// expandedSize measures node with its aliases followed, and gives up past limit.
func expandedSize(node *yaml.Node, limit int) int {
	size := len(node.Value) + 2
	if node.Alias != nil && size <= limit {
		size += expandedSize(node.Alias, limit-size)
	}
	for i := 0; i < len(node.Content) && size <= limit; i++ {
		size += expandedSize(node.Content[i], limit-size)
	}
	return size
}
