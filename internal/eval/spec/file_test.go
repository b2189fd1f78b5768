package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestYAMLKeepsTextAsItIsWritten(t *testing.T) {
	for _, written := range []string{"007", "1.10", "no", "true", "2024-01-01", "1e3", "0x1F", "1:30"} {
		var d spec.Dataset
		testkit.OK(t, spec.Decode(fmt.Appendf(nil, "\ufeff---\ngrader: {kind: exact, ignoreCase: true}\ncases:\n- {id: 1, task: t, expected: %s}\n---\n", written), &d))
		if *d.Cases[0].Expected != written || !d.Grader.IgnoreCase {
			t.Errorf("%s was read as %s", written, testkit.JSON(d))
		}
	}
	var h spec.Harness
	testkit.OK(t, spec.Decode([]byte("{timeoutSeconds: 30, env: {N: 3}}"), &h))
	if h.TimeoutSeconds != 30 || h.Env["N"] != "3" {
		t.Errorf("read %s", testkit.JSON(h))
	}
}

func TestAFaultInAFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"id: a\n---\nid: b":         "a file of its own",
		"- id: a":                   "one object",
		"":                          "one object",
		"id: a\nid: b":              `line 2: field "id" is given twice`,
		"id: caf\xe9":               "not UTF-8",
		"idd: a":                    `unknown field "idd"`,
		"grader: {ignoreCase: yes}": "true or false",
		`{"id":"a",}`:               "malformed JSON",
		`{"id":1}`:                  "id must be a string",
	} {
		if err := spec.Decode([]byte(text), new(spec.Dataset)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
