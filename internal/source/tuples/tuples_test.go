package tuples

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	openfga "github.com/openfga/go-sdk"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func FuzzATupleGivesOnlyWhatItSpells(f *testing.F) {
	f.Add("on_self", "grant:project/a%2Fb/member")
	f.Add("self", "grant:project/a/member")
	f.Add("on_subtree", "domain/a/member")
	f.Add("on_below", "grant:project:a/b/member")
	f.Fuzz(func(t *testing.T, relation, object string) {
		key := openfga.TupleKey{Relation: relation, Object: object}
		if g, ok := grantOf(key); ok {
			kind, id, _ := strings.Cut(g.Target.String(), ":")
			if relation != "on_"+string(testkit.Must(g.Reach.MarshalText())) || testkit.Must(url.QueryUnescape(object)) != "grant:"+kind+"/"+id+"/"+g.RoleID {
				t.Errorf("got %+v", g)
			}
		}
		key.Condition = &openfga.RelationshipCondition{Name: "office_hours"}
		if _, ok := grantOf(key); ok {
			t.Error("a condition was ignored")
		}
	})
}

// Neither a healthy OpenFGA nor one datastore gives these replies.
func TestOddReplies(t *testing.T) {
	const store = "01HV0000000000000000000000"
	odd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("continuation_token") {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"code":"invalid_continuation_token"}`)
		} else if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"changes":[{}],"continuation_token":"abc"}`)
		}
	}))
	defer odd.Close()
	s := testkit.Must(New(testkit.Must(url.Parse(odd.URL))))
	for range 2 {
		if at, ok, err := s.Position(t.Context(), store); !ok || at.At != "abc" {
			t.Errorf("got %v, %v", at, err)
		}
	}
	if _, err := s.Grants(t.Context(), store, []iam.Actor{{Kind: iam.UserActor, ID: "ann"}}, false); err == nil {
		t.Error("an empty reply passed for no tuples")
	}
}

func TestAnActorsTuplesAreBounded(t *testing.T) {
	const tuple = `{"key":{"user":"user:ann","relation":"on_self","object":"grant:project/a/member"}}`
	for _, stored := range []int{MaxTuples, MaxTuples + 1} {
		left := stored
		paging := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			n := min(left, pageSize)
			left -= n
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"tuples":[%s],"continuation_token":%q}`, strings.Repeat(","+tuple, n)[1:], strings.Repeat("a", min(left, 1)))
		}))
		s := testkit.Must(New(testkit.Must(url.Parse(paging.URL))))
		grants, err := s.Grants(t.Context(), "01HV0000000000000000000000", []iam.Actor{{Kind: iam.UserActor, ID: "ann"}}, false)
		if stored == MaxTuples && len(grants) != stored || stored > MaxTuples && !strings.Contains(fmt.Sprint(err), "more than 10000 tuples") {
			t.Errorf("of %d tuples: %d grants, and %v", stored, len(grants), err)
		}
		paging.Close()
	}
}
