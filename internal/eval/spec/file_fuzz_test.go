package spec_test

import (
	"bytes"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// A spec that is taken is the same one when it is read back from the JSON that is stored.
func FuzzDecode(f *testing.F) {
	for _, text := range []string{
		"{id: h, version: 1.0.0, kind: command, command: 'wc {{task}}', env: {A: 007}, timeoutSeconds: 5}",
		`{"id":"h","version":"1.0.0","kind":"http","url":"https://a.example/","headers":{"A":"b"}}`,
		"id: j\nversion: 1.0.0\nkind: model\nmodel: m\npassThreshold: 0.5\n",
		"id: d\nversion: 1.0.0\ngrader: {kind: regex, ignoreCase: true}\ncases:\n- &a {id: a, task: t, expected: no}\n- {<<: *a, id: b, images: ['https://a.example/']}\n",
		"a: &a [*a]",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		readsBack[spec.Harness](t, text)
		readsBack[spec.Judge](t, text)
		readsBack[spec.Dataset](t, text)
	})
}

func readsBack[S interface{ Check() error }](t *testing.T, text []byte) {
	var first, second S
	if spec.Decode(text, &first) != nil || first.Check() != nil {
		return
	}
	stored := testkit.JSON(first)
	if err := spec.Decode(stored, &second); err != nil || second.Check() != nil || !bytes.Equal(testkit.JSON(second), stored) {
		t.Errorf("%s reads back as %s: %v", stored, testkit.JSON(second), err)
	}
}
