package runtimes_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
)

// awkward holds what a shell, Nomad, its templates, Kubernetes or JSON would alter.
const awkward = "-n a  b * 'c' \"d\" \\ $(echo e) `echo f` $HOME ${NOMAD_TASK_DIR} $${x} $(HOME) %{y} {{ env \"HOME\" }} {{task}} é\xff\x81\r\nEOF\n\n"

// conformance is what every runtime does alike.
func conformance(t *testing.T, spec runtimes.Spec, credential string) {
	runtime := open(t, runtimes.Options{}, spec, credential)
	gives := func(j job.Job, want job.Result) func(*testing.T) {
		return func(t *testing.T) { same(t, run(t, runtime, j), want) }
	}
	fails := func(j job.Job, failure ...string) func(*testing.T) {
		return func(t *testing.T) { contains(t, run(t, runtime, j).Failure, failure...) }
	}
	task := func(text string) map[string]string { return map[string]string{"task": text} }
	large := make([]byte, job.MaxValueBytes)
	rand.Read(large)
	longest := strings.Repeat("'", job.MaxWordBytes)

	together(t, map[string]func(*testing.T){
		"streams and status": gives(
			job.Job{Command: "cat; echo a; echo b >&2; echo c >/dev/stderr; printf d; exit 3"},
			job.Result{Output: "a\nd", Log: "b\nc\n", ExitCode: 3}),
		"set-up": gives(
			job.Job{Setup: []string{"ls -A; echo {{task}} >note", "echo ready"}, Command: "cat note ~/note", Values: task("x")},
			job.Result{Output: "x\nx\n", Log: "ready\n"}),
		"failed set-up": gives(
			job.Job{Setup: []string{"true", "echo broken; exit 4", "echo no"}, Command: "echo no"},
			job.Result{Log: "broken\n", ExitCode: 4, Failure: "set-up step 2 failed with exit status 4"}),
		"values and variables are data": gives(
			job.Job{
				Command: `printf '%s|' {{task}} "{{task}}" '{{task}}' {{empty}} "$KEY" '${NOMAD_JOB_ID} $(HOME)'; cat "$CORBEL_VALUES/task" "$CORBEL_VALUES/empty"`,
				Values:  map[string]string{"task": awkward, "empty": ""}, Env: map[string]string{"KEY": awkward},
			},
			job.Result{Output: strings.Repeat(awkward+"|", 3) + "|" + awkward + "|${NOMAD_JOB_ID} $(HOME)|" + awkward}),
		"the largest values and output": gives(
			job.Job{
				Command: `cd "$CORBEL_VALUES" && cmp task twin && cat task && env printf %s {{word}} | cmp - word`,
				Values:  map[string]string{"task": string(large), "twin": string(large), "word": longest},
			},
			job.Result{Output: string(large)}),
		"the end of the log": gives(
			job.Job{Command: "yes | head -c 100000 >&2; echo last >&2"},
			job.Result{Log: (strings.Repeat("y\n", 50000) + "last\n")[100005-job.MaxLogBytes:]}),
		"its own PATH":   gives(job.Job{Command: "echo $PATH", Env: map[string]string{"PATH": "/nowhere"}}, job.Result{Output: "/nowhere\n"}),
		"too long":       fails(job.Job{Command: "echo {{task}}", Values: task(longest + "x")}, "{{task}} is 122881 bytes", "$CORBEL_VALUES/task"),
		"NUL":            fails(job.Job{Command: "echo {{task}}", Values: task("a\x00")}, "{{task}} holds a NUL"),
		"endless log":    fails(job.Job{Command: "yes $(printf %01000d 0) >&2"}, "more than 32 MiB to standard error"),
		"endless output": fails(job.Job{Command: "trap '' PIPE; yes; " + string(newSleeper())}, "more than 1 MiB to standard output"),
		"timeout": func(t *testing.T) {
			sleep := newSleeper()
			result := run(t, runtime, job.Job{Command: "trap '' TERM INT; echo so far; " + string(sleep), Timeout: 5 * time.Second})
			same(t, result, job.Result{Output: "so far\n", ExitCode: 137, Failure: "the job timed out after 5s"})
			sleep.awaitEnd(t)
		},
		"background processes": func(t *testing.T) {
			sleep := newSleeper()
			same(t, run(t, runtime, job.Job{Command: fmt.Sprintf("%s & echo done", sleep)}), job.Result{Output: "done\n"})
			sleep.awaitEnd(t)
		},
		"secrecy and cancelling": func(t *testing.T) {
			secret := rand.Text()
			sleep, stop := hold(t, runtime, job.Job{Command: "touch mine", Env: map[string]string{"KEY": secret}})
			for process, line := range commandLines() {
				if strings.Contains(line, secret) {
					t.Errorf("%s shows the secret: %s", process, line)
				}
			}
			seen := run(t, runtime, job.Job{Command: "ls -A; env"}).Output
			if strings.Contains(seen, secret) || strings.Contains(seen, "mine\n") || credential != "" && strings.Contains(seen, credential) {
				t.Errorf("another job sees:\n%s", seen)
			}
			if err := stop(); !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled job gave %v", err)
			}
			sleep.awaitEnd(t)
		},
	})
}
