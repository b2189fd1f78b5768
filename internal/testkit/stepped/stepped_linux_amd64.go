// Package stepped lets a test set the wall clock of a process that it started
// from its own binary, and of nothing else. The monotonic clock runs on, as it
// does when a machine's clock is set.
//
// Go reads both clocks through one pointer into the kernel's vDSO, where no
// preloaded library can step in. This package points it at a function that adds
// a number of seconds, kept in a file that the test and the process share.
package stepped

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const variable = "STEPPED_CLOCK"

// redirect makes the runtime add *seconds to the wall clock.
func redirect(seconds *atomic.Int64)

func init() {
	if path := os.Getenv(variable); path != "" {
		redirect(share(path))
	}
}

func share(path string) *atomic.Int64 {
	file := testkit.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	return (*atomic.Int64)(unsafe.Pointer(&testkit.Must(syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))[0]))
}

// Clock is the wall clock of the commands that it has wrapped.
type Clock struct {
	path    string
	seconds *atomic.Int64
}

// New returns a clock that is right.
func New(t testing.TB) Clock {
	path := filepath.Join(t.TempDir(), "clock")
	testkit.OK(t, os.WriteFile(path, make([]byte, 8), 0o600))
	return Clock{path, share(path)}
}

// Wrap returns a command line that runs by this clock.
func (c Clock) Wrap(command ...string) []string {
	return append([]string{"env", variable + "=" + c.path}, command...)
}

// Set puts the clock so far ahead of the machine's, at once.
func (c Clock) Set(ahead time.Duration) { c.seconds.Store(int64(ahead / time.Second)) }
