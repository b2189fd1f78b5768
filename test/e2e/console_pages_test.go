package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// fillNorthwind gives a workspace something to show on every page, and returns its last scorecard's id.
func fillNorthwind(t *testing.T, s site, admin visitor) (scorecard string) {
	// Each version of this agent knows more capitals than the one before, but for a slip.
	capitals := strings.Fields("France:Paris Japan:Tokyo Kenya:Nairobi Peru:Lima Canada:Ottawa Australia:Canberra Brazil:Brasília Turkey:Ankara " +
		"Nigeria:Abuja Vietnam:Hanoi Switzerland:Bern Morocco:Rabat")
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		knows, asked := testkit.Must(strconv.Atoi(r.URL.Path[1:])), string(testkit.Must(io.ReadAll(r.Body)))
		w.Header().Set("Content-Type", "application/json")
		i := slices.IndexFunc(capitals, func(pair string) bool { return strings.Contains(asked, strings.Split(pair, ":")[0]) })
		switch country, capital, _ := strings.Cut(capitals[i], ":"); {
		case i == 11 && knows > 8:
			http.Error(w, "the model is overloaded", http.StatusBadGateway)
		case i >= knows || i == 4 && knows == 11:
			fmt.Fprintf(w, `{"output":"I believe that it is the largest city of %s."}`, country)
		default:
			fmt.Fprintf(w, `{"output":"The capital of %s is %s."}`, country, capital)
		}
	}))
	t.Cleanup(agent.Close)
	var cases []string
	for _, pair := range capitals {
		country, capital, _ := strings.Cut(pair, ":")
		cases = append(cases, fmt.Sprintf(`{"id":%q,"task":"What is the capital of %s?","expected":%q}`, strings.ToLower(country), country, capital))
	}
	s.run("", "shared", "load", "../../examples")
	admin.ok("POST /datasets", `{"id":"capitals","version":"1.0.0","grader":{"kind":"contains"},"cases":[`+strings.Join(cases, ",")+`]}`)
	for _, release := range [][2]string{{"1.0.0", "4"}, {"1.1.0", "6"}, {"1.2.0", "8"}, {"2.0.0", "9"}, {"2.1.0", "11"}} {
		admin.ok("POST /harnesses", fmt.Sprintf(`{"id":"atlas","version":%q,"description":"Answers questions of geography.","kind":"http","url":"%s/%s"}`, release[0], agent.URL, release[1]))
		scorecard = answer[eval.Scorecard](admin, "POST /scorecards", `{"dataset":{"id":"capitals"},"harness":{"id":"atlas"}}`).ID
		testkit.Eventually(t, "the scorecard finishes", func() bool { return answer[eval.Scorecard](admin, "GET /scorecards/"+scorecard, "").Status.Finished() })
	}
	admin.ok("POST /runs", `{"harness":{"id":"atlas"},"case":{"task":"What is the capital of Peru?","expected":"Lima","grader":{"kind":"contains"}}}`)
	admin.ok("PUT /secrets/anthropic", `{"value":"not-a-real-key","hosts":["api.anthropic.com"],"harnesses":["atlas"]}`)
	admin.ok("POST /judges", `{"id":"helpful","version":"1.0.0","kind":"harness","harness":{"id":"echo"}}`)
	admin.ok("POST /keys", `{"label":"Nightly CI","kind":"workspace","scopes":["write"]}`)
	admin.key(`{"label":"Laptop","expiresInHours":720}`).is("northwind admin")
	for login, role := range map[string]iam.WorkspaceRole{"dev": iam.Member, "qa": iam.Viewer, "ops": iam.Admin} {
		admin.admits(s.holderOf(s.idp.signIn(login)), role)
	}
	return scorecard
}

// TestEveryPageOfTheConsole takes screenshots too, with -console.shots.
func TestEveryPageOfTheConsole(t *testing.T) {
	t.Parallel()
	emails := make(map[string]string)
	for _, login := range []string{"lead", "dev", "qa", "ops"} {
		emails[login] = login + "@northwind.example"
	}
	s := serveConsole(t, emails, "--egress-allow", "127.0.0.1/32")
	s.apply(string(examples.Cloud))
	issuer, replica := s.trust(), s.addReplica("edge-1")
	nova := replica.with(s.issue("/service/nova"))
	b := newBrowser(t)
	visit := func(name, path string, wanted ...string) {
		t.Helper()
		if status := b.open(s.home + path); status != http.StatusOK {
			t.Fatalf("%s: %d %s", path, status, b.text())
		}
		b.sees(wanted...)
		b.inspect(name)
		nova.expect("allowed", issuer.Token(sub("rhea")), "project:web", "compute:servers:list")
		nova.expect("no_grant", issuer.Token(sub("rhea")), "project:web", "compute:servers:delete")
		nova.refused(post, check.CheckPath, "{", http.StatusBadRequest, problem.BadRequest)
	}

	visit("login", "/login", "single sign-on")
	b.signIn(s.home, "lead")
	visit("first-run", "/new", "You are in no workspace yet")
	admin := s.holderOf(s.idp.signIn("lead"))
	admin.ok("POST /workspaces", `{"name":"Northwind"}`)
	const w = "/w/northwind"
	visit("overview-empty", w, "Get started")
	visit("scorecards-empty", w+"/scorecards", "No scorecards yet")
	visit("start-empty", w+"/scorecards/new", "There is no harness yet")
	card := fillNorthwind(t, s, admin)

	for _, p := range [][3]string{
		{"overview", "", "Pass rate by version"}, {"scorecards", "/scorecards", "83.3%"}, {"start", "/scorecards/new", "Dataset"},
		{"runs", "/runs", "Passed"}, {"start-run", "/runs/new", "Expected"},
		{"harnesses", "/harnesses", "Shared"}, {"harness", "/harnesses/atlas", "geography"}, {"dataset", "/datasets/capitals", "Canberra"},
		{"judges", "/judges", "helpful"}, {"runtimes", "/runtimes", "No runtimes yet"}, {"upload", "/datasets/-/upload", "JSON Lines"},
		{"settings", "/settings", "Danger zone"}, {"members", "/members", "qa@northwind.example"}, {"invites", "/invites", "lead@northwind.example"},
		{"secrets", "/secrets", "api.anthropic.com"}, {"audit", "/audit", "Invite accepted"}, {"keys", "/keys", "Nightly CI"},
	} {
		visit(p[0], w+p[1], p[2])
	}
	b.follow("Create key")
	b.inspect("keys-made")
	b.press("Revoke")
	b.inspect("confirm")
	b.open(s.home + w + "/harnesses/-/new")
	b.press("Check")
	b.sees("is ready")
	b.inspect("register")
	b.press("Switch workspace")
	b.inspect("switcher")
	b.open(s.home + w + "/runs")
	b.follow("atlas 2.1.0")
	b.inspect("run")
	visit("scorecard", w+"/scorecards/"+card, "83.3%")
	b.follow("Compare with the one before")
	b.do("open a case", chromedp.Click(chromedp.CSS("summary")))
	b.sees("1 regressed", "largest city of Canada")
	b.inspect("compare")
	visit("join", "/join?token="+admin.invites(iam.Member).Token, "Join Northwind")
	same(t, "a page that is not there", b.open(s.home+"/w/elsewhere"), http.StatusNotFound)
	b.inspect("missing")

	b.open(strings.TrimSpace(s.run("", "login-link")))
	visit("explorer-empty", "/operator/explorer", "Who")
	visit("explorer", "/operator/explorer?who=milo&where=project:web-staging&what=compute:quotas:show", "Allowed", "web-team", "implies", "*:*:show")
	visit("explorer-denied", "/operator/explorer?who=milo&where=project:web-staging&what=compute:quotas:update", "Denied", "Rule 4")
	visit("nodes", "/operator/nodes", "edge-1", "Replica", "peak")
	visit("traffic", "/operator/traffic", "core", "bad_request", "% of decisions")
	b.do("a phone", chromedp.EmulateViewport(390, 780))
	b.press("Open the menu")
	b.follow("Nodes")
}
