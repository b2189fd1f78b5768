package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/adapter/authzen"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAuthZEN(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--min-version-wait", "0s")
	version := s.apply(callerRecord("/helpdesk", `"targets":["domain:acme"],"may_inspect":true`))
	nova, helpdesk := s.as("/service/nova"), s.as("/helpdesk")
	holding := func(id, user string) string {
		return fmt.Sprintf(`"subject":{"type":"user","id":%q,"properties":{"credential":%q,"department":"sales"}}`, id, issuer.Token(sub(user)))
	}
	named := func(id string) string { return `"subject":{"type":"user","id":"` + id + `"}` }
	on := func(project string) string { return `"resource":{"type":"project","id":"` + project + `"}` }
	object := func(members ...string) string { return "{" + strings.Join(members, ",") + "}" }
	milo, action := holding("milo", "milo"), `"action":{"name":"`+remove+`"}`
	good := object(milo, action, on("web"))

	for _, path := range []string{authzen.EvaluationPath, authzen.EvaluationsPath} {
		for body, want := range map[string]string{
			plus(good, "context", `{"time":"now","min_version":`+version+`}`):                                   `{"decision":true,"context":{"via":["role:member@project:web"],"version":` + version,
			object(milo, action, on("lab"), `"evaluations":[]`):                                                 `{"decision":false,"context":{"reason":"no_grant","version":` + version,
			object(milo, action, `"resource":{"type":"server","id":"7","properties":{"project_id":"web"}}`):     `{"decision":true`,
			object(holding("ada", "ada"), action, `"resource":{"type":"system","id":"all"}`, `"from_1_1":true`): `{"decision":true`,
			object(holding("ada", "rhea"), action, on("web")):                                                   `{"decision":false`,
		} {
			contains(t, nova.ok(post, path, body).body, want)
		}
		for _, body := range []string{
			``, `null`, `[]`, object(action, on("web")), object(milo, on("web")), object(milo, action), object(milo, milo, action, on("web")),
			object(`"subject":{"type":"group","id":"web-team"}`, action, on("web")), object(`"subject":"milo"`, action, on("web")),
			object(milo, action, `"resource":{"type":"server","id":"7"}`), plus(good, "context", `{"min_version":{}}`),
		} {
			nova.refused(post, path, body, 400, problem.BadRequest)
		}
		nova.refused(post, path, object(named("milo"), action, on("web")), 403, problem.NotPermitted)
		nova.refused(post, path, plus(good, "context", `{"min_version":{"identity":"raft:1@elsewhere"}}`), 409, problem.ForeignVersion)
		helpdesk.refused(post, path, object(named("milo"), action, on("lab")), 403, problem.OutOfRange)
		s.as("/stranger").refused(post, path, good, 403, problem.CallerUnknown)
	}

	many := object(named("milo"), action, on("web"), `"evaluations":[{},`+object(on("billing"))+`,`+object(named("mara"), on("billing"))+`,`+object(named("rhea"))+`]`)
	for semantic, want := range map[string]string{
		"execute_all": "[{true} {false} {true} {false}]", "deny_on_first_deny": "[{true} {false}]", "permit_on_first_permit": "[{true}]",
	} {
		got := parse[struct {
			Evaluations []struct {
				Decision bool `json:"decision"`
			} `json:"evaluations"`
		}](helpdesk.ok(post, authzen.EvaluationsPath, plus(many, "options", `{"evaluations_semantic":"`+semantic+`"}`)).body)
		if fmt.Sprint(got.Evaluations) != want {
			t.Errorf("%s: got %v, want %s", semantic, got.Evaluations, want)
		}
	}
	helpdesk.refused(post, authzen.EvaluationsPath, plus(many, "options", `{"evaluations_semantic":"any"}`), 400, problem.BadRequest)
	nova.ok(post, authzen.EvaluationsPath, plus(good, "evaluations", "[{}"+strings.Repeat(",{}", check.MaxDecisions-1)+"]"))
	nova.refused(post, authzen.EvaluationsPath, plus(good, "evaluations", "[{}"+strings.Repeat(",{}", check.MaxDecisions)+"]"), 413, problem.TooLarge)
	// One evaluation that is refused refuses them all, and none of them is logged as an answer.
	nova.refused(post, authzen.EvaluationsPath, plus(good, "evaluations", "["+object(on("unlogged"))+","+object(named("ada"))+"]"), 403, problem.NotPermitted)

	decisions := s.log("decisions")
	contains(t, decisions, `"caller":"spiffe://corbel.local/helpdesk","subject":"mara","basis":"inspected"`)
	if strings.Contains(decisions, "unlogged") {
		t.Error("a refused request's decisions were logged")
	}
	contains(t, s.log("audit"), `"event":"inspect","caller":"spiffe://corbel.local/helpdesk","subject":"mara"`, `"event":"chain.disagreement","caller":"spiffe://corbel.local/service/nova","subject":"rhea"`)

	contains(t, nova.ok(get, authzen.MetadataPath, "").body, `"policy_decision_point":"`+nova.base+`"`, `"access_evaluations_endpoint":"`+nova.base+authzen.EvaluationsPath+`"`)
	s.outside().refused(post, authzen.EvaluationPath, good, 404, problem.NotFound)
	contains(t, nova.withHeaders(post, authzen.EvaluationPath, "X-Request-ID: r-17").header.Get("X-Request-ID"), "r-17")
}

func TestOtherFormsOfRequestAreForwardedToo(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	voter := n.voters[0]
	voter.apply(string(examples.Cloud))
	token := voter.trust().Token(sub("rhea"))
	cut := n.newReplica("cut", "--join", n.addReplica("peer").internal, "--min-version-wait", "10ms", "--max-staleness", "5m")
	cut.start()
	cut.awaitReady()
	nova := cut.with(voter.issue("/service/nova"))
	n.partition(cut)
	version := voter.apply(`{"kind":"grant","actor":"user:rhea","role_id":"member","target":"project:lab"}`)
	for path, c := range map[string][2]string{
		check.WherePath: {fmt.Sprintf(`{"subject":{"credential":%q},"operation":%q,"min_version":%s}`, token, remove, version), `"target":"project:lab"`},
		authzen.EvaluationPath: {fmt.Sprintf(`{"subject":{"type":"user","id":"rhea","properties":{"credential":%q}},"action":{"name":%q},`+
			`"resource":{"type":"project","id":"lab"},"context":{"min_version":%s}}`, token, remove, version), `"decision":true`},
	} {
		var answer reply
		testkit.Eventually(t, "the request is forwarded", func() bool {
			answer = nova.do(post, path, c[0])
			return answer.status != http.StatusServiceUnavailable
		})
		contains(t, answer.body, c[1], version)
	}
}
