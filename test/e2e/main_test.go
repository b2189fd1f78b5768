// Package e2e tests the programs as users run them: real processes, real disks
// and real mTLS, on loopback.
package e2e

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/corbel-iam/corbel/internal/cli"
	"github.com/corbel-iam/corbel/internal/replica"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// The test binary stands in for the programs, so that -race covers them too.
func TestMain(m *testing.M) {
	if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"corbel": cli.Main, "corbel-dataplane": replica.Main})
}

// output collects what a process prints.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a program that runs beside the test, and ends with it.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	err    error
}

func spawn(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	testkit.OK(t, p.cmd.Start())
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		<-p.exited
		if log := p.output.String(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("%s %s printed:\n%s", program, args, log[max(0, len(log)-6000):])
		}
	})
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// awaitLine returns the first whole line of output that contains text.
func (p *process) awaitLine(text string) (found string) {
	p.t.Helper()
	testkit.Eventually(p.t, "the process prints "+text, func() bool {
		running := p.running()
		for line := range strings.Lines(p.output.String()) {
			if strings.Contains(line, text) && strings.HasSuffix(line, "\n") {
				found = strings.TrimSpace(line)
				return true
			}
		}
		if !running {
			p.t.Fatalf("the process ended (%v) without printing %s", p.err, text)
		}
		return false
	})
	return found
}

// stop asks the process to end, and expects it to do so cleanly.
func (p *process) stop() {
	p.t.Helper()
	testkit.OK(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.exited
	testkit.OK(p.t, p.err)
}

func (p *process) kill() {
	testkit.OK(p.t, p.cmd.Process.Kill())
	<-p.exited
}

// corbel runs a command to its end.
func corbel(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "corbel", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

// reference reads a file of the reference data, which is kept beside the
// checkout and not in it.
func reference(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "shared", name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the reference data is not here")
	}
	testkit.OK(t, err)
	return string(data)
}

var need = testkit.Need

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in:\n%.3000s", want, text)
		}
	}
}
