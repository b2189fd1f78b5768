package remote

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// throttled answers 429 to its first requests, and notes each body.
type throttled struct {
	refusals   int
	retryAfter string
	bodies     []string
}

func (c *throttled) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := ReadAll(r.Body, nil)
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Retry-After": {c.retryAfter}}, Body: http.NoBody}
	if c.bodies = append(c.bodies, body); len(c.bodies) <= c.refusals {
		reply.StatusCode = http.StatusTooManyRequests
	}
	return reply, err
}

func TestA429IsWaitedOutWhileThereIsTime(t *testing.T) {
	for want, cluster := range map[string]*throttled{
		"200 [job job job job job job]": {refusals: 5, retryAfter: "1"},
		"200 [job job]":                 {refusals: 1},
		"429 [job job job]":             {refusals: 9, retryAfter: "10"},
		"429 [job]":                     {refusals: 1, retryAfter: "999999999"},
	} {
		synctest.Test(t, func(t *testing.T) {
			request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://cluster.invalid/", strings.NewReader("job")))
			reply, err := Client(&http.Client{Transport: cluster}, "", "").Do(request)
			testkit.OK(t, err)
			defer reply.Body.Close()
			if got := fmt.Sprint(reply.StatusCode, cluster.bodies); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
