// Package loopback gives the server a listener inside a sandbox's network.
//
// Only a process in the sandbox can make that socket, so the sandbox runs the server's own
// program, which sends the socket out and exits before the job starts. That happens in init,
// and this package imports little, so that the rest of the program is not initialized first.
package loopback

import (
	"errors"
	"os"
	"syscall"
)

// Port is where the listener is, on the sandbox's 127.0.0.1.
const Port = 3128

// Argument makes the program, when given no other, send a listener over its standard input, a Unix socket.
const Argument = "--send-sandbox-listener"

func init() {
	if len(os.Args) != 2 || os.Args[1] != Argument {
		return
	}
	if err := send(syscall.Stdin); err != nil {
		os.Stderr.WriteString("listening for the proxy: " + err.Error() + "\n")
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func send(channel int) error {
	listener, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	if err := syscall.Bind(listener, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: Port}); err != nil {
		return err
	}
	if err := syscall.Listen(listener, syscall.SOMAXCONN); err != nil {
		return err
	}
	return syscall.Sendmsg(channel, []byte{0}, syscall.UnixRights(listener), nil, 0)
}

// Receive waits for the listener, or for the other end of channel to close.
func Receive(channel *os.File) (*os.File, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := syscall.Recvmsg(int(channel.Fd()), make([]byte, 1), control, syscall.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the sandbox sent no listener")
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptors[0]), "listener"), nil
}
