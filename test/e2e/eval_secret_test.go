package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// modelKey is as long as real ones, so base64 wraps it.
const modelKey = "sk-test-Zq3v8Lw1Xn5Rb7Tc2Yd9Uf4Ig6Oh0Pj-Ak1Sl2Dm3Fn4Go5Hp6Jq7Kr8Ls9Zt0Xu1Cv2Vw3Bx4Ny5Mz6Qa7Wb8Ec9Rd0Te"

func TestASandboxedAgentReachesItsModelAndNothingElse(t *testing.T) {
	t.Parallel()
	need(t, "bwrap")
	need(t, "curl")
	answers := func(w http.ResponseWriter, _ *http.Request, body string) { fmt.Fprint(w, "you said ", body) }
	model, other := newMockSite(t, answers), newMockSite(t, answers)
	s := serveTenants(t, "--sandbox-hosts", strings.TrimPrefix(model.URL, "http://"))
	acme, beta := s.tenantKey("acme"), s.tenantKey("beta")
	acme.ok("PUT /secrets/key", fmt.Sprintf(`{"value":%q,"harnesses":["agent","careless"]}`, modelKey))
	agent := []string{commands(`curl -fsS -H "Authorization: Bearer $KEY" -d hello {{task}}`), `"secrets":{"KEY":"key"}`}
	acme.registers("harnesses", "agent", agent...)

	same(t, "the verdict", acme.runs("agent", onTask(model.URL, `"expected":"you said hello"`)).Verdict, "passed")
	same(t, "the key", model.last().header.Get("Authorization"), "Bearer "+modelKey)
	refused := acme.runs("agent", onTask(other.URL))
	erred(t, refused, "status")
	contains(t, refused.Log, "403")
	acme.registers("harnesses", "direct", commands(`curl -fsS --noproxy '*' {{task}}`))
	erred(t, acme.runs("direct", onTask(other.URL)), "status 7")
	acme.registers("harnesses", "reader", commands("env; ls {{task}}"))
	read := acme.runs("reader", onTask(s.dir))
	erred(t, read, "status")
	lacks(t, "the environment", *read.Output, "KEY", "GORACE")
	same(t, "the requests elsewhere", len(other.seen()), 0)

	beta.registers("harnesses", "agent", agent...)
	contains(t, beta.refused(problem.BadRequest, "POST /runs", objectOf(using("harness", "agent"), onTask(model.URL))), "no secret")

	// The grader is a member's, so it gets neither the variable nor an output that holds it.
	acme.registers("harnesses", "careless", commands(`echo "is $KEY."; echo "$KEY" | base64; echo "me:$KEY" | base64; echo "$KEY" >&2`), `"secrets":{"KEY":"key"}`)
	run := acme.runs("careless", onTask("x", `"grader":{"kind":"command","command":"echo \"[$KEY]\" {{output}} | tr a-z A-Z"}`))
	contains(t, *run.Output, "is ***.\n***\n***")
	contains(t, run.Reason, "[] IS ***.")
	same(t, "the log", run.Log, "***\n")
	parts := []string{modelKey[:24], base64.StdEncoding.EncodeToString([]byte(modelKey[:24])), base64.StdEncoding.EncodeToString([]byte(modelKey[60:84]))}
	lacks(t, "the run", string(testkit.JSON(run)), parts...)
	s.stop()
	lacks(t, "the server's log", s.output.String(), parts...)
	testkit.OK(t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			lacks(t, path, string(testkit.Must(os.ReadFile(path))), parts...)
		}
		return err
	}))
}

func TestASecretGoesOnlyWhereItIsBound(t *testing.T) {
	t.Parallel()
	gate, s := newTurnstile(t), serveTenants(t, toMocks, "--tenant-concurrency", "1")
	ana := s.person("ana").founds("acme")
	ben := ana.admits(s.person("ben"), "member")
	ana.refused(problem.BadRequest, "PUT /secrets/key", `{"hosts":["a.example"]}`)
	for _, terms := range []string{`"hosts":["*.example"]`, `"hosts":["a.example/v1"]`, `"harnesses":["*"]`, `"other":1`} {
		lacks(t, "a refusal", ana.refused(problem.BadRequest, "PUT /secrets/key", fmt.Sprintf(`{"value":%q,%s}`, modelKey, terms)), modelKey)
	}
	set := ana.ok("PUT /secrets/key", fmt.Sprintf(`{"value":%q,"hosts":["API.example"]}`, modelKey))
	lacks(t, "a reply", set.body+ana.ok("GET /secrets", "").body+ana.ok("GET /audit", "").body, modelKey)
	same(t, "the secrets found by KE, and by lock", fmt.Sprint(len(allPages[eval.Secret](ana, "/secrets?search=KE")), len(allPages[eval.Secret](ana, "/secrets?search=lock"))), "1 0")
	same(t, "another's secrets", len(allPages[eval.Secret](s.tenantKey("beta"), "/secrets")), 0)
	ben.refused(problem.NotPermitted, "PUT /secrets/key", `{"hosts":["bens.example"]}`)

	// Each of these is refused before anything is dialled.
	ana.registers("harnesses", "echo", echoes)
	for i, url := range []string{gate.URL, "http://api.example", "https://api.example:8443", "https://api.example.bens.example"} {
		id := fmt.Sprint("judge", i)
		ben.registers("judges", id, fmt.Sprintf(`"kind":"model","model":"m","apiKeySecret":"key","baseUrl":%q`, url))
		contains(t, ben.refused(problem.NotPermitted, "POST /runs", objectOf(using("harness", "echo"), using("judge", id), onTask("x"))), "not bound to")
	}
	ana.registers("harnesses", "held", postsTo(gate.URL), `"secrets":{"X-Key":"key"}`)
	oneRun := objectOf(using("harness", "held"), onTask("x"))
	contains(t, ben.refused(problem.NotPermitted, "POST /runs", oneRun), "not bound to the harness")

	// A change applies from the next case on.
	contains(t, ana.ok("PUT /secrets/key", `{"harnesses":["held"]}`).body, `"hosts":["API.example"]`)
	ben.registers("datasets", "d", numberedCases("c", 3))
	card := ben.queuesHeld()
	gate.holds("c0")
	same(t, "the header", gate.last().header.Get("X-Key"), modelKey)
	ana.ok("PUT /secrets/key", `{"value":"its-successor"}`)
	gate.lets("c0")
	gate.holds("c1")
	same(t, "the header", gate.last().header.Get("X-Key"), "its-successor")
	ana.ok("DELETE /secrets/key", "")
	gate.lets("")
	same(t, "the summary", finished[eval.Scorecard](ben, card).Summary, eval.Summary{Total: 3, Passed: 2, Errored: 1})
	ana.refused(problem.NotFound, "DELETE /secrets/key", "")

	for name, registers := range map[string]func(runtime string){
		"own":    func(runtime string) { ana.ok("POST /runtimes", runtime) },
		"shared": func(runtime string) { s.asOperator().ok("POST /internal/shared/runtimes", runtime) },
	} {
		ana.ok("PUT /secrets/"+name, fmt.Sprintf(`{"value":"a-clusters-token","harnesses":[%q]}`, name))
		registers(versionOf(name, "1.0.0", fmt.Sprintf(`"kind":"nomad","address":%q,"credentialSecret":%q`, gate.URL, name)))
		ana.registers("harnesses", name, commands("true"), fmt.Sprintf(`"secrets":{"TOKEN":%q}`, name))
		contains(t, ana.refused(problem.NotPermitted, "POST /runs", objectOf(using("harness", name), onTask("x"))), "a runtime's credential")
		contains(t, ana.refused(problem.NotPermitted, "POST /runs", objectOf(using("harness", "echo"), using("runtime", name), onTask("x"))), "not bound to")
	}
}

func TestAClustersCredentialGoesToItsAddressAndIntoNoJob(t *testing.T) {
	t.Parallel()
	const token = "a-clusters-token"
	cluster := newMockSite(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		http.Error(w, "denied to "+r.Header.Get("X-Nomad-Token"), http.StatusForbidden)
	})
	acme := serveTenants(t, toMocks).tenantKey("acme")
	acme.ok("PUT /secrets/token", fmt.Sprintf(`{"value":%q,"hosts":[%q]}`, token, cluster.URL))
	pin := acme.registers("runtimes", "lab", fmt.Sprintf(`"kind":"nomad","address":%q,"credentialSecret":"token"`, cluster.URL)).Pin
	acme.registers("harnesses", "h", commands("env"), `"image":"the-agents-image"`)
	run := acme.runs("h", using("runtime", "lab"), onTask("x"))
	erred(t, run, "denied to")
	same(t, "the pin", *run.Runtime, pin)
	var bodies strings.Builder
	for _, request := range cluster.seen() {
		same(t, "the token", request.header.Get("X-Nomad-Token"), token)
		bodies.WriteString(request.body)
	}
	contains(t, bodies.String(), "the-agents-image")
	lacks(t, "the job or the error", bodies.String()+run.Error, token)
}

func TestALocalJobDoesNotSeeTheConfigFile(t *testing.T) {
	t.Parallel()
	need(t, "bwrap")
	// A job may run as nobody, who must be able to reach the folder.
	shown := t.TempDir()
	testkit.OK(t, errors.Join(os.Chmod(filepath.Dir(shown), 0o755), os.Chmod(shown, 0o755)))
	config := filepath.Join(shown, "corbel.yaml")
	testkit.OK(t, errors.Join(os.WriteFile(config, []byte("internal-token: "+internalToken), 0o644), os.WriteFile(filepath.Join(shown, "notes"), []byte("shown"), 0o644)))
	acme := serve(t, "--config", config, "--sandbox-folders", shown).tenantKey("acme")
	acme.registers("harnesses", "reader", commands("cat {{task}}/*; true"))
	same(t, "what it read", *acme.runs("reader", onTask(shown)).Output, "shown")
}
