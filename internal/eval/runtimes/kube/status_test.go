package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// answering returns a cluster whose every reply is the same.
func answering(t *testing.T, status int, body string) *Cluster {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "999999")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return testkit.Must(New(Config{Address: server.URL, Namespace: "evals"}, server.Client()))
}

// These are states that a test's own cluster cannot be put in at will.
func TestWhatAPodsStateMeans(t *testing.T) {
	const (
		deleted   = `"deletionTimestamp":"2026-01-02T03:04:05Z"`
		preempted = `{"type":"DisruptionTarget","status":"True","reason":"PreemptionByScheduler","message":"for another pod"}`
	)
	for _, c := range []struct {
		metadata, condition, state string
		phase                      remote.Phase
		told                       string
	}{
		{"", "", `"waiting":{"reason":"ErrImagePull","message":"pull QPS exceeded"}`, remote.Waiting, "pull QPS exceeded"},
		{"", "", `"waiting":{"reason":"ImagePullBackOff","message":"429 Too Many Requests"}`, remote.Waiting, "429"},
		{"", "", `"waiting":{"reason":"ErrImagePull","message":"absent:1: not found"}`, remote.Failed, "absent:1"},
		{"", "", `"waiting":{"reason":"InvalidImageName"}`, remote.Failed, "InvalidImageName"},
		{deleted, preempted, `"running":{}`, remote.Failed, "PreemptionByScheduler"},
		{deleted, preempted, `"terminated":{"exitCode":137}`, remote.Failed, "PreemptionByScheduler"},
		{deleted, preempted, `"terminated":{"exitCode":0}`, remote.Ended, ""},
		{"", preempted, `"running":{}`, remote.Running, ""}, // it may yet be spared
	} {
		cluster := answering(t, http.StatusOK, fmt.Sprintf(`{"items":[{"metadata":{%s},"status":{"conditions":[%s],"containerStatuses":[{"name":"job","state":{%s}}]}}]}`,
			c.metadata, c.condition, c.state))
		status := testkit.Must(cluster.Status(t.Context(), "name"))
		if status.Phase == remote.Waiting {
			status.Cause = cluster.Delay(t.Context(), "name")
		}
		if status.Phase != c.phase || !strings.Contains(status.Cause, c.told) {
			t.Errorf("%s: got %+v", c.state, status)
		}
	}
}

func TestNoRetryAfterHoldsAJobForLong(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if err := answering(t, status, "{}").Submit(ctx, remote.Task{Image: "i", Files: map[string]string{}}); err == nil || ctx.Err() != nil {
			t.Errorf("after %d: got %v", status, err)
		}
		cancel()
	}
}
