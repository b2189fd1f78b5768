package datadir

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
)

const socketName = "admin.sock"

// withSocket calls use with an address of the admin socket. Such an address is
// limited to about 100 bytes, so a deep folder is reached by a descriptor.
func (d Dir) withSocket[T any](use func(address string) (T, error)) (zero T, _ error) {
	if path := d.join(socketName); len(path) < 100 && !strings.HasPrefix(path, "@") {
		return use(path)
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return zero, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// ListenAdmin opens the admin socket of a claimed folder.
func (d Dir) ListenAdmin() (net.Listener, error) {
	if err := d.RemoveAdmin(); err != nil {
		return nil, err
	}
	return d.withSocket(func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err != nil {
			return nil, fmt.Errorf("open the admin socket: %w", err)
		}
		listener.SetUnlinkOnClose(false) // the address may have come to mean something else
		return listener, os.Chmod(address, 0o600)
	})
}

// RemoveAdmin removes the admin socket, if there is one.
func (d Dir) RemoveAdmin() error { return os.RemoveAll(d.join(socketName)) }

// DialAdmin connects to the admin socket.
func (d Dir) DialAdmin(ctx context.Context) (net.Conn, error) {
	return d.withSocket(func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}
