package runtimes_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	hostVariable = "CORBEL_TEST_HOST"
	manual       = "runtimes.md"
	// hostUser is where the users of a test's host start, among the real host's.
	hostUser = 1_000_000

	// The shell stays, to reap orphans.
	boot = `set -e; mount -t proc proc /proc; for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs $dir; done
		mount --make-rshared /; ip link set lo up; "$@"; exit`
)

// ownHost runs the calling test again, as root of new user, network, mount and pid namespaces, and
// reports whether this is that run. So a cluster that the test starts has no privilege on the
// real host, reaches nothing outside, has every port to itself, and ends with the test.
func ownHost(t *testing.T, programs ...string) bool {
	if os.Getenv(hostVariable) != "" {
		return true
	}
	t.Parallel()
	if os.Geteuid() != 0 {
		lacking(t, "root, to map a range of users")
	}
	need(t, "ip")
	// That root is a stranger to the folders that the programs are in.
	home := openFolder(t)
	testkit.OK(t, os.Chown(home, hostUser, hostUser))
	for _, program := range programs {
		place(t, need(t, program), filepath.Join(home, filepath.Base(program)))
	}
	place(t, testkit.Must(os.Executable()), filepath.Join(home, "test"))
	write(t, filepath.Join(home, manual), string(testkit.Must(os.ReadFile("../../../docs/"+manual))))

	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", boot, "sh", "./test", "-test.v", "-test.timeout=8m", "-test.run=^"+t.Name()+"$")
	cmd.Dir = home
	cmd.Env = []string{hostVariable + "=1", "HOME=" + home, "TMPDIR=" + home, "PATH=" + home + ":/usr/sbin:/usr/bin:/sbin:/bin"}
	users := []syscall.SysProcIDMap{{HostID: hostUser, Size: 1 << 16}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		UidMappings: users, GidMappings: users, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{}, Pdeathsig: syscall.SIGKILL,
	}
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	testkit.OK(t, err)
	contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// fromManual returns the manual's first block in a language, so that a test grants just what it says to.
func fromManual(t *testing.T, language string) string {
	_, rest, found := strings.Cut(string(testkit.Must(os.ReadFile(manual))), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s", manual, language)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

// openFolder returns a temporary folder that every user can read.
func openFolder(t *testing.T) string {
	folder := t.TempDir()
	testkit.OK(t, os.Chmod(filepath.Dir(folder), 0o755))
	testkit.OK(t, os.Chmod(folder, 0o755))
	return folder
}

// place links a program, or else copies it.
func place(t *testing.T, from, to string) {
	from = testkit.Must(filepath.EvalSymlinks(from))
	if os.Link(from, to) != nil {
		execute(t, "cp", from, to)
	}
}

func execute(t *testing.T, program string, arguments ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, output)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	testkit.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.OK(t, os.WriteFile(path, []byte(content), 0o644))
}

// daemon runs a server until the test ends, and shows the end of its log if the test failed.
func daemon(t *testing.T, program string, arguments ...string) {
	t.Helper()
	log := testkit.Must(os.Create(program + ".log"))
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, arguments...)
	cmd.Stdout, cmd.Stderr = log, log
	testkit.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			_, _ = log.Seek(0, io.SeekStart)
			text, _ := io.ReadAll(log)
			t.Logf("%s:\n%s", program, text[max(len(text)-3000, 0):])
		}
		log.Close()
	})
}
