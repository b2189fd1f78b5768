package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/sandbox/loopback"
)

// nobody is the job's user and group, and theirs on the host when the server is root.
const nobody = 65534

var (
	errNoSandbox = errors.New("this server has no working sandbox, and runs no command without one: " +
		"its operator can install bubblewrap 0.8 or later (apt install bubblewrap) and allow unprivileged user namespaces; " +
		"the server's log has the cause")
	errTimeout = errors.New("timed out")
	errFlood   = errors.New("printed too much")
	errMemory  = errors.New("out of memory")
)

// Run implements job.Runtime.
func (s *Sandbox) Run(ctx context.Context, j job.Job) (job.Result, error) {
	script, err := j.Script()
	if err != nil {
		return job.Result{Failure: err.Error()}, nil
	}
	end, err := s.run(ctx, j, script)
	if ctx.Err() != nil {
		return job.Result{}, ctx.Err()
	}
	if err != nil {
		s.log.Error("the sandbox did not start", "job", j.ID, "error", err)
		return job.Result{}, errNoSandbox
	}
	return j.Result(end), nil
}

func (s *Sandbox) run(ctx context.Context, j job.Job, script job.Script) (job.Ending, error) {
	if err := cmp.Or(withholdInherited(), measurable()); err != nil {
		return job.Ending{}, err
	}
	var files descriptors
	defer files.close()
	progress, progressEnd := files.pipeFrom()
	files.inherit(progressEnd) // as descriptor 3, where the script expects it
	stdout, stdoutEnd := files.pipeFrom()
	stderr, stderrEnd := files.pipeFrom()
	gate, gateEnd := files.pipeTo()
	var channel *os.File
	prelude := s.limits()
	if len(s.hosts) > 0 {
		var channelEnd *os.File
		channel, channelEnd = files.socketPair()
		prelude += proxySetup(files.inherit(files.program()), files.inherit(channelEnd))
	}
	gateNumber := files.inherit(gateEnd)
	arguments := s.arguments(&files, prelude+"echo >&3 || exit\n"+script.Exports+script.Steps, j.Values)
	if files.err != nil {
		return job.Ending{}, files.err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, j.Timeout, errTimeout)
	defer cancel()
	cmd := bubblewrap(ctx, "--args", gateNumber, "/bin/sh", scriptFile)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = stdoutEnd, stderrEnd, files.inherited

	// The kernel kills the sandbox when the thread that started it ends, so no other goroutine may have that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); errors.Is(err, context.DeadlineExceeded) {
		return job.Ending{TimedOut: true}, nil
	} else if err != nil {
		return job.Ending{}, err
	}
	files.closeTheirs()
	// Bubblewrap forks nothing until it has read its arguments, so the whole job inherits this.
	demote(cmd.Process.Pid)
	_, _ = gate.WriteString(strings.Join(arguments, "\x00") + "\x00") // if it has died, Wait tells
	gate.Close()

	var end job.Ending
	var watchers sync.WaitGroup
	watchers.Go(func() {
		if end.Output, _ = io.ReadAll(io.LimitReader(stdout, job.MaxOutputBytes+1)); len(end.Output) > job.MaxOutputBytes {
			stop(errFlood)
		}
	})
	watchers.Go(func() {
		var log tail
		printed, _ := io.Copy(&log, io.LimitReader(stderr, job.MaxPrintedBytes+1))
		if end.Log, end.Printed = log, int(printed); printed > job.MaxPrintedBytes {
			stop(errFlood)
		}
	})
	var lines []byte
	watchers.Go(func() { lines, _ = io.ReadAll(io.LimitReader(progress, int64(len(j.Setup)+2))) })
	watchers.Go(func() {
		if outgrows(ctx, cmd.Process.Pid, s.memory) {
			stop(errMemory)
		}
	})
	if channel != nil {
		watchers.Go(func() { s.serveProxy(ctx, channel) })
	}
	err := cmd.Wait()
	cause := context.Cause(ctx)
	stop(nil)
	watchers.Wait()

	if cmd.ProcessState == nil || len(lines) == 0 && cause == nil {
		return end, fmt.Errorf("%w: %s", err, end.Log)
	}
	end.Steps, end.ExitCode = max(len(lines)-1, 0), cmd.ProcessState.ExitCode()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		end.ExitCode, end.TimedOut = 128+int(status.Signal()), errors.Is(cause, errTimeout)
	}
	if errors.Is(cause, errMemory) {
		end.Stopped = job.OutOfMemory(s.memory >> 20)
	}
	return end, nil
}

// bubblewrap returns a command that is unprivileged, has no terminal and no
// environment, and dies with ctx and with the server.
func bubblewrap(ctx context.Context, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bwrap", arguments...)
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	// The group holds the sandbox's first process from its birth, and all others die with that one.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// demote has a process yield to the server, for the processor and when memory runs out.
// It is a courtesy on top of the limits, so a host that refuses it still runs jobs.
func demote(pid int) {
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, pid, 10)
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
}

// serveProxy serves the listener that the sandbox sends, until ctx ends.
func (s *Sandbox) serveProxy(ctx context.Context, channel *os.File) {
	file, err := loopback.Receive(channel)
	if err != nil {
		return // the script stops too, and says why
	}
	listener, err := net.FileListener(file)
	file.Close()
	if err != nil {
		s.log.Error("a sandbox has no proxy", "error", err)
		return
	}
	s.hosts.Serve(ctx, listener)
}

// tail keeps the last job.MaxLogBytes that were written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[:copy(*t, (*t)[max(len(*t)-job.MaxLogBytes, 0):])]
	return len(p), nil
}
