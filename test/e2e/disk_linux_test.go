package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// smallDisk mounts a file system at dir, and returns a function that fills it.
func smallDisk(t *testing.T, dir, size string) (fill func() (free func())) {
	testkit.OK(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("corbel-test", dir, "tmpfs", 0, "mode=700,size="+size); err != nil && os.Getenv("CI") == "" {
		t.Skip("only root can mount a small disk: ", err)
	} else {
		testkit.OK(t, err)
	}
	t.Cleanup(func() { testkit.OK(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return func() func() {
		ballast := testkit.Must(os.CreateTemp(dir, ""))
		defer ballast.Close()
		var err error
		for block := make([]byte, 1<<20); err == nil; {
			_, err = ballast.Write(block)
		}
		same(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		return func() { testkit.OK(t, os.Remove(ballast.Name())) }
	}
}

func TestANodeOutlivesAFullDisk(t *testing.T) {
	t.Parallel()
	s := newServer(t, "corbel", "serve")
	fillState, fillLogs := smallDisk(t, s.dir, "160m"), smallDisk(t, filepath.Join(s.dir, "logs"), "64m")
	s.restart()
	s.apply(string(examples.Cloud))
	token, ops, nova := s.trust().Token(sub("rhea")), s.as("/corbel/operator/ops"), s.as("/service/nova")

	free := fillLogs()
	nova.awaitUnavailable(check.CheckPath, question(token, "project:web", list), "log")
	s.outside().refused(get, "/readyz", "", 503, problem.Unavailable)
	var acknowledged []string
	for i := 0; ; i++ {
		domain := fmt.Sprintf(`{"kind":"domain","id":"d%d"`, i)
		if r := ops.do(post, api.ApplyPath, domain+"}"); r.status != http.StatusOK {
			same(t, "a write with no room for its audit line", r.refusal(), problem.Unavailable)
			break
		}
		acknowledged = append(acknowledged, domain)
	}
	free()
	s.awaitReady()

	// The store has space set aside for small writes, so it takes a large one to stop it.
	free = fillState()
	text, records := bigFile()
	large := make(chan reply, 1)
	go func() {
		r, _ := ops.try(post, api.ApplyPath, text)
		large <- r
	}()
	contains(t, s.awaitLine("the disk has stalled"), "no space left on device")
	contains(t, ops.refused(post, api.ApplyPath, rheaOnLab, 503, problem.Unavailable).Detail, "disk is full")
	free()
	if r := <-large; r.status != http.StatusOK {
		same(t, "the large write", r.refusal(), problem.Unavailable)
		ops.awaitOK(post, api.ApplyPath, text)
	}
	nova.eventually(false, token, "project:lab")
	ops.awaitOK(post, api.ApplyPath, rheaOnLab)

	s.kill()
	free = fillState()
	s.willNotStart("no space left on device")
	free()
	s.restart()
	export := s.run("", "export")
	contains(t, export, acknowledged...)
	same(t, "the large write's records", strings.Count(export, `"domain_id":"big"`), records)
	nova.expect("allowed", token, "project:lab", list)
}

func TestABlockedLogIsARefusal(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	token, ops, nova := issuer.Token(sub("rhea")), s.as("/corbel/operator/ops"), s.as("/service/nova")
	s.stop()
	var pipes []*os.File
	for _, name := range []string{"decisions.jsonl", "audit.jsonl"} {
		path := filepath.Join(s.dir, "logs", name)
		testkit.OK(t, errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)))
		pipe := testkit.Must(os.OpenFile(path, os.O_RDWR, 0))
		defer pipe.Close()
		pipes = append(pipes, pipe)
	}
	s.restart()
	for _, pipe := range pipes {
		testkit.OK(t, testkit.Must(pipe.SyscallConn()).Control(func(fd uintptr) {
			for err := error(nil); err == nil; { // until it is full
				_, err = syscall.Write(int(fd), []byte("\n"))
			}
		}))
	}
	stuck := make(chan reply, 1)
	go func() {
		r, _ := ops.try(post, api.ApplyPath, `{"kind":"domain","id":"stuck"}`)
		stuck <- r
	}()
	contains(t, nova.refused(post, check.CheckPath, question(token, "project:web", list), 503, problem.Unavailable).Detail, "log")
	s.outside().refused(get, "/readyz", "", 503, problem.Unavailable)
	s.awaitLine("write the audit log: the disk does not answer")
	ops.refused(post, api.ApplyPath, rheaOnLab, 503, problem.Unavailable)
	same(t, "the write that met the blocked file", (<-stuck).refusal(), problem.Unavailable)

	for _, pipe := range pipes {
		go func() { _, _ = io.Copy(io.Discard, pipe) }()
	}
	s.awaitReady()
	lacks(t, "the state", s.run("", "export"), `"stuck"`)
	nova.expect("no_grant", token, "project:lab", list)
	ops.awaitOK(post, api.ApplyPath, rheaOnLab)
	nova.expect("allowed", token, "project:lab", list)
}

func TestAStalledSyncIsARefusal(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	s, issuer := example(t, "--max-staleness", "2s")
	token, ops, nova := issuer.Token(sub("rhea")), s.as("/corbel/operator/ops"), s.as("/service/nova")
	tracer := spawn(t, "strace", "-f", "-o", os.DevNull, "-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=600s", "-p", fmt.Sprint(s.cmd.Process.Pid))
	tracer.awaitLine("attached")

	contains(t, ops.refused(post, api.ApplyPath, rheaOnLab, 503, problem.Unavailable).Detail, "not confirmed")
	ops.awaitUnavailable(api.ApplyPath, rheaOnLab, "has stalled")
	nova.refused(post, check.CheckPath, question(token, "project:web", list), 503, problem.Stale)
	s.awaitLine("the disk has stalled")

	tracer.kill()
	ops.awaitOK(post, api.ApplyPath, rheaOnLab)
	nova.eventually(true, token, "project:lab")
}
