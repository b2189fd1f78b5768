package checkapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

var targetKeys = map[cloud.Kind]string{cloud.System: "system", cloud.Domain: "domain_id", cloud.Project: "project_id"}

// CheckRequest returns the bytes that ask q: in the single form for one target, else as a batch.
// Tokens, ids and operation names need no escaping.
func CheckRequest(q cloud.Question, token string) []byte {
	operation := q.Operation.String()
	checks := make([][]byte, len(q.Checks))
	for i, check := range q.Checks {
		checks[i] = fmt.Appendf(nil, `"target":{"%s":"%s"},"operations":["%s"]`, targetKeys[check.Target.Kind], check.Target.ID, operation)
	}
	asked := checks[0]
	if len(checks) > 1 {
		asked = fmt.Appendf(nil, `"checks":[{%s}]`, bytes.Join(checks, []byte("},{")))
	}
	return post("/v4/authz/check", "application/json", fmt.Appendf(nil, `{"subject":{"credential":"%s"},%s}`, token, asked))
}

type answer struct {
	Results map[string]struct {
		Allowed *bool `json:"allowed"`
	} `json:"results"`
	Roles []string `json:"roles"`
}

// Verify parses a reply in full and compares its decisions and roles with the oracle's.
func Verify(body []byte, q cloud.Question) error {
	var reply struct {
		answer
		Checks []answer `json:"checks"`
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return fmt.Errorf("parse reply: %w", err)
	}
	answers := reply.Checks
	if len(q.Checks) == 1 {
		answers = []answer{reply.answer}
	}
	if len(answers) != len(q.Checks) {
		return fmt.Errorf("%d answers to %d checks", len(answers), len(q.Checks))
	}
	operation := q.Operation.String()
	for i, allowed := range q.Allowed() {
		got, check := answers[i], q.Checks[i]
		decision, roles := got.Results[operation].Allowed, check.Role.Effective()
		if len(got.Results) != 1 || decision == nil || *decision != allowed || got.Roles == nil || !slices.Equal(got.Roles, roles) {
			text, err := json.Marshal(got)
			if err != nil {
				return err
			}
			return fmt.Errorf("user %s, %s on %s %s: got %s, want allowed %t and roles %q",
				q.User.ID, operation, check.Target.Kind, check.Target.ID, text, allowed, roles)
		}
	}
	return nil
}

// Scan checks that a compact reply holds exactly these "allowed" values, in order.
func Scan(body []byte, allowed []bool) error {
	for i, want := range allowed {
		var found bool
		if body, found = cutAllowedKey(body); !found {
			return fmt.Errorf("%d decisions, want %d", i, len(allowed))
		}
		literal := []byte("false")
		if want {
			literal = []byte("true")
		}
		if !bytes.HasPrefix(body, literal) {
			return fmt.Errorf("decision %d: want allowed %t, got %.80s", i, want, body)
		}
	}
	if _, found := cutAllowedKey(body); found {
		return fmt.Errorf("more than %d decisions", len(allowed))
	}
	return nil
}

// cutAllowedKey returns what follows the next "allowed" key. It searches from the key's
// rarest letter, which is several times faster than searching from the quote.
func cutAllowedKey(body []byte) ([]byte, bool) {
	for {
		before, after, found := bytes.Cut(body, []byte(`wed":`))
		if !found || bytes.HasSuffix(before, []byte(`"allo`)) {
			return after, found
		}
		body = after
	}
}
