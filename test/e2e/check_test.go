package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	list   = "compute:servers:list"
	remove = "compute:servers:delete"
	post   = http.MethodPost
)

type batchAnswer struct {
	Checks []admin.Answer `json:"checks"`
}

func batch(token string, checks ...string) string {
	return fmt.Sprintf(`{"subject":{"credential":%q},"checks":[%s]}`, token, strings.Join(checks, ","))
}

func item(project string, operations ...string) string {
	return fmt.Sprintf(`{"target":{"project_id":%q},"operations":%s}`, project, testkit.JSON(operations))
}

func TestRepliesAndTheirLog(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	version := s.apply(`{"kind":"grant","actor":"user:milo","permission":"compute:quotas:update","target":"project:lab"}`)
	token := issuer.Token(`{"sub":"milo","act":{"sub":"heat","act":{"sub":"mistral"}}}`)
	tail := regexp.QuoteMeta(`,"version":`+version) + `,"lag_ms":\d+}\n$`

	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		nova := s.as("/service/nova")
		nova.transport.ForceAttemptHTTP2 = protocol == "HTTP/2.0"
		for request, want := range map[string]string{
			plus(question(token, "project:web-staging", "os_compute_api:servers:delete", `no "such"`, `no "such"`), "min_version", version): `{"results":{` +
				`"os_compute_api:servers:delete":{"allowed":true,"via":["role:member@project:web"]},` +
				`"no \"such\"":{"allowed":false,"reason":"unknown_operation"}},"roles":["member","reader"]`,
			batch(token, item("lab", "compute:quotas:update", list), item("web"), item("nowhere", list)): `{"checks":[{"results":{` +
				`"compute:quotas:update":{"allowed":true,"via":["permission:compute:quotas:update@project:lab"]},` +
				`"compute:servers:list":{"allowed":false,"reason":"no_grant"}},"roles":[]},` +
				`{"results":{},"roles":["member","reader"]},` +
				`{"results":{"compute:servers:list":{"allowed":false,"reason":"no_grant"}},"roles":[]}]`,
			batch(token): `{"checks":[]`,
		} {
			got := nova.ok(post, check.CheckPath, request)
			if got.proto != protocol || !regexp.MustCompile("^"+regexp.QuoteMeta(want)+tail).MatchString(got.body) {
				t.Errorf("over %s got\n%s\nwant\n%s", got.proto, got.body, want)
			}
		}
	}

	log := s.log("decisions")
	contains(t, log, `"caller":"spiffe://corbel.local/service/nova","subject":"milo","act":{"sub":"heat","act":{"sub":"mistral"}},"version":`+version+
		`,"decisions":[{"operation":"compute:quotas:update","outcome":"allowed","targets":["project:lab"]},`+
		`{"operation":"compute:servers:list","outcome":"denied","reason":"no_grant","targets":["project:lab","project:nowhere"]},`+
		`{"outcome":"roles","targets":["project:web"]}]}`)
	for text := range strings.Lines(log) {
		if parse[struct {
			Time time.Time `json:"time"`
		}](text).Time.IsZero() {
			t.Errorf("no time in %s", text)
		}
	}
	if signature := token[strings.LastIndex(token, "."):]; strings.Contains(log+s.log("audit")+s.output.String(), signature) {
		t.Error("a log holds the credential")
	}
	contains(t, s.as("/prometheus").ok(http.MethodGet, "/metrics", "").body,
		`corbel_decisions_total{outcome="allowed"} 4`, `corbel_decisions_total{outcome="denied"} 6`, "corbel_lag_seconds ")
}

func TestAPageUnderOneGrantIsDecidedItemByItem(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(`{"kind":"project","id":"frozen","domain_id":"acme","enabled":false}`, `{"kind":"project","id":"under","domain_id":"acme","parent_id":"frozen"}`,
		`{"kind":"grant","actor":"user:mara","role_id":"admin","target":"project:billing"}`)
	var items, got []string
	for _, project := range []string{"web", "lab", "web-staging", "under", "billing", "gone", "web"} {
		items = append(items, item(project, remove))
	}
	for _, answer := range parse[batchAnswer](s.as("/service/nova").ok(post, check.CheckPath, batch(issuer.Token(sub("mara")), items...)).body).Checks {
		got = append(got, fmt.Sprint(answer.Results[remove].Via, len(answer.Roles)))
	}
	const covered = "[role:manager@domain:acme] "
	if want := fmt.Sprint([]string{covered + "3", "[] 0", covered + "3", "[] 0", covered + "4", "[] 0", covered + "3"}); fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// One write moves a grant between two projects, so any one version allows exactly one.
func TestABatchReadsOneVersion(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--no-index"}} {
		s, issuer := example(t, flags...)
		nova, operator := s.as("/service/nova"), s.as("/corbel/operator/ops")
		grant := func(project string, remove bool) string {
			return fmt.Sprintf(`{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:%s","delete":%v}`, project, remove)
		}
		request := batch(issuer.Token(sub("rhea")), item("web", list), strings.Repeat(item("billing", list)+",", 200)+item("lab", list))
		var writer sync.WaitGroup
		done := make(chan struct{})
		writer.Go(func() {
			defer close(done)
			for i := range 60 {
				if r, err := operator.try(post, api.ApplyPath, grant("web", i%2 == 0)+grant("lab", i%2 == 1)); err != nil || r.status != http.StatusOK {
					t.Errorf("write: %v %s", err, r.body)
				}
			}
		})
		for writing := true; writing; {
			select {
			case <-done:
				writing = false
			default:
			}
			if allowed := strings.Count(nova.ok(post, check.CheckPath, request).body, `"allowed":true`); allowed != 1 {
				t.Errorf("%d of the two are allowed", allowed)
			}
		}
		writer.Wait()
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--min-version-wait", "20ms")
	version := s.apply(
		`{"kind":"caller","spiffe_id":"spiffe://corbel.local/service/partners/*","targets":["project:web","domain:globex"]}`,
		`{"kind":"caller","spiffe_id":"spiffe://corbel.local/service/partners/fired","targets":["system"],"enabled":false}`)
	nova, partner, stranger := s.as("/service/nova"), s.as("/service/partners/eu/backup"), s.as("/services")
	token := issuer.Token(sub("ada"))
	good := question(token, "project:web", list)
	at := func(position string) string { return plus(good, "min_version", `{"identity":"`+position+`"}`) }
	history := parse[iam.Version](version).Identity[0].History

	for _, body := range []string{
		``, `null`, `{`, `[]`, good + `x`, `{"target":{"system":"all"}}`, plus(good, "target", `{"system":"all"}`), plus(good, "checks", `[]`), plus(good, "extra", `1`),
		`{"subject":{"credential":"x"},"target":{"project_id":"web","domain_id":"acme"}}`,
		`{"subject":{"credential":"x","act":` + strings.Repeat("[", 100_000) + `},"target":{"system":"all"}}`,
		at("raft:x@" + history), at("41"), at("pg:junk@x"), plus(good, "min_version", `{}`), plus(good, "min_version", `"raft:1@`+history+`"`),
	} {
		nova.refused(post, check.CheckPath, body, 400, problem.BadRequest)
	}
	nova.ok(post, check.CheckPath, batch(token, strings.Repeat(item("web", list)+",", check.MaxDecisions-1)+item("web")))
	nova.refused(post, check.CheckPath, batch(token, strings.Repeat(item("web", list)+",", check.MaxDecisions)+item("web")), 413, problem.TooLarge)
	nova.refused(post, check.CheckPath, question(strings.Repeat("x", 40_000), "system"), 413, problem.TooLarge)
	nova.refused(http.MethodGet, check.CheckPath, "", 405, problem.MethodNotAllowed)

	stranger.refused(post, check.CheckPath, good, 403, problem.CallerUnknown)
	s.as("/service/partners/fired").refused(post, check.CheckPath, good, 403, problem.CallerUnknown)
	nova.refused(post, check.CheckPath, `{"subject":{"sub":"ada"},"target":{"system":"all"}}`, 403, problem.NotPermitted)
	nova.refused(post, check.InspectPath, good, 403, problem.NotPermitted)

	partner.expect("allowed", token, "project:web-staging", list)
	partner.expect("allowed", token, "project:lab", list)
	exists := partner.refused(post, check.CheckPath, question(token, "project:billing", list), 403, problem.OutOfRange)
	for _, body := range []string{
		question(token, "project:no-such", list), question(token, "domain:acme"), question(token, "system"),
		question("garbage", "project:billing", list), batch(token, item("web", list), item("billing", list)),
	} {
		if p := partner.refused(post, check.CheckPath, body, 403, problem.OutOfRange); p != exists {
			t.Errorf("the refusals differ: %+v and %+v", p, exists)
		}
	}

	// Freshness comes first: a caller that is unknown here may be known at its min_version.
	for _, c := range []*client{nova, stranger} {
		c.refused(post, check.CheckPath, at("raft:1@elsewhere"), 409, problem.ForeignVersion)
		c.refused(post, check.CheckPath, at("raft:1@"+history+",pg:0/16B3748@"+history), 409, problem.ForeignVersion)
		c.refused(post, check.CheckPath, at("raft:99999@"+history), 503, problem.Behind)
	}
	contains(t, s.log("decisions"), `"caller":"spiffe://corbel.local/services","refused":"caller_unknown"`)
	contains(t, nova.ok(http.MethodGet, "/metrics", "").body, `corbel_refusals_total{code="out_of_range"} 6`)
}

func TestMinVersionWaitsForTheWrite(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--min-version-wait", "10s")
	nova, operator := s.as("/service/nova"), s.as("/corbel/operator/ops")
	now := parse[iam.Version](s.apply()).Assignment[0]
	index, _ := now.RaftIndex()
	request := plus(question(issuer.Token(sub("rhea")), "project:lab", list), "min_version", string(testkit.JSON(iam.VersionAt(iam.RaftPosition(index+1, now.History)))))
	answered := make(chan reply)
	go func() { answered <- testkit.Must(nova.try(post, check.CheckPath, request)) }()
	operator.ok(http.MethodPut, "/v4/grants", `{"actor":"user:rhea","role_id":"reader","target":"project:lab"}`)
	contains(t, (<-answered).body, `"allowed":true`)
}

func TestChainsWithoutACredential(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(`{"kind":"caller","spiffe_id":"spiffe://corbel.local/legacy","targets":["system"],"asserts_chain":true}`,
		`{"kind":"caller","spiffe_id":"spiffe://corbel.local/helpdesk","targets":["domain:acme"],"may_inspect":true}`)
	legacy, helpdesk := s.as("/legacy"), s.as("/helpdesk")
	ask := func(subject, project string) string { return plus(item(project, remove), "subject", subject) }
	const narrow = `"delegation_context":{"project_id":"web","role_ids":["reader"]}`

	for subject, want := range map[string]string{
		`{"sub":"milo"}`:                           `"allowed":true`,
		`{"sub":"milo",` + narrow + `}`:            `"outside_delegation"`,
		`{"sub":"milo","restrictions":{"new":[]}}`: `"credential_invalid"`,
		// A credential wins, even a bad one, and even from a caller that may assert.
		`{"sub":"milo","credential":""}`: `"credential_invalid"`,
		fmt.Sprintf(`{"sub":"ada","delegation_context":null,"credential":%q}`, issuer.Token(`{"sub":"milo",`+narrow+`}`)): `"outside_delegation"`,
		fmt.Sprintf(`{"sub":"ada","act":null,%s,"credential":%q}`, narrow, issuer.Token(`{"sub":"ada",`+narrow+`}`)):      `"outside_delegation"`,
	} {
		contains(t, legacy.ok(post, check.CheckPath, ask(subject, "web")).body, want)
	}
	legacy.refused(post, check.CheckPath, ask(`{}`, "web"), 400, problem.BadRequest)
	legacy.refused(post, check.InspectPath, ask(sub("milo"), "web"), 403, problem.NotPermitted)
	helpdesk.refused(post, check.CheckPath, ask(sub("milo"), "web"), 403, problem.NotPermitted)
	helpdesk.refused(post, check.InspectPath, ask(sub("milo"), "lab"), 403, problem.OutOfRange)
	contains(t, helpdesk.ok(post, check.InspectPath, ask(sub("milo"), "web")).body, `"allowed":true`)

	audit := s.log("audit")
	contains(t, audit, `"event":"chain.disagreement","caller":"spiffe://corbel.local/legacy","subject":"milo","members":["sub","delegation_context"]`,
		`"event":"inspect","caller":"spiffe://corbel.local/helpdesk","subject":"milo","targets":["project:web"]`)
	if n := strings.Count(audit, "chain.disagreement"); n != 1 {
		t.Errorf("%d disagreements were audited", n)
	}
}

func TestATokenSeenBeforeIsJudgedAfresh(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	nova := s.as("/service/nova")
	token := issuer.Token(`{"sub":"rhea","jti":"child","derived_from":["parent"]}`)
	after := func(want string, records ...string) {
		t.Helper()
		s.apply(records...)
		nova.expect(want, token, "project:web", list)
	}
	after("allowed")
	after("credential_invalid", line(testkit.NewIssuer(issuer.Iss).Record()))
	after("credential_invalid", line(issuer.Record(iam.Target{Kind: iam.DomainTarget, ID: "globex"})))
	after("allowed", line(issuer.Record()))
	after("no_grant", `{"kind":"domain","id":"acme","enabled":false}`)
	after("allowed", `{"kind":"domain","id":"acme"}`)
	after("credential_invalid", `{"kind":"revocation","jti":"parent","expires_at":"2099-01-01T00:00:00Z"}`)

	// A deleted user's grants and tokens stay gone when the id is used again.
	token = issuer.Token(sub("rhea"))
	after("allowed")
	after("no_grant", `{"kind":"user","id":"rhea","delete":true}`)
	after("credential_invalid", `{"kind":"user","id":"rhea","domain_id":"acme"}`)
	token = issuer.Token(fmt.Sprintf(`{"sub":"rhea","iat":%d}`, time.Now().Unix()+2))
	after("no_grant")

	nova.expect("credential_invalid", issuer.Token(sub(iam.Operator)), "system", "corbel:state:write")
	nova.expect("no_grant", issuer.Token(sub("ada")), "system", "corbel:state:write")
}

func TestNoAnswerWithoutTheDecisionLog(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("there is no /dev/full to stand for a full disk")
	}
	s, issuer := example(t)
	nova, token, path := s.as("/service/nova"), issuer.Token(sub("ada")), filepath.Join(s.dir, "logs", "decisions.jsonl")
	s.stop()
	testkit.OK(t, os.Remove(path))
	testkit.OK(t, os.Symlink("/dev/full", path))
	s.start()
	s.awaitReady()
	nova.refused(post, check.CheckPath, question(token, "system", list), 503, problem.Unavailable)
	s.outside().refused(http.MethodGet, "/readyz", "", 503, problem.Unavailable)

	testkit.OK(t, os.Remove(path))
	testkit.Eventually(t, "the node is ready again", func() bool { return s.outside().do(http.MethodGet, "/readyz", "").status == http.StatusOK })
	nova.expect("allowed", token, "system", list)
}
