// Package proc starts, watches and stops the programs under test. It needs Linux.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	pollInterval = 5 * time.Millisecond
	readyTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	logTailBytes = 2000
)

// Command describes a program to run.
type Command struct {
	// Name names the process in errors, and its log file.
	Name string
	// Program is a path, or a name to find on PATH.
	Program string
	Args    []string
	// Env adds to the benchmark's own environment.
	Env []string
	// As is the account to run under; nil means our own.
	As *syscall.Credential
	// StopSignal asks for a clean exit; zero means SIGTERM.
	StopSignal syscall.Signal
}

// Group owns every process that it starts. It is not safe for concurrent use.
type Group struct {
	// Dir is where logs go, and where programs may keep their files.
	Dir     string
	started []*Process
}

// Process is a started program.
type Process struct {
	command Command
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error // valid once exited is closed
}

// Start starts a program that runs until it is stopped.
func (g *Group) Start(c Command) (*Process, error) {
	p := &Process{command: c, logPath: filepath.Join(g.Dir, c.Name+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p.cmd = exec.Command(c.Program, c.Args...) //nolint:noctx // Stop ends processes, in order.
	p.cmd.Env = append(os.Environ(), c.Env...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// Its own process group keeps Ctrl-C away from it, and Pdeathsig ends it if we crash.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.As, Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if c.As != nil {
		p.cmd.Dir = "/" // The account may have no access to ours.
	}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", c.Name, err)
	}
	go func() {
		p.exitErr = p.cmd.Wait()
		close(p.exited)
	}()
	g.started = append(g.started, p)
	return p, nil
}

// Run runs a program to its end.
func (g *Group) Run(ctx context.Context, c Command) error {
	p, err := g.Start(c)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.exited:
		return p.explain(p.exitErr)
	}
}

// Serve starts a server and polls ready until that succeeds.
func (g *Group) Serve(ctx context.Context, c Command, ready func(context.Context) error) (*Process, error) {
	p, err := g.Start(c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	poll := time.Tick(pollInterval)
	for {
		err := ready(ctx)
		if err == nil {
			return p, nil
		}
		select {
		case <-poll:
		case <-p.exited:
			return nil, p.explain(fmt.Errorf("ended before it was ready: %s", p.cmd.ProcessState))
		case <-ctx.Done():
			return nil, p.explain(fmt.Errorf("never ready: %w", err))
		}
	}
}

// Stop stops whatever still runs, newest first.
func (g *Group) Stop() error {
	var errs []error
	for _, p := range slices.Backward(g.started) {
		errs = append(errs, p.Stop())
	}
	return errors.Join(errs...)
}

// Stop asks the process to exit and waits for it. Having to kill it is an error.
func (p *Process) Stop() error {
	signal := p.command.StopSignal
	if signal == 0 {
		signal = syscall.SIGTERM
	}
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return p.explain(err)
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		return p.explain(errors.Join(fmt.Errorf("still running %s after being told to stop", stopTimeout), p.cmd.Process.Kill()))
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if err := p.cmd.Process.Kill(); err != nil {
		return p.explain(err)
	}
	<-p.exited
	return nil
}

// CPU returns the user and system time that the process has used.
func (p *Process) CPU() (time.Duration, error) {
	// This is the clock that clock_getcpuclockid names. /proc counts only in steps of 10 ms.
	var used unix.Timespec
	err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &used)
	return time.Duration(used.Nano()), p.explain(err)
}

// Resident returns the process's VmRSS and VmHWM, in bytes.
func (p *Process) Resident() (now, peak uint64, _ error) {
	self, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, 0, p.explain(err)
	}
	status, err := self.NewStatus()
	return status.VmRSS, status.VmHWM, p.explain(err)
}

// explain adds the process's name and the end of its log to an error.
func (p *Process) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(p.logPath) // Without the log, the error still stands.
	return fmt.Errorf("%s: %w\n%s", p.command.Name, err, log[max(0, len(log)-logTailBytes):])
}
