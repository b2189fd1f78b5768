package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestTheDataFolder(t *testing.T) {
	t.Parallel()
	s := newServer(t, "corbel", "serve")
	s.dir = filepath.Join(s.dir, strings.Repeat("too deep for a socket address ", 5))
	testkit.OK(t, os.MkdirAll(s.dir, 0o755))
	s.start()
	s.awaitReady()
	if mode := testkit.Must(os.Stat(s.dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the folder has mode %o", mode)
	}
	again := []string{"serve", "--data", s.dir, "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0"}
	fails := func(want string, args ...string) {
		t.Helper()
		_, stderr, err := corbel(t, "", args...)
		if contains(t, stderr, want); err == nil {
			t.Errorf("corbel %s succeeded", args)
		}
	}
	fails("in use by another server", again...)
	s.apply(`{"kind":"domain","id":"still-serving"}`)
	s.stop()
	fails("no server is running", "export", "--data", s.dir)
	testkit.OK(t, os.WriteFile(filepath.Join(s.dir, "FORMAT"), []byte("99 voter\n"), 0o600))
	fails("run a newer release", again...)
}

func TestEachListenerServesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	request := question(issuer.Token(sub("ada")), "system", list)
	s.outside().ok(get, "/healthz", "")
	s.outside().ok(get, "/readyz", "")
	for _, route := range append([][3]string{{post, check.CheckPath, request}, {post, check.InspectPath, request}, {get, "/metrics"}}, operatorRoutes...) {
		s.outside().refused(route[0], route[1], route[2], 404, problem.NotFound)
	}

	genuine, foreign := s.issue("/service/nova"), testkit.Must(svid.Load(serve(t).issue("/corbel/operator/ops")))
	for _, connect := range []func(string) *client{s.with, s.onSocket} {
		connect(genuine).ok(post, check.CheckPath, request)
		for name, certificate := range map[string]func(*tls.CertificateRequestInfo) (*tls.Certificate, error){
			"no SVID": nil, "another CA's SVID": foreign.ClientTLS().GetClientCertificate,
		} {
			c := connect(genuine)
			c.transport.TLSClientConfig.GetClientCertificate = certificate
			if r, err := c.try(post, check.CheckPath, request); err == nil {
				t.Errorf("%s got %d %s", name, r.status, r.body)
			}
		}
	}
}

func TestThePublicListenerTakesACertificate(t *testing.T) {
	t.Parallel()
	dir := serve(t).issue("/corbel/storage/voter/public")
	s := newServer(t, "corbel", "serve", "--tls-cert", filepath.Join(dir, svid.CertFile), "--tls-key", filepath.Join(dir, svid.KeyFile))
	s.start()
	c := s.with(dir)
	c.base = "https://" + s.public
	c.ok(get, "/healthz", "")

	// Only a client of this other CA accepts the next certificate.
	next := serve(t).issue("/corbel/storage/voter/public")
	testkit.OK(t, os.WriteFile(filepath.Join(dir, svid.CertFile), material(next).Cert, 0o600))
	s.awaitLine("keeps the certificate it has")
	c.transport.CloseIdleConnections()
	c.ok(get, "/healthz", "")
	testkit.OK(t, material(next).Write(dir))
	c = s.with(next)
	c.base = "https://" + s.public
	c.awaitOK(get, "/healthz", "")
}

func TestAConnectionDoesNotOutliveItsSVID(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	c, request := s.with(s.issue("/service/nova", "--ttl", "5s")), question(issuer.Token(sub("ada")), "system", list)
	var last reply
	testkit.Eventually(t, "the SVID stops working", func() bool {
		last = c.do(post, check.CheckPath, request)
		return last.status != http.StatusOK
	})
	contains(t, last.body, `"caller_unknown"`, "no current SVID")
}

// dial opens a connection to the internal listener and sends text.
func (c *client) dial(text string) *tls.Conn {
	conn := testkit.Must((&tls.Dialer{Config: c.transport.TLSClientConfig}).DialContext(c.t.Context(), "tcp", strings.TrimPrefix(c.base, "https://")))
	c.t.Cleanup(func() { _ = conn.Close() })
	testkit.Must(io.WriteString(conn, text))
	return conn.(*tls.Conn)
}

func head(length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: corbel\r\nContent-Length: %d\r\n", check.CheckPath, length)
}

func TestSlowAndOversizedClientsAreCutOff(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	nova := s.as("/service/nova")
	var waits sync.WaitGroup
	for name, c := range map[string]struct {
		conn net.Conn
		want string
	}{
		"no handshake":   {testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", s.internal)), ""},
		"half a header":  {nova.dial(head(10)), ""},
		"half a body":    {nova.dial(head(100) + "\r\n{"), ""},
		"a huge promise": {nova.dial(head(1<<30) + "\r\n"), `"too_large"`},
		"an endless body": {nova.dial(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: corbel\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s",
			check.CheckPath, 1<<30, strings.Repeat(" ", check.MaxBodyBytes+8192))), `"too_large"`},
	} {
		waits.Go(func() {
			_ = c.conn.SetReadDeadline(time.Now().Add(90 * time.Second)) // only so that a broken test ends
			got, err := io.ReadAll(c.conn)
			if errors.Is(err, os.ErrDeadlineExceeded) || !strings.Contains(string(got), c.want) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		})
	}
	nova.expect("allowed", issuer.Token(sub("ada")), "system", list)
	waits.Wait()
}

func TestShutdownFinishesRequestsInFlight(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	request := question(issuer.Token(sub("ada")), "system", list)
	conn := s.as("/service/nova").dial(head(len(request)) + "Expect: 100-continue\r\n\r\n")
	replies := bufio.NewReader(conn)
	contains(t, testkit.Must(replies.ReadString('\n')), "100 Continue")
	testkit.OK(t, s.cmd.Process.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "the server stops listening", func() bool {
		_, err := s.outside().try(get, "/healthz", "")
		return err != nil
	})
	testkit.Must(io.WriteString(conn, request))
	contains(t, string(testkit.Must(io.ReadAll(replies))), `"allowed":true`)
	<-s.exited
	testkit.OK(t, s.err)
}

func TestTheDemoPrintsCommandsThatWork(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	demo := spawn(t, "corbel", "demo")
	demo.awaitLine("Press Ctrl-C")
	contains(t, strings.Join(strings.Fields(demo.output.String()), " "),
		"rhea project:web compute:servers:delete denied no_grant",
		"milo project:web-staging compute:servers:delete allowed via role:member@project:web",
		"milo project:web-staging compute:servers:delete denied no_grant",
		"mara project:billing compute:quotas:update denied credential_invalid",
		"answers on its own: rhea project:web compute:servers:list allowed", "rhea project:web compute:servers:list refused stale")
	for text, want := range map[string]string{"curl ": `"compute:servers:list":{"allowed":true`, " check --data": "via role:admin@system"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", demo.awaitLine(text)).CombinedOutput()
		if contains(t, string(out), want); err != nil {
			t.Error(err)
		}
	}
	log := strings.TrimPrefix(demo.awaitLine("Every decision is in "), "Every decision is in ")
	testkit.Must(os.Stat(log))
	demo.stop()
	if _, err := os.Stat(log); err == nil {
		t.Error("the demo left its folder")
	}
}

// Each script in testdata has a server of its own, in $DATA.
func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		s := serve(t)
		env.Setenv("DATA", s.dir)
		env.Setenv("CORBEL_URL", "http://"+s.public)
		env.Setenv("GORACE", os.Getenv("GORACE"))
		env.Setenv("EXAMPLES", testkit.Must(filepath.Abs("../../examples")))
		return nil
	}, Cmds: map[string]func(*testscript.TestScript, bool, []string){"capture": capture}})
}

// capture NAME PATTERN sets a script's variable to the pattern's first group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	found := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if found == nil {
		ts.Fatalf("the output has no %s", args[1])
	}
	ts.Setenv(args[0], found[1])
}

// Plain checks take a shorter path than other requests. A client cannot tell.
func TestOneConnectionCarriesAnyMixOfRequests(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	nova, body := s.as("/service/nova"), question(issuer.Token(sub("ada")), "system", list)
	plain := head(len(body)) + "\r\n" + body
	const allowed = `"allowed":true`
	for _, other := range [][2]string{
		{plain, allowed},
		{head(1) + "\r\n{", `"bad_request"`},
		{head(0) + "\r\n", `"bad_request"`},
		{"GET /metrics HTTP/1.1\r\nHost: corbel\r\n\r\n", "corbel_lag_seconds"},
		{head(len(body)) + "X-Long: " + strings.Repeat("x", 9000) + "\r\n\r\n" + body, allowed},
		{fmt.Sprintf("POST %s HTTP/1.1\r\nHost: corbel\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", check.CheckPath, len(body), body), allowed},
	} {
		replies := bufio.NewReader(nova.dial(plain + other[0] + plain))
		for _, want := range []string{allowed, other[1], allowed} {
			resp, err := http.ReadResponse(replies, nil)
			testkit.OK(t, err)
			contains(t, string(testkit.Must(io.ReadAll(resp.Body))), want)
			testkit.OK(t, resp.Body.Close())
		}
	}
	contains(t, string(testkit.Must(io.ReadAll(nova.dial(head(len(body))+"Content-Length: 1\r\n\r\n"+body)))), "400 Bad Request")
}
