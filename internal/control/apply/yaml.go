package apply

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/yamltext"
)

const maxFields = 64

// readYAML takes any number of documents, each a record or a list of records. No record has a number.
func (b *Batch) readYAML(r io.Reader, file int32) {
	text, err := io.ReadAll(io.LimitReader(r, MaxYAMLBytes+1))
	if err == nil && len(text) > MaxYAMLBytes {
		err = fmt.Errorf("a YAML file is limited to %d bytes: use JSON Lines", MaxYAMLBytes)
	}
	if err != nil {
		b.faults.add(origin{file, 1}, err)
		return
	}
	err = yamltext.NewReader(text, maxFields, "!!bool").Items(MaxRecordBytes, func(node *yaml.Node, size int) error {
		at := origin{file, int32(node.Line)}
		if size > MaxRecordBytes {
			b.faults.add(at, errRecordTooLarge)
		} else if err := checkExpiry(node); err != nil {
			return err
		} else if record, err := toJSON(node); err != nil {
			b.addYAMLFault(at, err)
		} else if string(record) != "null" { // an empty document
			b.addJSON(record, at)
		}
		return nil
	})
	if err != nil {
		b.addYAMLFault(origin{file, 1}, err)
	}
}

func (b *Batch) addYAMLFault(at origin, err error) {
	if fault, ok := errors.AsType[*yamltext.Fault](err); ok {
		at.line, err = int32(fault.Line), fault.Err
	}
	if errors.Is(err, yamltext.ErrTwice) {
		err = fmt.Errorf(`%w: does each record start with "- "?`, err)
	}
	b.faults.add(at, err)
}

// checkExpiry sees that an unset variable in a template does not make a grant permanent.
func checkExpiry(node *yaml.Node) error {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if key, value := node.Content[i], node.Content[i+1]; key.Value == "expires_at" && value.Kind == yaml.ScalarNode && value.Value == "" {
			return &yamltext.Fault{Line: key.Line, Err: errors.New("expires_at is blank: give a time, or leave the field out")}
		}
	}
	for _, child := range node.Content {
		if err := checkExpiry(child); err != nil {
			return err
		}
	}
	return nil
}

func toJSON(node *yaml.Node) ([]byte, error) {
	tree, err := yamltext.Decode(node)
	if err != nil {
		return nil, err
	}
	record, err := json.Marshal(tree)
	if err != nil {
		return nil, errors.New("a field's name must be text")
	}
	return record, nil
}
