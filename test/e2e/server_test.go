package e2e

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const trustDomain = "spiffe://corbel.local"

// server is a node, which keeps its folder and its ports across restarts.
type server struct {
	*process
	t                *testing.T
	command          []string
	dir              string
	public, internal string
}

func newServer(t *testing.T, command ...string) *server {
	return &server{t: t, command: command, dir: filepath.Join(t.TempDir(), "data"), public: "127.0.0.1:0", internal: "127.0.0.1:0"}
}

func serve(t *testing.T, flags ...string) *server {
	t.Helper()
	s := newServer(t, append([]string{"corbel", "serve"}, flags...)...)
	s.start()
	s.awaitReady()
	return s
}

func (s *server) start() {
	s.t.Helper()
	s.process = spawn(s.t, s.command[0], append(s.command[1:], "--data", s.dir, "--listen", s.public, "--internal-listen", s.internal)...)
	addresses := parse[struct {
		Public   string `json:"listen"`
		Internal string `json:"internal_listen"`
	}](s.awaitLine(`"msg":"serving"`))
	s.public, s.internal = addresses.Public, addresses.Internal
}

func parse[T any](text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(fmt.Errorf("%w in %.300s", err, text))
	}
	return value
}

// run runs a command against the server, and expects it to succeed.
func (s *server) run(stdin string, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := corbel(s.t, stdin, append(args, "--data", s.dir)...)
	if err != nil {
		s.t.Fatalf("corbel %s: %v\n%s", args, err, stderr)
	}
	return stdout
}

type written struct {
	Version jsontext.Value `json:"version"`
}

// apply writes records, and returns the version as JSON.
func (s *server) apply(records ...string) string {
	s.t.Helper()
	return string(parse[written](s.run(strings.Join(records, "\n"), "apply", "-")).Version)
}

func line(record iam.Record) string { return string(testkit.JSON(iam.Change{Record: record})) }

// trust registers a new issuer that speaks for everyone, and lets all services ask.
func (s *server) trust() *testkit.Issuer {
	issuer := testkit.NewIssuer("https://id.example")
	s.apply(line(issuer.Record()), `{"kind":"caller","spiffe_id":"`+trustDomain+`/service/*","class":"core","targets":["system"]}`)
	return issuer
}

// example starts a server with the example cloud.
func example(t *testing.T, flags ...string) (*server, *testkit.Issuer) {
	s := serve(t, flags...)
	s.apply(string(examples.Cloud))
	return s, s.trust()
}

func (s *server) log(name string) string {
	var text strings.Builder
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(s.dir, "logs", name+"*.jsonl"))) {
		text.Write(testkit.Must(os.ReadFile(path)))
	}
	return text.String()
}

// issue returns the folder of a new SVID.
func (s *server) issue(path string, flags ...string) string {
	dir := s.t.TempDir()
	s.run("", append([]string{"svid", "issue", "--out", dir, trustDomain + path}, flags...)...)
	return dir
}

type client struct {
	t         *testing.T
	transport *http.Transport
	base      string
}

// as returns a client of the internal listener, with a new SVID.
func (s *server) as(path string) *client { return s.with(s.issue(path)) }

func (s *server) with(svidDir string) *client {
	transport := &http.Transport{TLSClientConfig: testkit.Must(svid.Load(svidDir)).ClientTLS(), MaxIdleConnsPerHost: 32}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &client{s.t, transport, "https://" + s.internal}
}

// onSocket returns a client of the admin socket.
func (s *server) onSocket(svidDir string) *client {
	c := s.with(svidDir)
	c.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return datadir.Dir(s.dir).DialAdmin(ctx) }
	return c
}

func (s *server) outside() *client {
	return &client{s.t, &http.Transport{DisableKeepAlives: true}, "http://" + s.public}
}

type reply struct {
	status int
	proto  string
	header http.Header
	body   string
}

func (c *client) try(method, path, body string) (reply, error) {
	return c.tryWith(c.t.Context(), method, path, body)
}

func (c *client) tryWith(ctx context.Context, method, path, body string) (reply, error) {
	resp, err := c.transport.RoundTrip(testkit.Must(http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))))
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(text)}, err
}

func (c *client) do(method, path, body string) reply {
	c.t.Helper()
	r, err := c.try(method, path, body)
	testkit.OK(c.t, err)
	return r
}

// ok expects a 200.
func (c *client) ok(method, path, body string) reply {
	c.t.Helper()
	r := c.do(method, path, body)
	if r.status != http.StatusOK {
		c.t.Fatalf("%s %s %.300s: %d %s", method, path, body, r.status, r.body)
	}
	return r
}

// refused expects a problem document, and no answer.
func (c *client) refused(method, path, body string, status int, code problem.Code) problem.Problem {
	c.t.Helper()
	r := c.do(method, path, body)
	p := parse[problem.Problem](r.body)
	retryable := status == http.StatusServiceUnavailable || code == problem.ForeignVersion
	if r.status != status || p.Status != status || p.Code != code || p.Retryable != retryable ||
		r.header.Get("Content-Type") != "application/problem+json" || strings.Contains(r.body, `"results"`) {
		c.t.Errorf("%s %s %.300s: got %d %.300s, want %d %s", method, path, body, r.status, r.body, status, code)
	}
	return p
}

func (c *client) check(body string) admin.Answer {
	c.t.Helper()
	return parse[admin.Answer](c.ok(http.MethodPost, check.CheckPath, body).body)
}

// question returns the body of a single check.
func question(token, target string, operations ...string) string {
	return string(testkit.JSON(admin.NewQuestion(admin.Subject{Credential: token}, testkit.Must(iam.ParseTarget(target)), operations...)))
}

// plus adds a member to a JSON object.
func plus(object, name, value string) string {
	return fmt.Sprintf(`{%q:%s,%s`, name, value, object[1:])
}

// verdict asks about one operation, and returns "allowed" or the reason.
func (c *client) verdict(token, target, operation string) string {
	c.t.Helper()
	result := c.check(question(token, target, operation)).Results[operation]
	if result.Allowed {
		return "allowed"
	}
	return string(result.Reason)
}

func (c *client) expect(want, token, target, operation string) {
	c.t.Helper()
	if got := c.verdict(token, target, operation); got != want {
		c.t.Errorf("%s on %s: got %s, want %s", operation, target, got, want)
	}
}

func sub(user string) string { return fmt.Sprintf(`{"sub":%q}`, user) }
