package runtimes_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var localSpec = runtimes.Spec{Kind: runtimes.Local}

func local(t testing.TB, options runtimes.Options) job.Runtime {
	need(t, "bwrap")
	return open(t, options, localSpec, "")
}

func TestLocal(t *testing.T) {
	need(t, "bwrap")
	conformance(t, localSpec, "")
}

func TestASandboxHoldsNothingOfTheHost(t *testing.T) {
	t.Setenv("OF_THE_SERVER", "1")
	private, shared := openFolder(t), openFolder(t)
	write(t, filepath.Join(private, "note"), "private\n")
	write(t, filepath.Join(shared, "note"), "shared\n")
	testkit.OK(t, os.Chmod(shared, 0o777))
	runtime := local(t, runtimes.Options{SandboxFolders: []string{shared}})
	run(t, runtime, job.Job{Command: "touch /tmp/earlier /dev/shm/earlier"})
	for command, want := range map[string]string{
		"id -un; uname -n": "nobody\nsandbox\n",
		"env | cut -d= -f1 | grep -vx -e _ -e SHLVL | sort":                                              "CORBEL_VALUES\nHOME\nLANG\nPATH\nPWD\n",
		"cat " + private + "/note " + shared + "/note":                                                   "shared\n",
		"ls -d /root /home /var /run /sys /etc/shadow /tmp/earlier /dev/shm/earlier":                     "",
		"for d in / /usr /etc /dev /corbel /tmp /dev/shm " + shared + "; do touch $d/x && echo $d; done": "/tmp\n/dev/shm\n",
		"tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '":                                             "lo\n",
		"grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/1/status | cut -f2":                               "0000000000000000\n1\n2\n",
		"ls /proc/self/fd": "0\n1\n2\n3\n", // the last is that of ls itself
		"unshare --user true || echo refused; ipcmk -M 4096 || echo refused; test -w /proc/1/mem || echo refused": "refused\nrefused\nrefused\n",
	} {
		if got := run(t, runtime, job.Job{Command: command}); got.Output != want {
			t.Errorf("%s\ngot %+v, want %q", command, got, want)
		}
	}
}

func TestTheServersOwnFilesAreHiddenInAFolderThatJobsSee(t *testing.T) {
	shared, links := openFolder(t), openFolder(t)
	testkit.OK(t, os.Mkdir(shared+"/data", 0o755))
	for _, name := range []string{"note", "key", "data/key", "data/store"} {
		write(t, filepath.Join(shared, name), name+"\n")
	}
	testkit.OK(t, os.Symlink(shared, links+"/other"))
	runtime := local(t, runtimes.Options{
		SandboxFolders: []string{shared, links + "/other"},
		Private:        []string{"", links + "/other/data", shared + "/data/key", shared + "/key"},
	})
	command := "for d in " + shared + " " + links + "/other; do cat $d/note $d/key $d/data/*; touch $d/data/x && echo wrote; done"
	if got := run(t, runtime, job.Job{Command: command}); got.Output != "note\nnote\n" {
		t.Errorf("got %+v", got)
	}
}

func TestAJobIsUnprivilegedOnTheHost(t *testing.T) {
	sleep, _ := hold(t, local(t, runtimes.Options{}), job.Job{})
	status := string(testkit.Must(os.ReadFile(sleep.process() + "/status")))
	if root := regexp.MustCompile(`(?m)^(Uid|Gid|Groups):.*\b0\b`).FindString(status); root != "" {
		t.Errorf("the job has %s", root)
	}
	contains(t, string(testkit.Must(os.ReadFile(sleep.process()+"/oom_score_adj"))), "1000")
}

func TestSandboxLimits(t *testing.T) {
	runtime := local(t, runtimes.Options{SandboxMemory: 64 << 20, SandboxDisk: 4 << 20, SandboxProcesses: 16})
	const outOfMemory = "the job used more than 64 MiB of memory"
	t.Run("memory of all processes", func(t *testing.T) {
		// Each dd fills its buffer, and waits to write it.
		contains(t, run(t, runtime, job.Job{Command: "for i in 1 2 3 4; do dd if=/dev/zero bs=30M count=1 | sleep 1d & done; wait"}).Failure, outOfMemory)
	})
	t.Run("memory of one process at once", func(t *testing.T) {
		contains(t, run(t, runtime, job.Job{Command: "dd if=/dev/zero of=/dev/null bs=1500M count=1"}).Log, "memory exhausted")
	})
	t.Run("memory in empty files", func(t *testing.T) {
		contains(t, run(t, runtime, job.Job{Command: "seq 70000 | xargs touch; sleep 1d"}).Failure, outOfMemory)
	})
	t.Run("disk", func(t *testing.T) {
		result := run(t, runtime, job.Job{Command: "head -c 3M /dev/zero >a && head -c 3M /dev/zero >/tmp/b; cat a /tmp/b | wc -c"})
		contains(t, result.Output+result.Log, "4194304\n", "No space left")
	})
	t.Run("processes, of each job apart", func(t *testing.T) {
		const start = "for i in $(seq %d); do sleep 1d & done"
		hold(t, runtime, job.Job{Command: fmt.Sprintf(start, 10)})
		same(t, run(t, runtime, job.Job{Command: fmt.Sprintf(start, 10)}), job.Result{})
		contains(t, run(t, runtime, job.Job{Command: "ulimit -p 100; " + fmt.Sprintf(start, 20)}).Log, "fork")
	})
}

func TestNothingOutlivesTheServer(t *testing.T) {
	need(t, "bwrap")
	crash(t, order{Spec: localSpec, Seconds: 3600}).awaitEnd(t)
}

func TestNothingOutlivesACancelAtAnyMoment(t *testing.T) {
	runtime, sleep := local(t, runtimes.Options{SandboxHosts: []string{"127.0.0.1:1"}}), newSleeper()
	run(t, runtime, job.Job{Command: "true"})
	openFiles := func() int { return len(testkit.Must(os.ReadDir("/proc/self/fd"))) }
	before := openFiles()
	for i := range 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*200*time.Microsecond)
		if result, err := runtime.Run(ctx, filled(job.Job{Command: fmt.Sprintf("setsid %s & %[1]s", sleep)})); err == nil {
			t.Errorf("a cancelled job gave %+v", result)
		}
		cancel()
	}
	sleep.awaitEnd(t)
	eventually(t, "every descriptor is closed", func() bool { return openFiles() <= before })
}

func TestWithoutASandboxNothingRuns(t *testing.T) {
	folder := openFolder(t)
	t.Setenv("PATH", folder)
	runtime := open(t, runtimes.Options{}, localSpec, "")
	contains(t, refusal(t, runtime, job.Job{}), "no working sandbox", "apt install bubblewrap")

	// No fork may hold the file open for writing, or it could not be run.
	syscall.ForkLock.Lock()
	err := os.WriteFile(filepath.Join(folder, "bwrap"), []byte("#!/bin/sh\necho no namespaces >&2; exit 1"), 0o755)
	syscall.ForkLock.Unlock()
	testkit.OK(t, err)
	contains(t, refusal(t, runtime, job.Job{}), "no working sandbox", "user namespaces")
}

func TestAnAgentReachesTheNamedModelAndNothingElse(t *testing.T) {
	need(t, "curl")
	key := rand.Text()
	model := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization") == "Bearer "+key, r.FormValue("task"))
	})
	var strays atomic.Int32
	plain, secure := httptest.NewServer(model), httptest.NewTLSServer(model)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	for _, server := range []*httptest.Server{plain, secure, other} {
		defer server.Close()
	}
	ask := func(runtime job.Runtime, options string) job.Result {
		return run(t, runtime, job.Job{
			Command: `curl -sS --cacert "$CORBEL_VALUES/ca" -H "Authorization: Bearer $KEY" --data-urlencode task={{task}} ` + options,
			Values:  map[string]string{"task": "it's $5", "ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))},
			Env:     map[string]string{"KEY": key},
		})
	}
	named := local(t, runtimes.Options{SandboxHosts: []string{plain.Listener.Addr().String(), secure.Listener.Addr().String()}})
	same(t, ask(named, plain.URL), job.Result{Output: "true it's $5\n"})
	same(t, ask(named, secure.URL), job.Result{Output: "true it's $5\n"})
	contains(t, ask(named, other.URL).Output, "has not named", "--sandbox-hosts")
	contains(t, ask(named, "--proxytunnel "+other.URL).Log, "403")
	contains(t, ask(named, "--noproxy '*' "+plain.URL).Log, "Failed to connect")
	contains(t, ask(local(t, runtimes.Options{}), plain.URL).Log, "Failed to connect")
	if strays.Load() > 0 {
		t.Error("a job reached a host that was not named")
	}
	if _, err := os.Stat("/etc/ssl/certs/ca-certificates.crt"); err == nil {
		contains(t, run(t, named, job.Job{Command: "head -n 1 /etc/ssl/certs/ca-certificates.crt"}).Output, "BEGIN CERTIFICATE")
	}
	if held := run(t, named, job.Job{Command: "ls /proc/1/fd"}).Output; strings.ContainsAny(held, "456789") {
		t.Errorf("a job can open the server's program or channel, among:\n%s", held)
	}
}

func BenchmarkLocal(b *testing.B) {
	for name, options := range map[string]runtimes.Options{"plain": {}, "proxy": {SandboxHosts: []string{"127.0.0.1:1"}}} {
		b.Run(name, func(b *testing.B) {
			runtime := local(b, options)
			used := func() time.Duration {
				var self, children syscall.Rusage
				testkit.OK(b, cmp.Or(syscall.Getrusage(syscall.RUSAGE_SELF, &self), syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children)))
				return time.Duration(self.Utime.Nano() + self.Stime.Nano() + children.Utime.Nano() + children.Stime.Nano())
			}
			before, fastest := used(), time.Hour
			for b.Loop() {
				start := time.Now()
				same(b, run(b, runtime, job.Job{Command: "echo {{task}}", Values: map[string]string{"task": "it's"}}), job.Result{Output: "it's\n"})
				fastest = min(fastest, time.Since(start))
			}
			b.ReportMetric(float64(fastest), "fastest-ns")
			b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op")
		})
	}
}
