package sandbox

import (
	"cmp"
	"math"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// withholdInherited keeps from jobs whatever the server's own parent left open to it. Neither Go nor bubblewrap does.
var withholdInherited = sync.OnceValue(func() error {
	return os.NewSyscallError("close_range", unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
})

// descriptors is the open files that join the server to one sandbox. All that a job is given
// travels through them, so nothing of it is on a command line or on the host's disk.
// The first error is kept in err.
type descriptors struct {
	ours, theirs []*os.File
	// inherited is those of theirs that are numbered from 3.
	inherited []*os.File
	err       error
}

// inherit passes a file to the sandbox, and returns its number there.
func (d *descriptors) inherit(file *os.File) string {
	d.inherited = append(d.inherited, file)
	return strconv.Itoa(2 + len(d.inherited))
}

func (d *descriptors) keep(ours, theirs *os.File, err error) (*os.File, *os.File) {
	d.ours, d.theirs, d.err = append(d.ours, ours), append(d.theirs, theirs), cmp.Or(d.err, err)
	return ours, theirs
}

// pipeFrom returns a pipe that the sandbox writes to.
func (d *descriptors) pipeFrom() (ours, theirs *os.File) {
	ours, theirs, err := os.Pipe()
	if err == nil {
		err = theirs.Chmod(0o622) // so that another user can open it anew, as /dev/stdout
	}
	return d.keep(ours, theirs, err)
}

// pipeTo returns a pipe that the sandbox reads from.
func (d *descriptors) pipeTo() (ours, theirs *os.File) {
	theirs, ours, err := os.Pipe()
	return d.keep(ours, theirs, err)
}

func (d *descriptors) socketPair() (ours, theirs *os.File) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return d.keep(nil, nil, err)
	}
	return d.keep(os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel"), nil)
}

// program returns the server's own program, even if it has been replaced on disk.
func (d *descriptors) program() *os.File {
	file, err := os.Open("/proc/self/exe")
	d.keep(nil, file, err)
	return file
}

// data passes the sandbox a file in memory, and returns its number there.
func (d *descriptors) data(content string) string {
	var file *os.File
	descriptor, err := unix.MemfdCreate("job", unix.MFD_CLOEXEC)
	if err == nil {
		file = os.NewFile(uintptr(descriptor), "job")
		_, err = file.WriteAt([]byte(content), 0)
	}
	d.keep(nil, file, err)
	return d.inherit(file)
}

// closeTheirs closes the server's copies of the sandbox's ends.
func (d *descriptors) closeTheirs() {
	for _, file := range d.theirs {
		file.Close()
	}
	d.theirs = nil
}

func (d *descriptors) close() {
	d.closeTheirs()
	for _, file := range d.ours {
		file.Close()
	}
}
