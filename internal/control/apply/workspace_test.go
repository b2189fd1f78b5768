package apply

import (
	"fmt"
	"iter"
	"maps"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// acmeWith returns a state with a cloud's domain d, a retired id, and a workspace with some members.
func acmeWith(members int) state {
	var text strings.Builder
	text.WriteString(domain + `{"kind":"retired_workspace","id":"gone"}{"kind":"domain","id":"acme","workspace":{}}`)
	for i := range members {
		fmt.Fprintf(&text, `{"kind":"user","id":"u%d","domain_id":"d"}`, i)
		fmt.Fprintf(&text, `{"kind":"grant","actor":"user:u%d","role_id":"workspace-admin","target":"domain:acme","reach":"subtree"}`, i)
	}
	s := state(maps.Clone(builtins))
	maps.Copy(s, workspaceRoles)
	for op := range testkit.Must(planOn(s, text.String())).Ops() {
		s[op.Key] = op.Value
	}
	return s
}

func planOn(r store.Reader, text string) (*Plan, error) {
	b := NewBatch(nil)
	if err := b.Read("", "", strings.NewReader(strings.ReplaceAll(text, "}{", "}\n{"))); err != nil {
		return nil, err
	}
	return b.Plan(r, iam.InstantOfMicros(1))
}

func TestWhatAnOperatorCannotDoToWorkspaces(t *testing.T) {
	s := acmeWith(1)
	for text, want := range map[string]string{
		`{"kind":"domain","id":"acme"}`:                                                                        `needs "workspace"`,
		`{"kind":"domain","id":"d","workspace":{}}`:                                                            "cannot become one",
		`{"kind":"domain","id":"gone"}`:                                                                        "the id of a deleted workspace",
		`{"kind":"domain","id":"_shared","workspace":{}}`:                                                      "cannot be a workspace's id",
		`{"kind":"domain","id":"acme","workspace":{"owner":"stranger"}}`:                                       "is not a member",
		`{"kind":"domain","id":"acme","workspace":{"created_at":"2020-01-01T00:00:00Z"}}`:                      "a different workspace",
		`{"kind":"retired_workspace","id":"acme"}`:                                                             "a domain has that id",
		`{"kind":"role","id":"workspace-viewer","delete":true}`:                                                "cannot be deleted",
		`{"kind":"role","id":"workspace-viewer","implies":["workspace-admin"]}`:                                "only its permissions",
		`{"kind":"role","id":"workspace-viewer","permissions":["corbel:members:write"]}`:                       "cannot be given",
		`{"kind":"role","id":"workspace-admin","permissions":["corbel:*:*"]}`:                                  "cannot be given",
		`{"kind":"user","id":"` + iam.PersonID("i", "1") + `","domain_id":"d"}`:                                "reserved for the domain",
		`{"kind":"api_key","id":"k","workspace_id":"acme","user_id":"u0","created_at":"2020-01-01T00:00:00Z"}`: "only the tenant API makes",
	} {
		if _, err := planOn(s, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// scanCounter counts the scans of a state, which cost far more than its gets.
type scanCounter struct {
	state
	scans int
}

func (c *scanCounter) Scan(span store.Range) iter.Seq2[string, string] {
	c.scans++
	return c.state.Scan(span)
}

func TestNoWriteScansForEachMember(t *testing.T) {
	few, many := acmeWith(2), acmeWith(100)
	for _, text := range []string{`{"kind":"domain","id":"acme","delete":true}`, `{"kind":"user","id":"u1","delete":true}`} {
		small, large := &scanCounter{state: few}, &scanCounter{state: many}
		testkit.Must(planOn(small, text))
		if testkit.Must(planOn(large, text)); large.scans != small.scans {
			t.Errorf("%s: %d scans with 2 members, and %d with 100", text, small.scans, large.scans)
		}
	}
}
