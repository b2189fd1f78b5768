package remote

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// scripted is a cluster that goes wrong in ways that a real one cannot be made to.
// It gives its answers in turn, and then the last for ever.
type scripted struct {
	statuses []*Status // nil is no answer
	logs     []string
	// logOutage is how many requests for the log fail first.
	logOutage int
	removed   bool
}

func next[T any](answers *[]T) T {
	answer := (*answers)[0]
	if len(*answers) > 1 {
		*answers = (*answers)[1:]
	}
	return answer
}

func (*scripted) Submit(context.Context, Task) error   { return nil }
func (*scripted) Delay(context.Context, string) string { return "" }

func (s *scripted) Printed(context.Context, string) (string, error) {
	if s.logOutage--; s.logOutage >= 0 {
		return "", errors.New("no route to the node")
	}
	return next(&s.logs), nil
}

func (s *scripted) Status(context.Context, string) (Status, error) {
	if status := next(&s.statuses); status != nil {
		return *status, nil
	}
	return Status{}, errors.New("no leader")
}

func (s *scripted) Remove(context.Context, string) error {
	s.removed = true
	return nil
}

func TestAClusterThatGoesWrong(t *testing.T) {
	const report = "corbel-report 0 1 0 false\naGk=\n:\n:\n"
	bare := exec.CommandContext(t.Context(), "/bin/sh", "-c", wrapper(time.Minute))
	bare.Env = []string{"PATH=" + t.TempDir()}
	withoutPrograms, _ := bare.Output()
	running, ended := &Status{Phase: Running}, &Status{Phase: Ended, Cause: "exit status 9"}
	for name, c := range map[string]struct {
		cluster scripted
		want    string
	}{
		"a short outage":      {scripted{statuses: []*Status{running, nil, nil, ended}, logs: []string{report}}, "hi"},
		"a long outage":       {scripted{statuses: []*Status{running, nil}}, "the cluster did not say how the job is: no leader"},
		"a log that lags":     {scripted{statuses: []*Status{ended}, logs: []string{"", report[:30], report[:33], report}}, "hi"},
		"a log that is away":  {scripted{statuses: []*Status{ended}, logs: []string{report}, logOutage: 22}, "hi"},
		"a log that is slow":  {scripted{statuses: []*Status{ended}, logs: append(slices.Repeat([]string{report[:30]}, 22), report)}, "hi"},
		"a log that is cut":   {scripted{statuses: []*Status{ended}, logs: []string{report[:30]}}, "the job ended without a report (exit status 9): its log is empty or cut short"},
		"a bare image":        {scripted{statuses: []*Status{ended}, logs: []string{string(withoutPrograms)}}, "the job ended without a report (exit status 9): the image has no base64"},
		"a job that is stuck": {scripted{statuses: []*Status{running}}, "the job timed out after 1m0s"},
		"a deleted job":       {scripted{statuses: []*Status{running, {}}}, "the cluster could not run the job: it was deleted while it ran"},
		"out of memory": {
			scripted{statuses: []*Status{{Phase: Ended, Stopped: Resources{MemoryMiB: 8}.OutOfMemory()}}, logs: []string{""}},
			"the job used more than 8 MiB of memory",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime := Runtime{Cluster: &c.cluster, StartLimit: time.Minute, Log: testkit.Quiet}
			result, err := runtime.Run(t.Context(), job.Job{Command: "true", Timeout: time.Minute})
			got := result.Output + result.Failure
			if err != nil {
				got = err.Error()
			}
			if got != c.want || !c.cluster.removed {
				t.Errorf("%s: got %q, want %q; removed: %v", name, got, c.want, c.cluster.removed)
			}
		})
	}
}
