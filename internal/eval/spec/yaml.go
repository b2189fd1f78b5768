package spec

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/yamltext"
)

const (
	// maxPastedYAML bounds the YAML that a server reads. At its densest it takes 600 times its size in memory.
	maxPastedYAML = 256 << 10
	maxFields     = 128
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
	err := yamltext.NewReader(text, maxFields).Documents(func(root *yaml.Node) error {
		tree, err := yamltext.Decode(root)
		if object, ok := tree.(map[string]any); ok {
			objects = append(objects, object)
		} else if err == nil && tree != nil {
			return errNotOne
		}
		return err
	})
	if err != nil {
		return nil, err
	} else if len(objects) != 1 {
		return nil, errNotOne
	}
	return json.Marshal(objects[0])
}
