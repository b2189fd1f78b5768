package sandbox

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// absentCalls fail as if the kernel lacked them.
var absentCalls = []uint32{
	// These reach into the sandbox's first process, whose death must end the job.
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
	// Keyrings are inherited from the server.
	unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
	// These hold memory that belongs to no process and no folder.
	unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET, unix.SYS_SHMGET, unix.SYS_MSGGET, unix.SYS_SEMGET,
	// These expose much of the kernel, or of the host.
	unix.SYS_IO_URING_SETUP, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
}

// socketFamilies is those that a network namespace confines. It does not confine vsock, for one.
var socketFamilies = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// systemCallFilter returns a seccomp program, as bubblewrap reads it.
var systemCallFilter = sync.OnceValues(func() (string, error) {
	architecture, known := architectures[runtime.GOARCH]
	if !known {
		return "", fmt.Errorf("the sandbox runs on amd64 and arm64, not on %s", runtime.GOARCH)
	}
	// Offsets in struct seccomp_data, and the bit that marks a call of the x32 ABI.
	const number, abi, firstArgument, x32 = 0, 4, 16, 1 << 30
	const allow, absent = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	var program []bpf.Instruction
	load := func(offset uint32) { program = append(program, bpf.LoadAbsolute{Off: offset, Size: 4}) }
	returnIf := func(test bpf.JumpTest, value, action uint32) {
		program = append(program, bpf.JumpIf{Cond: test, Val: value, SkipFalse: 1}, bpf.RetConstant{Val: action})
	}
	load(abi)
	returnIf(bpf.JumpNotEqual, architecture, absent)
	load(number)
	returnIf(bpf.JumpGreaterOrEqual, x32, absent)
	for _, call := range absentCalls {
		returnIf(bpf.JumpEqual, call, absent)
	}
	returnIf(bpf.JumpNotEqual, unix.SYS_SOCKET, allow)
	load(firstArgument)
	for _, family := range socketFamilies {
		returnIf(bpf.JumpEqual, family, allow)
	}
	raw, err := bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)}))
	if err != nil {
		return "", err
	}
	encoded, err := binary.Append(nil, binary.NativeEndian, raw)
	return string(encoded), err
})
