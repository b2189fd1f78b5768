package tenantapi

import (
	"bytes"
	stdjson "encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// Any operation takes a request or calls it bad, and takes again what it has taken.
func FuzzRequest(f *testing.F) {
	for i := range Operations {
		f.Add(uint8(i), `{"id":"a"}`)
	}
	for name, body := range map[string]string{
		"create_key":       `{"scopes":["read","app:docs:*"],"label":"x"}`,
		"authorize":        `{"operations":["app:docs:view"]}`,
		"register_dataset": `{"id":"d","version":"1.0.0","cases":[{"id":"a","task":"t","images":["https://a.example/"]}]}`,
		"register_harness": `{"id":"h","version":"1.0.0","kind":"command","command":"x","env":{"A":"b"},"timeoutSeconds":5}`,
	} {
		f.Add(uint8(slices.IndexFunc(Operations, func(o *Operation) bool { return o.Name == name })), body)
	}
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		o := Operations[int(which)%len(Operations)]
		request, again := o.NewRequest(), o.NewRequest()
		if err := o.decode(request, []byte(body)); err != nil {
			if !problem.Is(err, problem.BadRequest) || err.Error() == "" {
				t.Fatalf("%s: %#v", o.Name, err)
			}
			return
		}
		written := testkit.JSON(request)
		if err := o.decode(again, written); err != nil || !bytes.Equal(testkit.JSON(again), written) {
			t.Fatalf("%s: %s reads back as %s: %v", o.Name, written, testkit.JSON(again), err)
		}
	})
}

// A batch that is let through is short.
func FuzzBatch(f *testing.F) {
	f.Add(" [" + strings.Repeat("{},", maxBatch-1) + "{}]")
	f.Add("[" + strings.Repeat("{},", maxBatch) + "{}]")
	f.Add(`[{"a":1,"a":2},` + strings.Repeat("1,", maxBatch) + "1]")
	f.Fuzz(func(t *testing.T, body string) {
		var messages []stdjson.RawMessage // as the SDK reads one
		if stdjson.NewDecoder(strings.NewReader(body)).Decode(&messages) == nil && len(messages) > maxBatch && checkBatch([]byte(body)) == nil {
			t.Errorf("%d messages are let through", len(messages))
		}
	})
}
