package e2e

import (
	"bufio"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// limited is a server whose limits are tried, with its clients.
type limited struct {
	*server
	issuer *testkit.Issuer
	ada    string
	nova   *client
	ops    *client
	tenant visitor
}

// within returns l for a subtest.
func (l limited) within(t *testing.T) limited {
	s, nova, ops := *l.server, *l.nova, *l.ops
	l.server, l.nova, l.ops, s.t, nova.t, ops.t, l.tenant.t = &s, &nova, &ops, t, t, t, t
	return l
}

const mebibyte = 1 << 20

func repeated(text string, n int) string { return strings.Repeat(text+",", n-1) + text }

// counted joins n texts, each of which has its number for %d.
func counted(format, separator string, n int) string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(texts, separator)
}

func filler(n int) string { return strings.Repeat("x", n) }

// padded adds spaces to JSON, up to a size.
func padded(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

func (l limited) upload(request, body string) reply {
	return l.stream(request, strings.NewReader(body))
}

// stream asks before it sends, since a server may refuse a large body unread, and hang up.
func (l limited) stream(request string, body io.Reader) reply {
	method, path, _ := strings.Cut(request, " ")
	req := testkit.Must(http.NewRequestWithContext(l.t.Context(), method, "http://"+l.public+path, body))
	req.Header = l.tenant.with("Expect", "100-continue").with("Content-Type", "application/json").with("Accept", "application/json, text/event-stream").header
	return replyTo(l.t, &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}, req)
}

func replyTo(t *testing.T, transport *http.Transport, req *http.Request) reply {
	resp, err := transport.RoundTrip(req)
	testkit.OK(t, err)
	defer resp.Body.Close()
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(testkit.Must(io.ReadAll(resp.Body)))}
}

func (l limited) checks(body string) reply {
	return l.nova.sends(check.CheckPath, strings.NewReader(body), len(body))
}

// sends posts a body that announces a size, or with -1 does not.
func (c *client) sends(path string, body io.Reader, size int) reply {
	req := testkit.Must(http.NewRequestWithContext(c.t.Context(), post, c.base+path, body))
	req.ContentLength = int64(size)
	req.Header.Set("Expect", "100-continue")
	transport := c.transport.Clone()
	transport.DisableKeepAlives, transport.ExpectContinueTimeout = true, time.Minute
	return replyTo(c.t, transport, req)
}

// roomyWrite is one record over and over, padded so that many bytes come to little that is held.
func roomyWrite(size int) io.Reader {
	record := padded(`{"kind":"domain","id":"roomy"}`, mebibyte)
	parts := make([]io.Reader, size/mebibyte+1)
	for i := range parts {
		parts[i] = strings.NewReader(record)
	}
	return io.LimitReader(io.MultiReader(parts...), int64(size))
}

// users is about size bytes of records, each of which has its number for %07d.
func users(format string, size int) string {
	return counted(format, "\n", size/len(fmt.Sprintf(format+"\n", 0)))
}

// underWay holds back the last byte of the largest checks, and meanwhile sends one that makes up size.
func (l limited) underWay(size int) reply {
	ask, held := question(l.ada, "system", list), (size-1)/check.MaxBodyBytes
	request := head(check.MaxBodyBytes) + "\r\n" + padded(ask, check.MaxBodyBytes-1)
	var conns []net.Conn
	for range held {
		conns = append(conns, l.nova.dial(request))
	}
	r := l.checks(padded(ask, size-held*check.MaxBodyBytes))
	for _, conn := range conns {
		testkit.Must(io.WriteString(conn, " "))
		contains(l.t, testkit.Must(bufio.NewReader(conn).ReadString('\n')), "200 OK")
	}
	return r
}

// repliesWith asks for a user's many roles as often as fits in a reply of size.
func (l limited) repliesWith(size int) reply {
	l.apply(counted(`{"kind":"role","id":"long%d","name":"%[1]d`+filler(500)+`"}`, "\n", 100),
		counted(`{"kind":"grant","actor":"user:ada","role_id":"long%d","target":"project:web"}`, "\n", 100))
	ask := func(n int) reply { return l.checks(batch(l.ada, repeated(item("web"), n))) }
	one, each := len(ask(1).body), (len(ask(101).body)-len(ask(1).body)+50)/100
	return ask(1 + (size-one)/each)
}

// follows has the server fetch an issuer's keys from a mock, and counts a warning as a refusal.
func (l limited) follows(publish func(w http.ResponseWriter, r *http.Request)) reply {
	mock := newMockSite(l.t, func(w http.ResponseWriter, r *http.Request, _ string) { publish(w, r) })
	issuer := fmt.Sprintf(`{"kind":"issuer","iss":%q`, mock.URL)
	defer l.apply(issuer + `,"delete":true}`)
	return l.warns(issuer+`,"audience":"a","speaks_for":["system"],"jwks_uri":"`+mock.URL+`"}`, "apply", "-")
}

func keySetOf(n int) string {
	return `{"keys":[` + counted(`{"kty":"OKP","crv":"Ed25519","kid":"k%d","x":"O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"}`, ",", n) + "]}"
}

func (l limited) validates(cases string) reply {
	return l.upload("POST /datasets/validate", versionOf("d", "1.0.0", `"cases":[`+cases+`]`))
}

func (l limited) imports(text string) reply {
	return l.upload("POST /datasets/import", versionOf("d", "1.0.0", `"dryRun":true`, `"text":`+string(testkit.JSON(text))))
}

// replyOf gives a command's failure the status of a refusal.
func replyOf(failed bool, stderr string) reply {
	if failed {
		return reply{status: http.StatusBadRequest, body: stderr}
	}
	return reply{status: http.StatusOK}
}

func (l limited) command(stdin string, args ...string) reply {
	_, stderr, err := corbel(l.t, stdin, append(args, "--data", l.dir)...)
	return replyOf(err != nil, stderr)
}

// warns is command, but counts a warning as a refusal too.
func (l limited) warns(stdin string, args ...string) reply {
	_, stderr, err := corbel(l.t, stdin, append(args, "--data", l.dir)...)
	return replyOf(err != nil || strings.Contains(stderr, "warning"), stderr)
}

// importsPolicy counts on a warning: a rule past a limit leaves its operation privileged, and says why.
func (l limited) importsPolicy(text string) reply {
	return l.warns(text, "operations", "import", "--service", "image", "--dry-run", "-")
}

const pastedHarness = "id: h\nversion: 1.0.0\nkind: command\ncommand: x\n"

// pastes sends the console a harness in YAML.
func (l limited) pastes(yaml string) reply {
	g, workspace := l.signedIn("ana"), "w"+strings.ToLower(rand.Text())
	g.submits("/new", "name", workspace)
	p := g.send(post, "/w/"+workspace+"/harnesses/-/new", formOf("csrf", g.csrf(), "spec", pastedHarness+yaml))
	return p.reply
}

// hears runs a case against a mock that answers with text, compressed. use makes a run's fields from its address.
func (l limited) hears(text string, use func(id, url string) (harness string, fields []string)) reply {
	mock := newMockSite(l.t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		w.Header().Set("Content-Encoding", "gzip")
		out := testkit.Must(gzip.NewWriterLevel(w, gzip.BestSpeed))
		_, _ = io.WriteString(out, text) // the server hangs up at its limit
		out.Close()
	})
	harness, fields := use(strings.ToLower(rand.Text()), mock.URL)
	if run := l.tenant.runs(harness, append(fields, onTask("t"))...); run.Status != eval.Succeeded {
		return reply{status: http.StatusBadRequest, body: run.Error}
	}
	return reply{status: http.StatusOK}
}

func (l limited) hearsHarness(text string) reply {
	return l.hears(text, func(id, url string) (string, []string) {
		l.tenant.registers("harnesses", id, postsTo(url))
		return id, nil
	})
}

func (l limited) hearsModel(text string) reply {
	return l.hears(text, func(id, url string) (string, []string) {
		l.tenant.registers("judges", id, fmt.Sprintf(`"kind":"model","model":"m","baseUrl":%q`, url))
		return "echo", []string{using("judge", id)}
	})
}

// untilRefused does something n times, or until that fails.
func untilRefused(n int, do func(i int) reply) (r reply) {
	for i := 0; i < n && r.status < http.StatusMultipleChoices; i++ {
		r = do(i)
	}
	return r
}

// newcomer holds the key of a new workspace.
func (l limited) newcomer() visitor { return l.tenantKey("w" + strings.ToLower(rand.Text())) }
