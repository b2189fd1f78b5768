// Package postgres runs a real PostgreSQL server beside a test: on loopback, on
// a free port, in a temporary folder. It finds the programs on PATH.
package postgres

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// nobody is who runs the server when root runs the tests, since PostgreSQL
// refuses to run as root.
const nobody = 65534

// Server is a PostgreSQL server that ends with its test. It trusts every
// connection, and its superuser is postgres.
type Server struct {
	// Port is where it listens on 127.0.0.1.
	Port int
	// Data is its data directory.
	Data string

	t        testing.TB
	folder   string
	settings []string
	process  *os.Process
	exited   chan struct{}
}

// Start starts an empty server, with settings such as "wal_level=logical". If
// PostgreSQL is missing it skips the test, except in CI, where it fails.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := New(t, settings...)
	s.Run("initdb", "--pgdata", s.Data, "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")
	s.Start()
	return s
}

// New returns a server that has no data directory yet, for a caller that makes
// one its own way, as with pg_basebackup, and then calls Start.
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	testkit.Need(t, "postgres")
	folder, err := os.MkdirTemp("", "postgres") //nolint:usetesting // another user cannot enter t.TempDir
	testkit.OK(t, err)
	s := &Server{t: t, folder: folder, Data: filepath.Join(folder, "data"), Port: testkit.FreePort(t), settings: settings}
	t.Cleanup(func() {
		s.end(syscall.SIGQUIT)
		if t.Failed() {
			t.Logf("PostgreSQL printed:\n%s", s.log())
		}
		testkit.OK(t, os.RemoveAll(folder))
	})
	if os.Geteuid() == 0 {
		testkit.OK(t, os.Chown(folder, nobody, nobody))
	}
	return s
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...) //nolint:noctx // a kill would orphan the server's children, so end signals it
	cmd.Dir = s.folder
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Run runs one of PostgreSQL's programs as the server's user, and returns what it printed.
func (s *Server) Run(program string, args ...string) string {
	s.t.Helper()
	out, err := s.command(program, args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// Start starts a server that is not running, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	args := []string{"-D", s.Data, "-h", "127.0.0.1", "-p", fmt.Sprint(s.Port), "-k", "", "-F"}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(s.folder, "log"))
	testkit.OK(s.t, err)
	defer log.Close()
	cmd, exited := s.command("postgres", args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	testkit.OK(s.t, cmd.Start())
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	testkit.Eventually(s.t, "PostgreSQL answers", func() bool {
		select {
		case <-exited:
			s.t.Fatal("PostgreSQL ended")
		default:
		}
		conn, err := pgx.Connect(s.t.Context(), s.URL("postgres"))
		return err == nil && conn.Close(s.t.Context()) == nil
	})
}

// Stop ends every connection and shuts the server down cleanly.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

func (s *Server) end(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal) // it may have ended already
		<-s.exited
		s.process = nil
	}
}

func (s *Server) log() []byte {
	log, _ := os.ReadFile(filepath.Join(s.folder, "log")) // there is none before the first start
	return log[max(0, len(log)-4000):]
}

// URL returns the superuser's connection string for a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.Port, database)
}

// NewDatabase makes an empty database, and returns its URL.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	Exec(t, s.URL("postgres"), "CREATE DATABASE "+name)
	return s.URL(name)
}

// Exec runs statements in the database at url.
func Exec(t testing.TB, url, statements string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	testkit.OK(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), statements)
	testkit.OK(t, err)
}
