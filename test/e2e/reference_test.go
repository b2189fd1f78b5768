package e2e

import (
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// inEveryMode loads a state, and runs ask with the index off from the start,
// switched on, and switched off again.
func inEveryMode(t *testing.T, state string, ask func(*client, *testkit.Issuer)) {
	s := serve(t, "--no-index")
	s.apply(state)
	issuer, nova := s.trust(), s.as("/service/nova")
	contains(t, s.run("", "status"), `"index":false`)
	ask(nova, issuer)
	for _, mode := range []struct{ command, status string }{{"on", `"index":true`}, {"off", `"index":false`}} {
		s.run("", "index", mode.command)
		contains(t, s.run("", "status"), mode.status)
		ask(nova, issuer)
	}
}

func TestKeystonesOwnAnswers(t *testing.T) {
	t.Parallel()
	answers := slices.Collect(strings.Lines(reference(t, "keystone/roles.jsonl")))
	if len(answers) != 3300 {
		t.Fatalf("there are %d answers", len(answers))
	}
	tokens := make(map[string]string)
	inEveryMode(t, reference(t, "keystone/state.jsonl"), func(nova *client, issuer *testkit.Issuer) {
		for _, text := range answers {
			want := parse[struct {
				User   string   `json:"user_id"`
				Target string   `json:"target"`
				Roles  []string `json:"roles"`
			}](text)
			if tokens[want.User] == "" {
				tokens[want.User] = issuer.Token(sub(want.User))
			}
			if got := nova.check(question(tokens[want.User], want.Target)).Roles; got == nil || !slices.Equal(got, want.Roles) {
				t.Errorf("got %q for %s", got, text)
			}
		}
	})
}

func TestDecisionCases(t *testing.T) {
	t.Parallel()
	cases := reference(t, "cases/checks.jsonl")
	inEveryMode(t, reference(t, "cases/state.jsonl"), func(nova *client, issuer *testkit.Issuer) {
		for text := range strings.Lines(cases) {
			c := parse[struct {
				Name     string                    `json:"name"`
				Claims   jsontext.Value            `json:"claims"`
				Omit     []string                  `json:"omit"`
				Advisory map[string]jsontext.Value `json:"advisory"`
				Target   string                    `json:"target"`
				Allowed  map[string]bool           `json:"allowed"`
				Roles    []string                  `json:"roles"`
				Reason   decide.Reason             `json:"reason"`
			}](text)
			request := parse[map[string]jsontext.Value](question(issuer.Token(string(c.Claims), c.Omit...), c.Target, slices.Collect(maps.Keys(c.Allowed))...))
			subject := parse[map[string]jsontext.Value](string(request["subject"]))
			maps.Copy(subject, c.Advisory)
			request["subject"] = testkit.JSON(subject)

			got := nova.check(string(testkit.JSON(request)))
			right := len(got.Results) == len(c.Allowed) && got.Roles != nil && slices.Equal(got.Roles, c.Roles)
			for operation, result := range got.Results {
				right = right && result.Allowed == c.Allowed[operation] && result.Allowed == (len(result.Via) > 0) &&
					(result.Allowed || result.Reason != "" && (c.Reason == "" || c.Reason == result.Reason))
			}
			if !right {
				t.Errorf("%s: got %+v", c.Name, got)
			}
		}
	})
}
