package client

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	someVersion = `{"assignment":"raft:57@7c1e"}`
	allowCheck  = `{"results":{"a:b:c":{"allowed":true,"via":["role:member@project:p"]}},"roles":["member","reader"]}`
	denyCheck   = `{"results":{"a:b:d":{"allowed":false,"reason":"no_grant"}},"roles":[]}`
	goodAnswer  = `{"checks":[` + allowCheck + `,` + denyCheck + `],"version":` + someVersion + `,"lag_ms":3}`
)

var asked = []Question{{Project("p"), "a:b:c"}, {System(), "a:b:d"}}

// Each pair is a part of goodAnswer, and what spoils the answer in its place.
var flaws = [][2]string{
	{goodAnswer, `null`}, {goodAnswer, `{}`}, {goodAnswer, goodAnswer + goodAnswer}, {goodAnswer, goodAnswer + `]`},
	{`,` + denyCheck, ``}, {denyCheck, denyCheck + `,` + denyCheck}, {denyCheck, allowCheck}, {denyCheck, `null`},
	{`"checks"`, `"Checks"`}, {`"checks"`, `"checks":[],"checks"`},
	{`"a:b:c"`, `"a:b:x"`}, {`"a:b:d":{"allowed":false,"reason":"no_grant"}`, ``},
	{`"reason":"no_grant"}`, `"reason":"no_grant"},"a:b:d":{"allowed":true,"via":["x"]}`},
	{`"allowed":true,`, ``}, {`"allowed":false,`, ``}, {`true`, `"true"`}, {`true`, `1`}, {`true`, `null`}, {`false`, `true`}, {`true`, `false`},
	{`"allowed":true`, `"allowed":false,"allowed":true`}, {`"allowed":true`, `"allowed":true,"reason":"no_grant"`},
	{`["role:member@project:p"]`, `[]`}, {`,"reason":"no_grant"`, ``},
	{`,"roles":[]`, ``}, {`"roles":[]`, `"roles":null`}, {`"reader"`, `7`}, {`reader`, "read\xff"},
	{`"version":` + someVersion + `,`, ``}, {someVersion, `{}`}, {someVersion, `null`}, {`raft:57`, `raft:x`},
	{`,"lag_ms":3`, ``}, {`:3}`, `:-3}`}, {`:3}`, `:"3"}`}, {`:3}`, `:99999999999999999999}`},
}

func TestAnAnswerIsRead(t *testing.T) {
	version, age := Version{someVersion}, 3*time.Millisecond
	want := []Decision{
		{Question: asked[0], Allowed: true, Via: []string{"role:member@project:p"}, Roles: []string{"member", "reader"}, Version: version, Age: age},
		{Question: asked[1], Reason: NoGrant, Roles: []string{}, Version: version, Age: age},
	}
	indented := jsontext.Value(goodAnswer)
	if err := indented.Indent(); err != nil {
		t.Fatal(err)
	}
	extended := strings.NewReplacer(`"roles"`, `"new":[{}],"roles"`, `"allowed"`, `"new":1,"allowed"`, `"lag_ms"`, `"new":null,"lag_ms"`)
	var r answerReader
	for _, body := range []string{goodAnswer, string(indented), extended.Replace(goodAnswer)} {
		if got, refusal := r.readReply(http.StatusOK, nil, []byte(body), asked); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", body, got, refusal)
		}
	}
}

func TestAFlawedAnswerIsARefusal(t *testing.T) {
	var bodies []string
	for _, flaw := range flaws {
		bodies = append(bodies, strings.Replace(goodAnswer, flaw[0], flaw[1], 1))
	}
	for end := range len(goodAnswer) {
		bodies = append(bodies, goodAnswer[:end])
	}
	var r answerReader
	for _, body := range bodies {
		// What the reader remembers of a good answer must not complete a bad one.
		if _, ok := r.read([]byte(goodAnswer), asked); !ok {
			t.Fatal("the good answer was refused")
		}
		if got, refusal := r.readReply(http.StatusOK, nil, []byte(body), asked); got != nil || refusal.Code != BadReply || !refusal.Retryable {
			t.Errorf("%s: got %+v, %v", body, got, refusal)
		}
	}
}

// Whatever the reader takes, JSON v2 must read the same way.
func FuzzAnswer(f *testing.F) {
	f.Add(goodAnswer)
	for _, flaw := range flaws {
		f.Add(strings.Replace(goodAnswer, flaw[0], flaw[1], 1))
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, ok := new(answerReader).read([]byte(body), asked)
		if !ok {
			return
		}
		var want struct {
			Checks []struct {
				Results map[string]struct {
					Allowed bool   `json:"allowed"`
					Reason  Reason `json:"reason"`
				} `json:"results"`
				Roles []string `json:"roles"`
			} `json:"checks"`
			Version Version `json:"version"`
			LagMS   uint32  `json:"lag_ms"`
		}
		// The reader lets pass what is odd about members that it skips.
		err := json.Unmarshal([]byte(body), &want, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		if err != nil || len(want.Checks) != len(asked) {
			t.Fatalf("took %s: %v", body, err)
		}
		for i, d := range got {
			result, found := want.Checks[i].Results[asked[i].Operation]
			if !found || d.Allowed != result.Allowed || d.Version.IsZero() || d.Version != want.Version || d.Age.Milliseconds() != int64(want.LagMS) ||
				!strings.Contains(body, `\u`) && (d.Reason != result.Reason || !slices.Equal(d.Roles, want.Checks[i].Roles)) {
				t.Fatalf("read %+v in %s", d, body)
			}
		}
	})
}
