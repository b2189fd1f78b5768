// Package testkit holds what the tests of several packages share.
package testkit

import (
	"flag"
	"log/slog"
	"net"
	"testing"
	"time"

	_ "pgregory.net/rapid" // registers the flags below
)

// Property tests are seeded, so that a run can be repeated, and quick.
// -rapid.seed and -rapid.checks ask for others and more.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Quiet discards logs.
var Quiet = slog.New(slog.DiscardHandler)

// Failer is the part of testing.TB that rapid.T has too.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// OK ends the test if err is not nil.
func OK(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Must returns value, and panics if err is not nil. It is for setting a test up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually waits until done reports true. The limit is there only so that a
// broken test ends.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	poll, limit := time.Tick(5*time.Millisecond), time.After(90*time.Second)
	for !done() {
		select {
		case <-poll:
		case <-limit:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// FreePort returns a port on loopback, for a server that cannot choose its own.
func FreePort(t testing.TB) int {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	OK(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
