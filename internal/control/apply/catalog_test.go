package apply

import (
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// counting counts the keys that are read.
type counting struct {
	state
	reads int
}

func (c *counting) Get(key string) (string, bool) {
	c.reads++
	return c.state.Get(key)
}

func (c *counting) Scan(span store.Range) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		c.state.Scan(span)(func(key, value string) bool {
			c.reads++
			return yield(key, value)
		})
	}
}

func TestAChangeToThePolicyReadsLittleOfIt(t *testing.T) {
	var text strings.Builder
	for i := range 300 {
		fmt.Fprintf(&text, `{"kind":"role","id":"r%d","name":"r%[1]d"} {"kind":"operation","name":"a:b:v%[1]d"}`, i)
	}
	s, source := &counting{state: load(text.String())}, new(raftsource.Source)
	testkit.Must(source.PolicyOf(s))
	for _, c := range [][2]string{
		{`{"kind":"role","id":"new","name":"new","implies":["r7"]}`},
		{`{"kind":"role","id":"other","name":"new"}`, `belongs to the role "new"`},
		{`{"kind":"role","id":"r7","name":"r7","implies":["new"]}`, "makes a cycle"},
		{`{"kind":"role","id":"r7","name":"r8"} {"kind":"role","id":"r8","name":"r7"}`},
		{`{"kind":"operation","name":"a:b:new","aliases":["old"]}`},
		{`{"kind":"operation","name":"a:b:other","aliases":["old"]}`, "already names"},
		{`{"kind":"operation","name":"a:b:other","aliases":["old"]} {"kind":"operation","name":"a:b:new","delete":true}`},
		{`{"kind":"role","id":"other","name":"new"} {"kind":"role","id":"new","delete":true}`},
	} {
		b := NewBatch(nil)
		testkit.OK(t, b.Read("", "", strings.NewReader(c[0])))
		b.PolicyOf, s.reads = source.PolicyOf, 0
		plan, err := b.Plan(s, 1)
		if (err == nil) != (c[1] == "") || !strings.Contains(fmt.Sprint(err), c[1]) || s.reads > 20 {
			t.Fatalf("%s: got %v after %d reads, want %q", c[0], err, s.reads, c[1])
		} else if err != nil {
			continue
		}
		for op := range plan.Ops() {
			if s.state[op.Key] = op.Value; op.Delete {
				delete(s.state, op.Key)
			}
		}
	}
}
