package api

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// No way of asking for a narrower token is taken, and then ignored.
func FuzzTokenOptions(f *testing.F) {
	f.Add(`{"targets":["project:web"],"operations":["compute:*"]}`, "60", "")
	f.Add(`{"targets":[]}`, "0", "")
	f.Add(`{"operations":null}`, "1e3", "")
	f.Add("", "null", "")
	f.Add("", "", "openid")
	f.Fuzz(func(t *testing.T, restrictions, life, scope string) {
		o, err := tokenOptions(url.Values{"restrictions": {restrictions}, "expires_in": {life}, "scope": {scope}})
		if err != nil {
			if _, ok := errors.AsType[*token.Error](err); !ok {
				t.Fatalf("%v is no refusal of OAuth's", err)
			}
			return
		}
		var asked struct {
			Targets    []string `json:"targets"`
			Operations []string `json:"operations"`
		}
		if restrictions != "" {
			testkit.OK(t, json.Unmarshal([]byte(restrictions), &asked, json.RejectUnknownMembers(true)))
		}
		got := cmp.Or(o.Restrictions, new(iam.Restrictions))
		if scope != "" || life != "" && strings.TrimSpace(life) != fmt.Sprint(o.ExpiresIn) ||
			(asked.Targets == nil) != (got.Targets == nil) || (asked.Operations == nil) != (got.Operations == nil) ||
			len(got.Targets) > len(asked.Targets) || len(got.Operations) > len(asked.Operations) {
			t.Fatalf("got %+v with %+v", o, got)
		}
	})
}
