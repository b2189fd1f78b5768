package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// toMocks lets tenants' addresses reach a test's own servers.
const toMocks = "--egress-allow=127.0.0.1/32"

// onSQLiteAndPostgres runs a test on each. database is the flags that choose it.
func onSQLiteAndPostgres(t *testing.T, test func(t *testing.T, database []string)) {
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		test(t, nil)
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		test(t, []string{"--database-url", postgres.Start(t).URL("postgres")})
	})
}

// registers adds a spec with the version 1.0.0, and with further fields, each as `"name":value`.
func (v visitor) registers(registry, id string, fields ...string) eval.Registered {
	v.t.Helper()
	return answer[eval.Registered](v, "POST /"+registry, versionOf(id, "1.0.0", fields...))
}

func versionOf(id, version string, fields ...string) string {
	return fmt.Sprintf(`{"id":%q,"version":%q,%s}`, id, version, strings.Join(fields, ","))
}

const (
	echoes = `"kind":"builtin","builtin":"echo"`
	shouts = `"kind":"builtin","builtin":"uppercase"`
)

func commands(line string) string { return `"kind":"command","command":` + string(testkit.JSON(line)) }

func postsTo(url string) string { return fmt.Sprintf(`"kind":"http","url":%q`, url) }

// numberedCases are PREFIX0 and on, and each expects its task.
func numberedCases(prefix string, n int) string {
	cases := make([]spec.Case, n)
	for i := range cases {
		id := fmt.Sprint(prefix, i)
		cases[i] = spec.Case{ID: id, Task: id, Expected: &id}
	}
	return `"cases":` + string(testkit.JSON(cases))
}

// using is a field of a request that names a spec, as ID or ID@VERSION.
func using(kind, ref string) string {
	return fmt.Sprintf("%q:%s", kind, testkit.JSON(spec.ParseRef(ref)))
}

// onTask is a run's case, with further fields.
func onTask(task string, fields ...string) string {
	return `"case":` + objectOf(append(fields, `"task":`+string(testkit.JSON(task)))...)
}

func objectOf(fields ...string) string { return "{" + strings.Join(fields, ",") + "}" }

// queues submits a run or a scorecard, and returns its path.
func (v visitor) queues(path, harness string, fields ...string) string {
	v.t.Helper()
	r := v.ok("POST "+path, objectOf(append(fields, using("harness", harness))...))
	queued := parse[eval.Progress](r.body)
	if r.status != http.StatusAccepted || queued.Status != eval.Queued {
		v.t.Fatalf("POST %s: %d %s", path, r.status, r.body)
	}
	return path + "/" + queued.ID
}

// finished waits for a run or a scorecard, and returns it.
func finished[T eval.Run | eval.Scorecard](v visitor, path string) T {
	v.t.Helper()
	var body string
	testkit.Eventually(v.t, path+" has finished", func() bool {
		body = v.ok("GET "+path, "").body
		return parse[eval.Progress](body).Status.Finished()
	})
	return parse[T](body)
}

func (v visitor) runs(harness string, fields ...string) eval.Run {
	v.t.Helper()
	return finished[eval.Run](v, v.queues("/runs", harness, fields...))
}

func (v visitor) scores(harness, dataset string) eval.Scorecard {
	v.t.Helper()
	return finished[eval.Scorecard](v, v.queues("/scorecards", harness, using("dataset", dataset)))
}

// erred expects a run that failed with no score, for a reason.
func erred(t *testing.T, run eval.Run, why string) {
	t.Helper()
	if run.Status != eval.Failed || run.Verdict != "errored" || run.Score != nil || !strings.Contains(run.Error, why) {
		t.Errorf("want an error with %q, got %s", why, testkit.JSON(run))
	}
}

// turnedAway expects a request for work to be refused for want of allowance.
func (v visitor) turnedAway(status int, code problem.Code, request, body string) {
	v.t.Helper()
	if r := v.send(request, body); r.status != status || parse[problem.Problem](r.body).Code != code {
		v.t.Errorf("%s: got %d %s, want %d %s", request, r.status, r.body, status, code)
	}
}

// received is a request to a mock.
type received struct {
	path, body string
	header     http.Header
}

// mockSite is a tenant's service, or a model's API.
type mockSite struct {
	URL string

	mu       sync.Mutex
	requests []received
}

func newMockSite(t *testing.T, reply func(w http.ResponseWriter, r *http.Request, body string)) *mockSite {
	m := new(mockSite)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		m.requests = append(m.requests, received{r.URL.Path, string(body), r.Header})
		m.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		reply(w, r, string(body))
	}))
	t.Cleanup(site.Close)
	m.URL = site.URL
	return m
}

func (m *mockSite) seen() []received {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *mockSite) last() received { return m.seen()[len(m.seen())-1] }

func taskIn(body string) string { return parse[spec.Case](body).Task }

// turnstile is an http harness that echoes each task once the test lets it through.
type turnstile struct {
	*mockSite
	t *testing.T

	mu      sync.Mutex
	waiting map[chan struct{}]string
	open    bool
}

func newTurnstile(t *testing.T) *turnstile {
	g := &turnstile{t: t, waiting: make(map[chan struct{}]string)}
	g.mockSite = newMockSite(t, func(w http.ResponseWriter, r *http.Request, body string) {
		through := make(chan struct{})
		g.locked(func() {
			if g.waiting[through] = taskIn(body); g.open {
				g.release(through)
			}
		})
		select {
		case <-through:
			fmt.Fprintf(w, `{"output":%q}`, taskIn(body))
		case <-r.Context().Done():
			g.locked(func() { delete(g.waiting, through) })
		}
	})
	return g
}

func (g *turnstile) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *turnstile) release(through chan struct{}) {
	close(through)
	delete(g.waiting, through)
}

// holds waits until just these tasks are under way.
func (g *turnstile) holds(tasks ...string) {
	g.t.Helper()
	slices.Sort(tasks)
	var held []string
	defer func() {
		if g.t.Failed() {
			g.t.Logf("under way: %q", held)
		}
	}()
	testkit.Eventually(g.t, fmt.Sprintf("just %q are under way", tasks), func() bool {
		g.locked(func() { held = slices.Sorted(maps.Values(g.waiting)) })
		return slices.Equal(held, tasks)
	})
}

// lets ends one task or, with none, all from now on.
func (g *turnstile) lets(task string) {
	g.locked(func() {
		g.open = task == ""
		for through, held := range g.waiting {
			if g.open || held == task {
				g.release(through)
			}
		}
	})
}

// countedOnce expects a scorecard of numberedCases to finish with each passed once.
func (v visitor) countedOnce(path, prefix string, n int) {
	v.t.Helper()
	same(v.t, "the summary", finished[eval.Scorecard](v, path).Summary, eval.Summary{Total: n, Passed: n})
	results := allPages[eval.CaseResult](v, path+"/cases")
	same(v.t, "the results", len(results), n)
	for i, result := range results {
		same(v.t, "a result", result.CaseID+" "+result.Output, fmt.Sprint(prefix, i, " ", prefix, i))
	}
}
