package check

import (
	"encoding/base64"
	"testing"

	"github.com/corbel-iam/corbel/internal/problem"
)

// A listing's request is refused as the client's fault, or else is whole.
func FuzzListing(f *testing.F) {
	cursor := base64.RawURLEncoding.EncodeToString([]byte(`{"of":"AA==","at":{"assignment":"raft:2@h"},"after":"u"}`))
	for _, body := range []string{
		`{"target":{"project_id":"p\u00e9"},"operation":"a","limit":3,"cursor":"` + cursor + `","min_version":{"identity":"raft:1@h"}}`,
		`{"subject":{"credential":"","restrictions":{}},"operation":"a"}`, `{"target":null,"operation":"a"}`, `[]`, `{"limit":1e9}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		parsed := func(q Query, p *Paging) bool {
			version, err := q.Parse(body)
			if err != nil && !problem.Is(err, problem.BadRequest) && !problem.Is(err, problem.TooLarge) && !problem.Is(err, problem.Conflict) {
				t.Fatal(err)
			}
			if err == nil && (p.Operation == "" || p.Cursor != "" && (version == nil || p.from.After == "")) {
				t.Errorf("accepted %+v", p)
			}
			return err == nil
		}
		var who WhoRequest
		var where WhereRequest
		if parsed(&who, &who.Paging) && who.target.Kind == 0 || parsed(&where, &where.Paging) && where.Subject == nil {
			t.Errorf("accepted %+v, or %+v", who, where)
		}
	})
}
