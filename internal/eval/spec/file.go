package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/corbel-iam/corbel/internal/iam"
)

// jsonStart tells JSON from YAML, which may start with a brace too.
var jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

var errNotOne = errors.New("a spec is one object, in JSON or YAML: give each a file of its own")

// Decode reads a spec, or any other request, from JSON or YAML. Its errors are for the author.
func Decode(data []byte, into any) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) {
		return errors.New("the file is not UTF-8 text")
	}
	options := json.RejectUnknownMembers(true)
	if !jsonStart.Match(text) {
		if text, err = fromYAML(text); err != nil {
			return err
		}
		options = json.JoinOptions(options, fromText)
	}
	return iam.ExplainJSON(json.Unmarshal(text, into, options))
}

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
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		var tree any
		err := dec.Decode(&document)
		if err == nil {
			asWritten(&document)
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

func asWritten(node *yaml.Node) {
	if tag := node.ShortTag(); node.Kind == yaml.ScalarNode && tag != "!!null" && tag != "!!merge" {
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		asWritten(child)
	}
}

// HeadOfFile reads a dataset's id and version from the name of a file of cases:
// ID@VERSION.csv, or ID.csv for the version 1.0.0.
func HeadOfFile(name string) Head {
	id, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)), "@")
	return Head{ID: id, Version: cmp.Or(version, "1.0.0")}
}
