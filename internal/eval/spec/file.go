package spec

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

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

// DecodePasted is Decode for what a server is sent.
func DecodePasted(data []byte, into any) error {
	if len(data) > maxPastedYAML && !jsonStart.Match(data) {
		return fmt.Errorf("YAML is limited to %d bytes here: paste JSON, or use the command line", maxPastedYAML)
	}
	return Decode(data, into)
}

// HeadOfFile reads a dataset's id and version from the name of a file of cases:
// ID@VERSION.csv, or ID.csv for the version 1.0.0.
func HeadOfFile(name string) Head {
	id, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)), "@")
	return Head{ID: id, Version: cmp.Or(version, "1.0.0")}
}
