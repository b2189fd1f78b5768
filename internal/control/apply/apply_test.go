package apply

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// state is a store.Reader in memory. The model test plans against a real store.
type state map[string]string

func (s state) Get(key string) (string, bool) {
	value, ok := s[key]
	return value, ok
}

func (state) Err() error { return nil }

func (s state) Scan(span store.Range) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range slices.Sorted(maps.Keys(s)) {
			if key >= span.Start && key < span.End && !yield(key, s[key]) {
				return
			}
		}
	}
}

func (s state) plan(name, text string) (*Plan, error) {
	b := NewBatch([]string{"batch"})
	if err := b.Read(name, "", strings.NewReader(text)); err != nil {
		return nil, err
	}
	return b.Plan(s, 1)
}

func load(text string) state {
	s := state(maps.Clone(builtins))
	for op := range testkit.Must(s.plan("", text)).Ops() {
		s[op.Key] = op.Value
	}
	return s
}

const (
	domain = `{"kind":"domain","id":"d"}`
	user   = `{"kind":"user","id":"007","name":"é","domain_id":"d","enabled":false}`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := domain + "\n" + user + "\n"
	yaml := "- kind: domain\n  id: d\n- kind: user\n  id: 007\n  name: é\n  domain_id: d\n  enabled: false\n"
	utf16 := func(text string) string {
		return testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	}
	want := load(clean)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"a BOM":            "\ufeff" + clean,
		"UTF-16":           utf16(clean),
		"blank lines":      strings.Repeat("\n", 5000) + domain + "\n \t\n" + user,
		"a repeat":         clean + user,
		"an array":         "[\n" + user + ",\n" + domain + "\n]",
		"indented":         strings.ReplaceAll(clean, ",", ",\n  "),
		"YAML":             yaml,
		"YAML, CRLF, BOM":  "\ufeff# people\r\n" + strings.ReplaceAll(yaml, "\n", "\r\n"),
		"YAML in UTF-16":   utf16(yaml),
		"YAML documents":   "---\n" + domain + "\n---\n" + user + "\n---\n",
		"YAML with merges": "- &d {kind: domain, id: &id d}\n- {<<: *d, kind: user, id: 007, name: é, domain_id: *id, enabled: false}",
	} {
		if got := load(text); !maps.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func chain(prefix, root string, length int) (text string) {
	for i := range length {
		text += fmt.Sprintf(`{"kind":"project","id":"%s%d","domain_id":"d","parent_id":%q}`+"\n", prefix, i, root)
		root = fmt.Sprint(prefix, i)
	}
	return text
}

func TestABadFileNamesItsLineAndCause(t *testing.T) {
	s := load(domain + user + `{"kind":"domain","id":"e"} {"kind":"role","id":"a","name":"a","implies":["b"]} {"kind":"role","id":"b","name":"b"}
		{"kind":"operation","name":"a:b:c","aliases":["abc"]}` + chain("p", "", 200))
	bomb := []byte("- &a0 [x, x, x, x]\n")
	for i := range 30 {
		bomb = fmt.Appendf(bomb, "- &a%d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	second := func(record string) string { return domain + "\r\n" + record + "\r\n" + domain }
	for _, c := range [][2]string{
		{second(`{"kind":"user","id":"u","domain":"d"}`), `line 2: user: unknown field "domain"`},
		{second(`{"kind":"domain","id":"x"`), "line 2: malformed JSON"},
		{second("{\"kind\":\"domain\",\"id\":\"caf\xe9\"}"), "line 2: malformed JSON: invalid UTF-8"},
		{"[\n" + domain + ",\n\n" + `{"kind":"domain"}]`, "line 4: domain: id is required"},
		{"[\n" + domain, "line 2: malformed JSON: unexpected EOF"},
		{second(`{"kind":"domain","id":"d","name":"other"}`), `line 2: domain "d" disagrees with the record at line 1`},
		{second(`{"kind":"membership","group_id":"g","user_id":"007"}`), `line 2: membership: group_id refers to group "g", which does not exist`},
		{`{"kind":"domain","id":"e","delete":true}` + "\n" + `{"kind":"group","id":"g","domain_id":"e"}`, `line 2: group: domain_id refers to domain "e", which this write deletes`},
		{second(`{"kind":"revocation","user_id":"typo","issued_before":"2027-01-01T00:00:00Z"}`), `line 2: revocation: user_id refers to user "typo"`},
		{second(`{"kind":"project","id":"p0","domain_id":"d","parent_id":"p9"}`), "line 2: project \"p1\": parent_id \"p0\" makes a cycle"},
		{second(`{"kind":"project","id":"p0","domain_id":"e"}`), `line 2: project "p1": is in domain "d", but its parent "p0" is in domain "e"`},
		{chain("q", "p199", 60), `line 57: project "q56": is nested more than 256 deep`},
		{chain("q", "", 60) + `{"kind":"project","id":"p0","domain_id":"d","parent_id":"q59"}`, `line 61: project "p196": is nested more than 256 deep`},
		{second(`{"kind":"role","id":"b","name":"b","implies":["a"]}`), `line 2: role "b": implies makes a cycle`},
		{second(`{"kind":"role","id":"0","name":"b"}`), `line 2: role "0": the name "b" belongs to the role "b"`},
		{second(`{"kind":"operation","name":"x:y:z","aliases":["a:b:c"]}`), `line 2: operation "x:y:z": "a:b:c" already names`},
		{second(`{"kind":"operation","name":"corbel:x:y"}`), "are built in"},
		{second(`{"kind":"user","id":"corbel-operator","delete":true}`), `line 2: user "corbel-operator": is built in`},
		{second(`{"kind":"user","id":"u","domain_id":"_corbel"}`), "reserved for Corbel's own users"},
		{second(`{"kind":"role","id":"x","name":"workspace-admin"}`), "reserved for workspaces"},
		{second(`{"kind":"role","id":"workspace-admin","name":"x"}`), "only its permissions can change"},
		{second(`{"kind":"caller","spiffe_id":"spiffe://td/x","class":"gold"}`), "the classes are core, integration, batch"},
		{second(`{"kind":"caller","spiffe_id":"spiffe://td/corbel/operator/*","user_id":"007"}`), `always acts as "corbel-operator"`},
		{second(`{"kind":"domain","id":"x","name":"` + strings.Repeat("x", 20<<20)), "line 2: a record is over the limit"},
		{second(`{"kind":"issuer","jwks":` + strings.Repeat("[", 100_000)), "line 2: malformed JSON"},
		{strings.Repeat(`{"kind":"domain","id":"padding to fill more than one chunk"}`+"\n", 30_000) + `{}`, "line 30001: kind is required"},
		{strings.Repeat("{}\n", 25), "line 20: kind is required\nand 5 more"},
		{"- kind: domain\n  id: x\n- kind: user\n  id: u\n  domain_id: d\n  enabled: no\n", "line 3: user: enabled: must be true or false"},
		{"- kind: domain\n  id: x\n  id: y\n", `line 3: field "id" is given twice`},
		{"- kind: membership\n  expires_at:\n", "line 2: expires_at is blank"},
		{"- kind: domain\n\tid: x\n", "line 2: malformed YAML"},
		{"kind,id\ndomain,d\n", "line 1: a record is an object"},
		{string(bomb), "a record is over the limit"},
	} {
		_, err := s.plan("", c[0])
		if p, ok := errors.AsType[*problem.Problem](err); !ok || p.Code != problem.BadRequest || !strings.Contains(p.Detail, c[1]) {
			t.Errorf("%.200q\ngot  %.300v\nwant %s", c[0], err, c[1])
		}
	}
}

// No text may do worse than be rejected.
func FuzzFile(f *testing.F) {
	f.Add("["+domain+"]\n"+user, false)
	f.Add("- &d {kind: domain, id: d}\n- <<: *d\n---\nkind: role\nid: r\nname: r\nimplies: [r]", true)
	f.Add("&a [*a]", true)
	f.Fuzz(func(t *testing.T, text string, yaml bool) {
		plan, err := state{}.plan(map[bool]string{true: "f.yaml"}[yaml], text)
		if p, ok := errors.AsType[*problem.Problem](err); err != nil && (!ok || !strings.Contains(p.Detail, "line ")) {
			t.Fatalf("got %v", err)
		}
		if err == nil && plan.Changed() > 0 {
			var ops store.Ops
			for op := range plan.Ops() {
				testkit.OK(t, ops.Add(op))
			}
		}
	})
}
