package runtimes_test

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// realCluster is a running cluster, and a token with only the privileges that the manual lists.
type realCluster struct {
	spec  runtimes.Spec
	token string
	// jobs returns the full text of the jobs that the cluster holds, and left names all that it holds of any.
	jobs func() string
	left func() []string
}

func (c realCluster) with(t *testing.T, change func(*runtimes.Spec)) job.Runtime {
	change(&c.spec)
	return open(t, runtimes.Options{}, c.spec, c.token)
}

func (c realCluster) runtime(t *testing.T) job.Runtime { return c.with(t, func(*runtimes.Spec) {}) }

// submit leaves a task on the cluster, as a server that then crashed would.
func (c realCluster) submit(t *testing.T, task remote.Task) remote.Cluster {
	cluster := c.runtime(t).(*remote.Runtime).Cluster
	task.Image = c.spec.Image
	testkit.OK(t, cluster.Submit(t.Context(), task))
	return cluster
}

// conform runs the suite of every runtime, that of every cluster, and some tests of this kind's own.
func (c realCluster) conform(t *testing.T, own map[string]func(*testing.T)) {
	t.Run("conformance", func(t *testing.T) { conformance(t, c.spec, c.token) })
	own["no room"] = func(t *testing.T) {
		runtime := c.with(t, func(s *runtimes.Spec) { s.MemoryMiB, s.StartSeconds = 1<<23, 10 })
		contains(t, refusal(t, runtime, job.Job{}), "did not start within 10s: no node can take it", "memory")
	}
	own["a wrong token"] = func(t *testing.T) {
		contains(t, refusal(t, open(t, runtimes.Options{}, c.spec, "00000000-0000-0000-0000-000000000000"), job.Job{}), "the cluster did not take the job")
	}
	own["a private address"] = func(t *testing.T) {
		all := testkit.Must(runtimes.New(runtimes.Options{}, egress.Policy{}, testkit.Quiet))
		if _, err := testkit.Must(all.Open(c.spec, c.token)).Run(t.Context(), filled(job.Job{Command: "true"})); !errors.Is(err, egress.ErrForbidden) {
			t.Errorf("got %v", err)
		}
	}
	own["secrets are not in a job's text"] = func(t *testing.T) {
		secret := rand.Text()
		j := filled(job.Job{Command: "true", Env: map[string]string{"KEY": secret}})
		hold(t, c.runtime(t), j)
		text := c.jobs()
		contains(t, text, remote.NamePrefix)
		for _, hidden := range []string{secret, c.token, base64.StdEncoding.EncodeToString([]byte(testkit.Must(j.Script()).Exports))} {
			if strings.Contains(text, hidden) {
				t.Errorf("a job's text holds %s", hidden)
			}
		}
	}
	own["the cluster ends a job that does not end itself"] = func(t *testing.T) {
		sleep := newSleeper()
		task := remote.Task{Name: remote.NewName(time.Now().Add(time.Hour)), Files: map[string]string{"wrapper": string(sleep)}, RunLimit: 30 * time.Second}
		cluster := c.submit(t, task)
		sleep.awaitStart(t)
		sleep.awaitEnd(t)
		testkit.OK(t, cluster.Remove(t.Context(), task.Name))
	}
	together(t, own)
	eventually(t, "nothing is left on the cluster", func() bool { return len(c.left()) == 0 })
	crash(t, order{Spec: c.spec, Credential: c.token, Seconds: 5}).awaitEnd(t)
}
