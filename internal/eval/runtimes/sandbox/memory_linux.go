package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	measureEvery = 100 * time.Millisecond
	// inodeBytes is about what the kernel spends on a file, which no folder's size counts.
	inodeBytes = 1 << 10
)

// measurable fails on a kernel that does not list a process's children, where memory would have no limit.
var measurable = sync.OnceValue(func() error {
	_, err := os.Stat("/proc/thread-self/children")
	return err
})

// outgrows reports whether the sandbox that bubblewrap, process pid, runs comes to hold more
// than limit before ctx ends. An unprivileged server has no cgroup to give it, so it is measured.
func outgrows(ctx context.Context, pid int, limit int64) bool {
	ticker := time.NewTicker(measureEvery)
	defer ticker.Stop()
	for wasOver := false; ; {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
		var held int64
		for _, first := range children(pid) {
			held += treeBytes(first) + fileOverhead(first)
		}
		// Once is not enough: between fork and exec, a process is counted twice.
		if held > limit && wasOver {
			return true
		}
		wasOver = held > limit
	}
}

// children returns the children of all of a process's threads. A process that has ended has none.
func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

func treeBytes(pid int) int64 {
	held := processBytes(pid)
	for _, child := range children(pid) {
		held += treeBytes(child)
	}
	return held
}

// processBytes asks each thread in turn, since the first may have ended before the rest.
func processBytes(pid int) int64 {
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil && status.VmSize > 0 {
			return int64(status.RssAnon + status.RssShmem + status.VmSwap + status.VmPTE)
		}
	}
	return 0
}

func fileOverhead(pid int) (held int64) {
	for _, folder := range []string{"/tmp", "/dev/shm"} {
		var usage unix.Statfs_t
		if unix.Statfs(fmt.Sprintf("/proc/%d/root%s", pid, folder), &usage) == nil && usage.Type == unix.TMPFS_MAGIC {
			held += int64(usage.Files-usage.Ffree) * inodeBytes
		}
	}
	return held
}
