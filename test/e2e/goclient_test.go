package e2e

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	goclient "github.com/corbel-iam/corbel/client"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// exampleService is the program in examples/service.
type exampleService struct {
	*process
	address string
	http    *http.Client
}

func startExampleService(t *testing.T, svidDir string, replicas ...string) *exampleService {
	program := filepath.Join(t.TempDir(), "service")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../examples/service").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	s := &exampleService{http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
	t.Cleanup(s.http.CloseIdleConnections)
	s.process = spawn(t, program, "--listen", "127.0.0.1:0", "--svid", svidDir, "--replicas", strings.Join(replicas, ","))
	s.address = parse[struct {
		Listen string `json:"listen"`
	}](s.awaitLine(`"msg":"serving"`)).Listen
	return s
}

// expect sends "METHOD PATH" with pairs of header names and values, and returns the reply's body.
func (s *exampleService) expect(status int, token, request string, header ...string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req := testkit.Must(http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+path, nil))
	req.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := s.http.Do(req)
	if err != nil {
		s.t.Errorf("%s: %v", request, err)
		return ""
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		s.t.Errorf("%s %s: got %d %s, %v; want %d", request, header, resp.StatusCode, body, err, status)
	}
	return string(body)
}

func TestTheExampleServiceEnforcesThroughTwoReplicas(t *testing.T) {
	t.Parallel()
	voter, issuer := example(t)
	first, second := voter.addReplica("first"), voter.addReplica("second")
	service := startExampleService(t, voter.issue("/service/nova"), first.internal, second.internal)
	ada, milo, rhea := issuer.Token(sub("ada")), issuer.Token(sub("milo")), issuer.Token(sub("rhea"))
	const target = goclient.TargetHeader
	create := func(token, where string) string {
		return parse[struct {
			ID string `json:"id"`
		}](service.expect(http.StatusCreated, token, "POST /servers", target, where)).ID
	}
	shop, experiment := create(milo, `project="web"`), create(ada, `project="lab"`)

	service.expect(http.StatusUnauthorized, milo+"x", "GET /servers/"+shop)
	service.expect(http.StatusForbidden, rhea, "POST /servers", target, `project="web"`)
	service.expect(http.StatusForbidden, milo, "DELETE /servers/"+experiment, target, `project="web"`)
	service.expect(http.StatusForbidden, milo, "GET /servers", target, `system-scope="all"`)
	contains(t, service.expect(http.StatusOK, ada, "GET /servers", target, `system-scope="all"`), shop, experiment)
	if page := service.expect(http.StatusOK, rhea, "GET /servers", target, `project="web"`); !strings.Contains(page, shop) || strings.Contains(page, experiment) {
		t.Errorf("a reader of web sees %s", page)
	}
	granted := voter.apply(`{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:lab"}`)
	service.expect(http.StatusOK, rhea, "GET /servers/"+experiment, goclient.VersionHeader, granted)

	// Under load, each replica in turn is killed and comes back.
	var rounds atomic.Int64
	var finished atomic.Bool
	var users sync.WaitGroup
	finish := func() { finished.Store(true); users.Wait() }
	defer finish()
	for range 8 {
		users.Go(func() {
			for ; !finished.Load() && !t.Failed(); rounds.Add(1) {
				service.expect(http.StatusOK, milo, "GET /servers/"+shop)
				service.expect(http.StatusForbidden, milo, "GET /servers/"+experiment)
			}
		})
	}
	carryOn := func() {
		goal := rounds.Load() + 200
		testkit.Eventually(t, "more requests are served", func() bool { return rounds.Load() >= goal || t.Failed() })
	}
	for _, replica := range []*server{first, second} {
		carryOn()
		contains(t, replica.log("decisions"), `"subject":"milo"`)
		replica.kill()
		carryOn()
		replica.start()
		replica.awaitReady()
	}
	finish()
	for _, replica := range []*server{first, second} {
		service.awaitLine(`"msg":"corbel replica back","replica":"` + replica.internal)
	}

	service.expect(http.StatusNoContent, milo, "DELETE /servers/"+shop)
	service.expect(http.StatusNotFound, milo, "GET /servers/"+shop)
	first.kill()
	second.kill()
	service.expect(http.StatusServiceUnavailable, ada, "GET /servers/"+experiment)
	service.stop()
	if log := service.output.String(); strings.Contains(log, milo) || !strings.Contains(log, `"outcome":"allowed","version":"{\"assignment\":\"raft:`) {
		t.Error("the service's log has a token, or lacks versions")
	}
}

func connectGoClient(t *testing.T, cfg goclient.Config) (*goclient.Client, *output) {
	log := new(output)
	cfg.Log = slog.New(slog.NewJSONHandler(log, nil))
	c := testkit.Must(goclient.New(cfg))
	t.Cleanup(c.Close)
	return c, log
}

func TestTheGoClientPassesOverHungAndStaleReplicas(t *testing.T) {
	t.Parallel()
	voter, issuer := example(t)
	hung, strict, lenient := voter.addReplica("hung"), voter.addReplica("strict", "--max-staleness", "1s"), voter.addReplica("lenient", "--max-staleness", "1h")
	c, log := connectGoClient(t, goclient.Config{
		Replicas: []string{hung.internal, strict.internal, lenient.internal}, SVIDDir: voter.issue("/service/nova"), Timeout: 3 * time.Second,
	})
	milo := goclient.Token(issuer.Token(sub("milo")))
	require := func() error { return c.Require(t.Context(), milo, goclient.Project("web"), "compute:servers:list") }
	allAllowed := func() {
		t.Helper()
		for range 30 {
			testkit.OK(t, require())
		}
	}
	allAllowed()

	testkit.OK(t, hung.cmd.Process.Signal(syscall.SIGSTOP))
	voter.stop()
	testkit.Eventually(t, "the strict replica is stale", func() bool { return !strict.ready() })
	allAllowed()
	contains(t, log.String(), "unreachable at "+hung.internal, "i/o timeout", "stale at "+strict.internal)

	lenient.kill()
	if refusal, ok := errors.AsType[*goclient.Refusal](require()); !ok || refusal.Code != goclient.Stale {
		t.Errorf("with no replica to answer: %v", refusal)
	}
	testkit.OK(t, hung.cmd.Process.Signal(syscall.SIGCONT))
	voter.start()
	testkit.Eventually(t, "probes find both replicas back", func() bool { return strings.Count(log.String(), "corbel replica back") >= 2 })
	allAllowed()
}

func TestTheGoClientOutlivesARestartAndARotationOfTheCA(t *testing.T) {
	t.Parallel()
	voter, issuer := example(t)
	dir := voter.issue("/service/nova")
	c, _ := connectGoClient(t, goclient.Config{Replicas: []string{voter.internal}, SVIDDir: dir, Timeout: time.Minute})
	require := func() error {
		return c.Require(t.Context(), goclient.Token(issuer.Token(sub("milo"))), goclient.Project("web"), "compute:servers:list")
	}
	testkit.OK(t, require())
	voter.stop()
	voter.start()
	voter.awaitReady()
	testkit.OK(t, require())

	old := voter.as("/service/old")
	voter.run("", "ca", "rotate")
	voter.awaitLine("renewed its SVID")
	if _, stderr, err := corbel(t, "", "svid", "renew", "--svid", dir, "--server", voter.internal); err != nil {
		t.Fatal(err, stderr)
	}
	voter.run("", "ca", "retire", "--now")
	testkit.Eventually(t, "the old root is no longer trusted", func() bool {
		r, err := old.try(post, check.CheckPath, question("", "system"))
		return err != nil || r.status == http.StatusForbidden
	})
	testkit.OK(t, require())
}

func TestTheGoClientCachesOnlyCorbelsPlainTokens(t *testing.T) {
	t.Parallel()
	voter, _ := example(t)
	c, _ := connectGoClient(t, goclient.Config{
		Replicas: []string{voter.internal}, SVIDDir: voter.issue("/service/nova"), Timeout: time.Minute,
		Cache: goclient.CacheConfig{AllowTTL: goclient.MaxAllowTTL, Audiences: []string{"corbel"}},
	})
	token := func(flags ...string) string { return voter.mint(append(flags, "rhea")...) }
	assertion := parse[struct {
		Text string `json:"chain_assertion"`
	}](segment(token("--chain-assertion"), 1)).Text

	for name, who := range map[string]goclient.Subject{
		"plain":               goclient.Token(token()),
		"for one service":     goclient.Token(token("--for", "compute")),
		"restricted":          goclient.Token(token("--target", "project:web")),
		"a restricted parent": goclient.Token(voter.outside().exchange(token("--target", "project:web"))),
		"with an actor":       goclient.Token(voter.as("/service/heat").exchange(token())),
		"a chain assertion":   goclient.ChainAssertion(assertion),
	} {
		for again := range 2 {
			d, err := c.Check(t.Context(), who, goclient.Project("web"), "compute:servers:list")
			if err != nil || !d.Allowed || d.Cached != (name == "plain" && again == 1) {
				t.Errorf("%s, check %d: %+v, %v", name, again+1, d, err)
			}
		}
	}
}
