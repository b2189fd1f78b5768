package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Decode reads a spec, or any other request, from JSON or YAML. Its errors are for the author.
func Decode(data []byte, into any) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && jsontext.Value(text).Kind() != '{' {
		if text, err = yaml.YAMLToJSONStrict(text); err != nil {
			return fmt.Errorf("malformed YAML: %w", err)
		}
	}
	if err != nil || jsontext.Value(text).Kind() != '{' {
		return cmp.Or(err, errors.New("a spec is one object, in JSON or YAML"))
	}
	if err := json.Unmarshal(text, into, json.RejectUnknownMembers(true)); err != nil {
		return iam.ExplainJSON(err)
	}
	return nil
}

// HeadOfFile reads a dataset's id and version from the name of a file of cases:
// ID@VERSION.csv, or ID.csv for the version 1.0.0.
func HeadOfFile(name string) Head {
	id, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)), "@")
	return Head{ID: id, Version: cmp.Or(version, "1.0.0")}
}
