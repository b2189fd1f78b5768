package e2e

import (
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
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
	tenant visitor
}

// within returns l for a subtest.
func (l limited) within(t *testing.T) limited {
	s, nova := *l.server, *l.nova
	l.server, l.nova, s.t, nova.t, l.tenant.t = &s, &nova, t, t, t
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
	req := testkit.Must(http.NewRequestWithContext(l.t.Context(), post, l.nova.base+check.CheckPath, strings.NewReader(body)))
	req.Header.Set("Expect", "100-continue")
	transport := l.nova.transport.Clone()
	transport.DisableKeepAlives, transport.ExpectContinueTimeout = true, time.Minute
	return replyTo(l.t, transport, req)
}

func (l limited) validates(cases string) reply {
	return l.upload("POST /datasets/validate", versionOf("d", "1.0.0", `"cases":[`+cases+`]`))
}

func (l limited) imports(text string) reply {
	return l.upload("POST /datasets/import", versionOf("d", "1.0.0", `"dryRun":true`, `"text":`+string(testkit.JSON(text))))
}

// command runs one, and gives a failure the status of a refusal.
func (l limited) command(stdin string, args ...string) reply {
	if _, stderr, err := corbel(l.t, stdin, append(args, "--data", l.dir)...); err != nil {
		return reply{status: http.StatusBadRequest, body: stderr}
	}
	return reply{status: http.StatusOK}
}

// importsPolicy counts a warning as a refusal: a rule past a limit leaves its operation privileged, and says why.
func (l limited) importsPolicy(text string) reply {
	if _, stderr, err := corbel(l.t, text, "operations", "import", "--service", "image", "--dry-run", "--data", l.dir, "-"); err != nil || strings.Contains(stderr, "warning") {
		return reply{status: http.StatusBadRequest, body: stderr}
	}
	return reply{status: http.StatusOK}
}

// pastes sends the console a harness in YAML.
func (l limited) pastes(yaml string) reply {
	g, workspace := l.signedIn("ana"), "w"+strings.ToLower(rand.Text())
	g.submits("/new", "name", workspace)
	p := g.send(post, "/w/"+workspace+"/harnesses/-/new", formOf("csrf", g.csrf(), "spec", "id: h\nversion: 1.0.0\nkind: command\ncommand: x\n"+yaml))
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
