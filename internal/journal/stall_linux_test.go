package journal

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestEveryCallerIsRefusedWhileTheFileBlocks(t *testing.T) {
	dir := t.TempDir()
	testkit.OK(t, syscall.Mkfifo(filepath.Join(dir, "log.jsonl"), 0o600))
	j := open(t, dir, 1<<30, new(int64))
	// Now a write waits in the kernel, as one to a disk does.
	testkit.OK(t, testkit.Must(j.file.SyscallConn()).Control(func(fd uintptr) { testkit.OK(t, syscall.SetNonblock(int(fd), false)) }))
	pipe := testkit.Must(os.Open(j.path()))
	defer pipe.Close()
	go j.watchForStalls(t.Context())

	long := strings.Repeat("a", 2<<20) + "\n" // more than a pipe holds
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			line := []byte(long)
			if err := j.Append(line); err == nil || !strings.Contains(err.Error(), "does not answer") {
				t.Errorf("got %v", err)
			}
			clear(line)
		})
	}
	callers.Wait()
	if j.Append([]byte("refused\n")) == nil || !j.Failing() {
		t.Error("the journal is not failing")
	}

	lines := bufio.NewReader(pipe)
	if testkit.Must(lines.ReadString('\n')) != long {
		t.Error("the line that was being written is spoilt")
	}
	testkit.Eventually(t, "a line is written", func() bool { return j.Append([]byte("next\n")) == nil })
	if got := testkit.Must(lines.ReadString('\n')); got != "next\n" {
		t.Errorf("got %.20q", got)
	}
	j.withFile(func() { testkit.OK(t, j.closeFile()) }) // a pipe cannot be synced
}
