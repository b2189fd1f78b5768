package e2e

import (
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestRegistries(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		s := serveTenants(t, database...)
		acme, beta := s.tenantKey("acme"), s.tenantKey("beta")
		aHarnessIsItsWorkspacesAlone(acme, beta)
		if database != nil {
			conn := testkit.Must(pgx.Connect(t.Context(), database[1]))
			defer conn.Close(t.Context())
			var rows string
			testkit.OK(t, conn.QueryRow(t.Context(), `SELECT string_agg(split_part(tenant, '@', 1) || ' ' || id || ' ' || version, ',') FROM corbel_specs`).Scan(&rows))
			same(t, "the table", rows, "acme bu 1.0.0")
		}
		everyKindIsImmutable(acme, beta)
		oneOfTwentyRegistrationsWins(acme)
		latestFollowsSemver(acme)
		ownSpecsComeBeforeSharedOnes(acme, beta)
		datasetsLoadFromFiles(acme)
		malformedSpecsAreRefused(acme)
	})
}

func aHarnessIsItsWorkspacesAlone(acme, beta visitor) {
	t, bu := acme.t, versionOf("bu", "1.0.0", commands("agent --task {{task}}"))
	acme.at.anonymous().refused(problem.Unauthenticated, "GET /harnesses", "")
	same(t, "the first registration", acme.send("POST /harnesses", bu).status, http.StatusCreated)
	contains(t, acme.ok("GET /harnesses", "").body, `[{"id":"bu","owner":"acme","versions":["1.0.0"]`)
	same(t, "another's list", strings.TrimSpace(beta.ok("GET /harnesses", "").body), "[]")
	acme.refused(problem.Conflict, "POST /harnesses", strings.Replace(bu, "agent", "other", 1))
	beta.refused(problem.NotFound, "POST /runs", objectOf(using("harness", "bu"), onTask("x")))
}

func everyKindIsImmutable(acme, beta visitor) {
	t := acme.t
	for registry, fields := range map[string]string{
		"harnesses": commands("true") + `,"env":{"B":"2","A":"1"}`, "datasets": numberedCases("c", 250),
		"judges": `"kind":"model","model":"m","passThreshold":0.50`, "runtimes": `"kind":"local"`,
	} {
		path, first := "/"+registry, versionOf("it", "1.0.0", fields)
		tried := answer[eval.Validation](acme, "POST "+path+"/validate", first)
		acme.refused(problem.NotFound, "GET "+path+"/it", "")
		same(t, "a dry run", tried.OK && !tried.VersionExists, true)
		same(t, "the digest", answer[eval.Registered](acme, "POST "+path, first).Digest, tried.Digest)

		relaid := jsontext.Value(acme.ok("GET "+path+"/it/versions/latest", "").body)
		testkit.OK(t, relaid.Canonicalize(jsontext.Multiline(true)))
		same(t, "the same "+registry+" again", acme.send("POST "+path, string(relaid)).status, http.StatusOK)
		changed := plus(first, "description", `"\u0000 is no trouble"`)
		acme.refused(problem.Conflict, "POST "+path, changed)
		contains(t, acme.ok("POST "+path+"/validate", changed).body, `"ok":false`, `"existingVersions":["1.0.0"]`, `"versionExists":true`)

		beta.refused(problem.NotFound, "GET "+path+"/it/versions/1.0.0", "")
		same(t, "another's own", beta.send("POST "+path, changed).status, http.StatusCreated)
		for _, odd := range []string{"/%00", "/%ff", "/it/versions/%00", "/it/versions/1", "?search=%ff", "?search=%00", "?cursor=AA"} {
			if r := acme.send("GET "+path+odd, ""); r.status >= http.StatusInternalServerError {
				t.Errorf("GET %s: %s", path+odd, r.body)
			}
		}
	}
	cases := allPages[spec.Case](acme, "/datasets/it/versions/latest/cases?limit=70")
	same(t, "the cases, by pages", `"cases":`+string(testkit.JSON(cases)), numberedCases("c", 250))
}

func oneOfTwentyRegistrationsWins(v visitor) {
	for id, loser := range map[string]int{"rivals": http.StatusConflict, "twins": http.StatusOK} {
		var racing sync.WaitGroup
		replies := make([]reply, 20)
		for i := range replies {
			prefix := map[string]string{"rivals": fmt.Sprint("racer", i, "-"), "twins": "c"}[id]
			racing.Go(func() { replies[i], _ = v.try("POST /datasets", versionOf(id, "1.0.0", numberedCases(prefix, 300))) })
		}
		racing.Wait()
		statuses := make(map[int]int)
		for _, r := range replies {
			if statuses[r.status]++; r.status == http.StatusCreated {
				stored := v.ok("GET /datasets/"+id+"/versions/1.0.0", "").body
				same(v.t, "what is stored", answer[eval.Validation](v, "POST /datasets/validate", stored).Digest, parse[eval.Registered](r.body).Digest)
			}
		}
		same(v.t, id, fmt.Sprint(statuses), fmt.Sprint(map[int]int{http.StatusCreated: 1, loser: 19}))
	}
}

func latestFollowsSemver(v visitor) {
	for _, step := range [][2]string{{"1.0.0-rc.1", "1.0.0-rc.1"}, {"0.9.0", "0.9.0"}, {"1.10.0", "1.10.0"}, {"1.9.0", "1.10.0"}, {"2.0.0-beta", "1.10.0"}} {
		v.ok("POST /harnesses", versionOf("growing", step[0], echoes))
		same(v.t, "the latest after "+step[0], v.runs("growing@latest", onTask("x")).Harness.Version, step[1])
	}
	contains(v.t, v.ok("GET /harnesses/growing", "").body, `["0.9.0","1.0.0-rc.1","1.9.0","1.10.0","2.0.0-beta"]`)
}

func ownSpecsComeBeforeSharedOnes(acme, beta visitor) {
	t, s := acme.t, acme.at
	contains(t, s.run("", "shared", "load", "../../examples"), "registered")
	lacks(t, "a second load", s.run("", "shared", "load", "../../examples"), "registered")
	before := acme.scores("echo", "shout")
	own := answer[eval.Registered](acme, "POST /harnesses", versionOf("echo", "0.1.0", shouts))
	after := acme.scores("echo", "shout")
	same(t, "the pin", after.Harness, own.Pin)
	same(t, "the dataset's owner", after.Dataset.Owner, eval.Shared)
	same(t, "the passes of the shared one and the own", [2]int{before.Summary.Passed, after.Summary.Passed}, [2]int{2, 7})
	same(t, "the earlier pin", answer[eval.Scorecard](acme, "GET /scorecards/"+before.ID, "").Harness.Owner, eval.Shared)
	same(t, "a version that only the shared one has", acme.runs("echo@1.0.0", onTask("x")).Harness.Owner, eval.Shared)
	same(t, "another's", *beta.runs("echo", onTask("x")).Output, "x")
	var listed []string
	for _, e := range allPages[eval.Entry](acme, "/harnesses?limit=2") {
		listed = append(listed, e.Owner+"/"+e.ID)
	}
	same(t, "the list", strings.Join(listed, " "), "acme/bu acme/echo acme/growing acme/it _shared/uppercase _shared/word-count")
	same(t, "a search", len(allPages[eval.Entry](acme, "/harnesses?search=CH")), 1)

	folder := filepath.Join(t.TempDir(), "harnesses")
	testkit.OK(t, os.Mkdir(folder, 0o700))
	testkit.OK(t, os.WriteFile(filepath.Join(folder, "a.json"), []byte(versionOf("sound", "1.0.0", echoes)), 0o600))
	testkit.OK(t, os.WriteFile(filepath.Join(folder, "b.yaml"), []byte("{id: b, version: 1.0.0, kind: shell}"), 0o600))
	s.fails("b.yaml: kind must be", "shared", "load", filepath.Dir(folder))
	acme.refused(problem.NotFound, "GET /harnesses/sound", "")
}

func datasetsLoadFromFiles(v visitor) {
	t := v.t
	upload := versionOf("sheet", "1.0.0", `"text":"Frage;Antwort;Notiz\r\n\"a;b\";1;x\r\nc;;y\r\n","taskColumn":"frage","expectedColumn":"antwort"`)
	tried := v.ok("POST /datasets/import", plus(upload, "dryRun", "true"))
	contains(t, tried.body, `"cases":2`, `"taskColumn":"Frage"`, `"ignoredColumns":["Notiz"]`, `"withoutExpected":1`)
	v.refused(problem.NotFound, "GET /datasets/sheet", "")
	same(t, "an import", v.send("POST /datasets/import", upload).status, http.StatusCreated)
	same(t, "the same as JSON", v.send("POST /datasets", versionOf("sheet", "1.0.0", `"cases":[{"id":"1","task":"a;b","expected":"1"},{"id":"2","task":"c"}]`)).status, http.StatusOK)
	contains(t, v.refused(problem.BadRequest, "POST /datasets/import", versionOf("twice", "1.0.0", `"text":"id,task\na,x\n\na,y"`)), "line 4")
}

func malformedSpecsAreRefused(v visitor) {
	for _, c := range [][3]string{
		{"harnesses", `"kind":"command"`, "command is required"},
		{"harnesses", commands("x {{tsak}}"), "tsak"},
		{"harnesses", commands("x") + `,"url":"https://a.example"`, "url does not go with"},
		{"harnesses", commands("x") + `,"env":{"K":"v"},"secrets":{"K":"k"}`, "both a value and a secret"},
		{"harnesses", postsTo("https://me:pw@a.example"), "no password"},
		{"harnesses", `"kind":"builtin","builtin":"shell"`, "builtin"},
		{"datasets", `"cases":[]`, "from 1 to"},
		{"datasets", `"cases":[{"id":"a\u0000","task":"x"}]`, "cases[0]: id"},
		{"datasets", `"grader":{"kind":"regex"},"cases":[{"id":"a","task":"x","expected":"("}]`, "cases[0]: expected"},
		{"datasets", `"cases":[{"id":"a","task":"x","expected":"{","grader":{"kind":"json"}}]`, "not JSON"},
		{"datasets", `"cases":[{"id":"a","task":"x","grader":{"kind":"fuzzy"}}]`, "grader.kind"},
		{"judges", `"kind":"model","model":"m","apiKey":"sk-1"`, "unknown field"},
		{"judges", `"kind":"model","model":"m","passThreshold":2`, "passThreshold"},
		{"runtimes", `"kind":"nomad"`, "address"},
	} {
		for _, route := range []string{"", "/validate"} {
			contains(v.t, v.refused(problem.BadRequest, "POST /"+c[0]+route, versionOf("bad", "1.0.0", c[1])), c[2])
		}
	}
	contains(v.t, v.refused(problem.BadRequest, "POST /harnesses", versionOf("bad", "latest", echoes)), "semantic version")
}

// Two types with one name would make the description panic.
func TestEvaluationIsDescribedUnlessSwitchedOff(t *testing.T) {
	t.Parallel()
	on, off := serveTenants(t).tenantKey("acme"), serveTenants(t, "--no-evaluation").tenantKey("acme")
	for _, page := range []string{"GET /openapi.json", "GET /docs"} {
		described := on.ok(page, "").body
		for _, o := range tenantapi.Operations {
			contains(t, described, o.Path)
		}
		lacks(t, page, off.ok(page, "").body, "/harnesses", "/scorecards", "/secrets", "/allowance")
	}
	for _, request := range []string{"GET /harnesses", "POST /runs", "GET /secrets", "GET /usage"} {
		off.refused(problem.NotFound, request, "{}")
	}
	lacks(t, "the tools", off.rpc("tools/list", "{}").body, "submit_run")
	off.is("acme admin")

	agent := testkit.Must(on.connect())
	useTool[eval.Registered](t, agent, "register_harness", versionOf("h", "1.0.0", shouts))
	useTool[eval.Registered](t, agent, "register_dataset", versionOf("d", "1.0.0", numberedCases("C", 3)))
	card := useTool[eval.Scorecard](t, agent, "run_scorecard", objectOf(using("harness", "h"), using("dataset", "d")))
	on.countedOnce("/scorecards/"+card.ID, "C", 3)
	same(t, "over MCP", len(useTool[toolPage[eval.CaseResult]](t, agent, "list_scorecard_cases", fmt.Sprintf(`{"id":%q}`, card.ID)).Items), 3)
}
