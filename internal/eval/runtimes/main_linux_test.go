package runtimes_test

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var loopback = egress.Policy{Allowed: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}

// orderVariable makes the test program a server that runs one job, for a test to kill.
const orderVariable = "CORBEL_TEST_ORDER"

type order struct {
	Spec       runtimes.Spec
	Credential string
	Command    string
	Seconds    int
}

func TestMain(m *testing.M) {
	if text := os.Getenv(orderVariable); text != "" {
		var o order
		if err := json.Unmarshal([]byte(text), &o); err != nil {
			panic(err)
		}
		all := testkit.Must(runtimes.New(runtimes.Options{}, loopback, testkit.Quiet))
		fmt.Println(testkit.Must(all.Open(o.Spec, o.Credential)).Run(context.Background(), job.Job{Command: o.Command, Timeout: time.Duration(o.Seconds) * time.Second}))
		return
	}
	// A server's parent may leave it descriptors that stay open across exec.
	testkit.Must(unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 99))
	m.Run()
}

// lacking skips a test, except in CI, where everything must be there.
func lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		lacking(t, program+", which .ci/runtimes installs")
	}
	return path
}

func open(t testing.TB, options runtimes.Options, spec runtimes.Spec, credential string) job.Runtime {
	t.Helper()
	all, err := runtimes.New(options, loopback, testkit.Quiet)
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, all.Close()) })
	runtime, err := all.Open(spec, credential)
	testkit.OK(t, err)
	return runtime
}

func filled(j job.Job) job.Job {
	j.ID = "test"
	if j.Timeout == 0 {
		j.Timeout = 2 * time.Minute
	}
	return j
}

func run(t testing.TB, runtime job.Runtime, j job.Job) job.Result {
	t.Helper()
	result, err := runtime.Run(t.Context(), filled(j))
	testkit.OK(t, err)
	return result
}

// refusal returns the error of a job that a runtime cannot run.
func refusal(t *testing.T, runtime job.Runtime, j job.Job) string {
	t.Helper()
	j.Command = "echo ran"
	result, err := runtime.Run(t.Context(), filled(j))
	if err == nil {
		t.Fatalf("got %+v, want an error", result)
	}
	return err.Error()
}

func same(t testing.TB, got, want job.Result) {
	t.Helper()
	if got != want {
		show := func(r job.Result) string {
			return fmt.Sprintf("status %d, failure %q, %d bytes of output %.400q, log %.400q", r.ExitCode, r.Failure, len(r.Output), r.Output, r.Log)
		}
		t.Errorf("got  %s\nwant %s", show(got), show(want))
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in %.2000q", want, text)
		}
	}
}

// together runs subtests all at once. They mostly wait, so the number of cores is no bound.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// sleeper is a command that never ends, and that no other process has.
type sleeper string

func newSleeper() sleeper { return sleeper(fmt.Sprint("sleep ", 1e8+rand.IntN(1e8))) }

// process returns the sleeper's folder in /proc, or "".
func (s sleeper) process() string {
	for folder, line := range commandLines() {
		if line == string(s)+" " {
			return folder
		}
	}
	return ""
}

func (s sleeper) awaitStart(t *testing.T) {
	t.Helper()
	eventually(t, "the job runs", func() bool { return s.process() != "" })
}

func (s sleeper) awaitEnd(t *testing.T) {
	t.Helper()
	eventually(t, "the job's processes are gone", func() bool { return s.process() == "" })
}

// eventually is testkit's, for conditions that cost too much to try at its pace.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	pace := time.Tick(100 * time.Millisecond)
	testkit.Eventually(t, what, func() bool {
		<-pace
		return done()
	})
}

func commandLines() map[string]string {
	lines := make(map[string]string)
	for _, path := range testkit.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		text, _ := os.ReadFile(path)
		lines[filepath.Dir(path)] = strings.ReplaceAll(string(text), "\x00", " ")
	}
	return lines
}

// hold starts a job that runs until the function that is returned cancels it and gives its error.
func hold(t *testing.T, runtime job.Runtime, j job.Job) (sleeper, func() error) {
	t.Helper()
	sleep := newSleeper()
	j.Command += "\n" + string(sleep)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := runtime.Run(ctx, filled(j))
		ended <- err
	}()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = stop() })
	eventually(t, "the job runs", func() bool { return len(ended) > 0 || sleep.process() != "" })
	if len(ended) > 0 {
		t.Fatalf("the job ended: %v", stop())
	}
	return sleep, stop
}

// crash kills a server while it runs a job, and returns that job's process.
func crash(t *testing.T, o order) sleeper {
	t.Helper()
	sleep := newSleeper()
	o.Command = string(sleep)
	server := exec.CommandContext(t.Context(), "/proc/self/exe")
	server.Env = append(os.Environ(), orderVariable+"="+string(testkit.JSON(o)))
	server.Stdout, server.Stderr = t.Output(), t.Output()
	testkit.OK(t, server.Start())
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}()
	sleep.awaitStart(t)
	return sleep
}
