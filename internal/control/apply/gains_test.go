package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func (s state) access(text string) Access {
	return testkit.Must(testkit.Must(s.plan("", text)).Access(s))
}

func TestAccessFollowsDeletes(t *testing.T) {
	s := load(domain + user + `
		{"kind":"operation","name":"a:b:c"}
		{"kind":"role","id":"inner","name":"inner","permissions":["a:b:c"]}
		{"kind":"role","id":"outer","name":"outer","implies":["inner"]}
		{"kind":"grant","actor":"user:007","permission":"a:*:*","target":"system"}`)
	for text, want := range map[string][]string{
		`{"kind":"domain","id":"other"}`:                              nil,
		`{"kind":"role","id":"inner","delete":true}`:                  {"inner 0 1", "outer 0 1"},
		`{"kind":"role","id":"new","name":"new","implies":["outer"]}`: {"new 1 0"},
		`{"kind":"operation","name":"a:b:c","delete":true}`:           {"a 0 1", "inner 0 1", "outer 0 1"},
		`{"kind":"operation","name":"a:b:d"}`:                         {"a 1 0"},
		`{"kind":"operation","name":"a:b:d"}` + `{"kind":"grant","actor":"user:007","permission":"a:*:*","target":"system","delete":true}`: nil,
	} {
		var got []string
		for _, shift := range s.access(text).Shifts {
			got = append(got, fmt.Sprint(shift.RoleID+shift.Permission.Service, " ", shift.Gains.Count, shift.Loses.Count))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAccessIsBounded(t *testing.T) {
	var roles, operations strings.Builder
	for i := range maxShifts + 5 {
		fmt.Fprintf(&roles, `{"kind":"role","id":"r%d","name":"r%[1]d","permissions":["a:b:v0"]}`, i)
	}
	for i := range maxNames + 5 {
		fmt.Fprintf(&operations, `{"kind":"operation","name":"a:b:v%d"}`, i)
	}
	got := load(roles.String() + `{"kind":"role","id":"z","name":"z","permissions":["*:*:*"]}`).access(operations.String())
	if first := got.Shifts[0]; got.Count != maxShifts+6 || len(got.Shifts) != maxShifts ||
		first.RoleID != "z" || first.Gains.Count != maxNames+5 || len(first.Gains.Operations) != maxNames {
		t.Errorf("got %d of %d shifts, and first %d of %d gains for %s", len(got.Shifts), got.Count, len(first.Gains.Operations), first.Gains.Count, first.RoleID)
	}
}
