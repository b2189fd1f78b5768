package e2e

import (
	"encoding/binary"
	"net"
	"syscall"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const canTellCallers = true

// otherEnd returns the inode of the socket at the other end of a loopback
// connection, or zero. It asks as sock_diag(7) says: /proc/net/tcp lists every
// socket, which on a busy machine takes longer than a node waits for a handshake.
func otherEnd(conn net.Conn) uint32 {
	const byFamily, replyInode = 20, syscall.NLMSG_HDRLEN + 68
	var request struct {
		syscall.NlMsghdr
		Family, Protocol uint8
		_                [6]byte
		Ports            [2][2]byte
		Addresses        [2][16]byte
		_                uint32
		Cookie           int64
	}
	request.NlMsghdr = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: byFamily, Flags: syscall.NLM_F_REQUEST}
	request.Family, request.Protocol, request.Cookie = syscall.AF_INET, syscall.IPPROTO_TCP, -1
	for i, address := range []net.Addr{conn.RemoteAddr(), conn.LocalAddr()} {
		binary.BigEndian.PutUint16(request.Ports[i][:], uint16(address.(*net.TCPAddr).Port))
		copy(request.Addresses[i][:], address.(*net.TCPAddr).IP.To4())
	}
	fd := testkit.Must(syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG))
	defer syscall.Close(fd)
	testkit.Must(syscall.Write(fd, testkit.Must(binary.Append(nil, binary.NativeEndian, request))))
	reply := make([]byte, 4096)
	if n := testkit.Must(syscall.Read(fd, reply)); n < replyInode+4 || binary.NativeEndian.Uint16(reply[4:]) != byFamily {
		return 0
	}
	return binary.NativeEndian.Uint32(reply[replyInode:])
}
