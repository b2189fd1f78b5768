package casefile

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// maxFields bounds the different field names in a file.
const maxFields = 1000

var errFields = fmt.Errorf("the objects have more than %d different fields", maxFields)

// readObject reads the object that dec is at, and stops at maxFields.
func readObject(dec *jsontext.Decoder) (map[string]jsontext.Value, error) {
	object := make(map[string]jsontext.Value)
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' {
		if len(object) == maxFields {
			return nil, errFields
		}
		var name string
		var value jsontext.Value
		if err = json.UnmarshalDecode(dec, &name); err == nil {
			value, err = dec.ReadValue()
		}
		object[name] = value.Clone()
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return object, err
}

// eachObject calls visit with each object in a run of objects, or of arrays of them, and with its line.
func eachObject(text []byte, visit func(line int, object map[string]jsontext.Value) error) error {
	dec, line, counted := jsontext.NewDecoder(bytes.NewBuffer(text)), 1, 0
	for {
		kind := dec.PeekKind()
		start := len(text) - len(bytes.TrimLeft(text[dec.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		var object map[string]jsontext.Value
		var err error
		switch {
		case kind == '[' && dec.StackDepth() == 0 || kind == ']':
			_, err = dec.ReadToken()
		case kind != '{' && kind != 0:
			return fmt.Errorf(`line %d: a case is an object, such as {"task":"...","expected":"..."}`, line)
		default:
			if object, err = readObject(dec); err == nil {
				err = visit(line, object)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d: %w", line, iam.ExplainJSON(err))
		}
	}
}

func readJSON(f *File, text []byte, asked Columns) error {
	// Any object may lack a field, so the columns are those of all of them.
	names := make(map[string]bool)
	err := eachObject(text, func(_ int, object map[string]jsontext.Value) error {
		for name := range object {
			if names[name] = true; len(names) > maxFields {
				return errFields
			}
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		return err
	}
	if err := f.choose(slices.Sorted(maps.Keys(names)), asked); err != nil {
		return err
	}
	// These two are a case's own, as in the API.
	f.Ignored = slices.DeleteFunc(f.Ignored, func(name string) bool { return name == "grader" || name == "images" })
	return eachObject(text, func(line int, object map[string]jsontext.Value) error {
		delete(object, "")
		id, task := cmp.Or(textOf(object[f.Used.ID]), new("")), cmp.Or(textOf(object[f.Used.Task]), new(""))
		if err := f.add(line, *id, *task, textOf(object[f.Used.Expected])); err != nil {
			return err
		}
		c := &f.Cases[len(f.Cases)-1]
		return cmp.Or(field(object, "grader", &c.Grader), field(object, "images", &c.Images))
	})
}

func field[T any](object map[string]jsontext.Value, name string, into *T) error {
	if value := object[name]; value != nil && json.Unmarshal(value, into, json.RejectUnknownMembers(true)) != nil {
		return fmt.Errorf("%s is not what a case's %[1]s must be", name)
	}
	return nil
}

// textOf returns a string's text, any other value as it is written, and nil for none.
func textOf(value jsontext.Value) *string {
	var text *string
	if value != nil && json.Unmarshal(value, &text) != nil {
		_ = value.Compact() // it has been read, so it is well formed
		text = new(string(value))
	}
	return text
}
