package sandbox

import (
	"encoding/binary"
	"runtime"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestSystemCallFilter(t *testing.T) {
	encoded := testkit.Must(systemCallFilter())
	raw := make([]bpf.RawInstruction, len(encoded)/8)
	testkit.Must(binary.Decode([]byte(encoded), binary.NativeEndian, raw))
	program, _ := bpf.Disassemble(raw)
	machine := testkit.Must(bpf.NewVM(program))
	native := architectures[runtime.GOARCH]
	for name, c := range map[string]struct {
		abi, call, argument uint32
		allowed             bool
	}{
		"read":      {native, unix.SYS_READ, unix.AF_VSOCK, true},
		"IP socket": {native, unix.SYS_SOCKET, unix.AF_INET, true},
		"vsock":     {native, unix.SYS_SOCKET, unix.AF_VSOCK, false},
		"ptrace":    {native, unix.SYS_PTRACE, 0, false},
		"keyctl":    {native, unix.SYS_KEYCTL, 0, false},
		"x32":       {native, 1<<30 | unix.SYS_READ, 0, false},
		"32-bit":    {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, false},
	} {
		// This machine, unlike the kernel, loads big-endian words.
		call := testkit.Must(binary.Append(nil, binary.BigEndian, []uint32{c.call, c.abi, 0, 0, c.argument}))
		if action := testkit.Must(machine.Run(call)); (action == unix.SECCOMP_RET_ALLOW) != c.allowed {
			t.Errorf("%s: the filter returns %#x", name, action)
		}
	}
}
