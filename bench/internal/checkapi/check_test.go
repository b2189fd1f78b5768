package checkapi

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

func TestWrongRepliesAreRejected(t *testing.T) {
	target := &cloud.Target{Kind: cloud.Project, ID: "p"}
	q := cloud.Question{
		User:      &cloud.Actor{ID: "u"},
		Operation: cloud.Operation{Needs: cloud.Member},
		Checks:    []cloud.Check{{Target: target, Role: cloud.Member}, {Target: target}},
	}
	const (
		allow = `{"results":{"compute:instances:create":{"allowed":true,"via":["x"]}},"roles":["member","reader"]}`
		deny  = `{"results":{"compute:instances:create":{"allowed":false,"reason":"no_grant"}},"roles":[]}`
	)
	for name, tc := range map[string]struct {
		answers        []string
		scans, matches bool
	}{
		"right":             {[]string{allow, deny}, true, true},
		"swapped":           {[]string{deny, allow}, false, false},
		"all allowed":       {[]string{allow, allow}, false, false},
		"all denied":        {[]string{deny, deny}, false, false},
		"one short":         {[]string{allow}, false, false},
		"one over":          {[]string{allow, deny, deny}, false, false},
		"another key":       {[]string{allow, strings.Replace(deny, "allowed", "followed", 1)}, false, false},
		"null decision":     {[]string{allow, strings.Replace(deny, "false", "null", 1)}, false, false},
		"a role missing":    {[]string{strings.Replace(allow, `,"reader"`, "", 1), deny}, true, false},
		"null roles":        {[]string{allow, strings.Replace(deny, "[]", "null", 1)}, true, false},
		"another operation": {[]string{allow, strings.Replace(deny, "create", "delete", 1)}, true, false},
	} {
		body := []byte(`{"checks":[` + strings.Join(tc.answers, ",") + `]}`)
		if err := Scan(body, q.Allowed()); (err == nil) != tc.scans {
			t.Errorf("%s: Scan returned %v", name, err)
		}
		if err := Verify(body, q); (err == nil) != tc.matches {
			t.Errorf("%s: Verify returned %v", name, err)
		}
	}
}

func TestRoundTripKeepsRepliesApart(t *testing.T) {
	conn := Conn{out: io.Discard, in: bufio.NewReader(strings.NewReader(
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\non\r\n1\r\ne\r\n0\r\n\r\n" +
			"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\ntwo" +
			"HTTP/1.1 429 Too Many Requests\r\nContent-Length: 4\r\n\r\nshed"))}
	for _, want := range []string{"one", "two"} {
		if body, err := conn.RoundTrip(nil); err != nil || string(body) != want {
			t.Fatalf("got %q, %v, want %q", body, err, want)
		}
	}
	if _, err := conn.RoundTrip(nil); err == nil || !strings.Contains(err.Error(), "shed") {
		t.Errorf("a refusal returned %v", err)
	}
}
