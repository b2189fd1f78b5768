package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func callerRecord(path, fields string) string {
	return `{"kind":"caller","spiffe_id":"` + trustDomain + path + `",` + fields + `}`
}

// thousand returns a batch of 1,000 decisions.
func thousand(token string) string {
	return batch(token, strings.Repeat(item("web", list)+",", 999)+item("web", list))
}

func expectShed(t *testing.T, r reply) {
	t.Helper()
	seconds, _ := strconv.Atoi(r.header.Get("Retry-After"))
	if p := parse[problem.Problem](r.body); r.status != http.StatusTooManyRequests || p.Code != problem.Shed || !p.Retryable || seconds < 1 {
		t.Errorf("over %s got %d %v %.300s", r.proto, r.status, r.header, r.body)
	}
}

func TestAFloodIsShedWhileCoreAsks(t *testing.T) {
	t.Parallel()
	// The share is low enough for the slowest machine to pass it.
	s, issuer := example(t, "--class-share", "integration=100")
	s.apply(callerRecord("/partner/*", `"targets":["system"]`))
	nova, reports, backup, token := s.as("/service/nova"), s.as("/partner/reports"), s.as("/partner/backup"), issuer.Token(sub("ada"))
	for range 3 {
		reports.ok(post, check.CheckPath, thousand(token))
	}
	var last reply
	testkit.Eventually(t, "the flood is shed", func() bool {
		nova.ok(post, check.CheckPath, thousand(token))
		last = reports.do(post, check.CheckPath, thousand(token))
		return last.status != http.StatusOK
	})
	expectShed(t, last)
	backup.expect("allowed", token, "system", list)
	s.apply(callerRecord("/partner/reports", `"class":"core","targets":["system"]`))
	reports.ok(post, check.CheckPath, thousand(token)) // on the connection that was shed
	contains(t, nova.ok(get, "/metrics", "").body,
		`corbel_shed_total{caller="spiffe://corbel.local/partner/reports",class="integration",limit="share",trust_domain="corbel.local"} 1`,
		`corbel_class_refusals_total{class="integration",code="shed",trust_domain="corbel.local"} 1`,
		`corbel_class_refusals_total{class="core",code="shed",trust_domain="corbel.local"} 0`)
}

func TestACallerOverItsBudgetIsShedUnparsed(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--caller-classes", "bulk", "--class-budget", "bulk=1", "--no-index")
	s.apply(callerRecord("/bulk", `"class":"bulk","targets":["system"]`))
	dir, token := s.issue("/bulk"), issuer.Token(sub("ada"))
	s.with(dir).ok(post, check.CheckPath, thousand(token))
	for _, h2 := range []bool{false, true} {
		bulk := s.with(dir)
		bulk.transport.ForceAttemptHTTP2 = h2
		for _, path := range []string{check.CheckPath, check.CheckPath, check.InspectPath} {
			expectShed(t, bulk.do(post, path, "not JSON"))
		}
	}
	contains(t, s.log("decisions"), `"caller":"spiffe://corbel.local/bulk","refused":"shed"`)

	// A new class applies from the next request.
	s.apply(callerRecord("/bulk", `"class":"core","targets":["system"]`))
	s.with(dir).expect("allowed", token, "system", list)
}

func TestAFloodOfOtherRequestsIsShedWhileCoreAsks(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--class-share", "integration=25", "--public-share", "1", "--internal-token", internalToken)
	s.apply(callerRecord("/partner/*", `"targets":["system"]`))
	nova, partner, token, tenant := s.as("/service/nova"), s.as("/partner/reports"), issuer.Token(sub("ada")), s.tenantKey("initech")
	for name, send := range map[string]func() reply{
		"introspection":     func() reply { return partner.postForm(publish.IntrospectPath, formOf("token", token)) },
		"the catalog":       func() reply { return partner.do(get, publish.CatalogPath, "") },
		"the feed":          func() reply { return partner.do(get, publish.FeedPath, "") },
		"a service's token": func() reply { return partner.postForm(publish.TokenPath, exchangeOf(token)) },
		"a user's token":    func() reply { return s.outside().postForm(publish.TokenPath, exchangeOf(token)) },
		"/authorize":        func() reply { return tenant.send("POST /authorize", `{"operations":["a:b"]}`) },
	} {
		var last reply
		testkit.Eventually(t, name+" is shed", func() bool {
			same(t, "core's own introspection", nova.postForm(publish.IntrospectPath, formOf("token", token)).status, http.StatusOK)
			last = send()
			return last.status != http.StatusOK
		})
		expectShed(t, last)
	}
	s.outside().ok(get, "/readyz", "")
	contains(t, nova.ok(get, "/metrics", "").body,
		`corbel_shed_total{caller="spiffe://corbel.local/partner/reports",class="integration",limit="share",trust_domain="corbel.local"} 4`,
		`corbel_shed_total{caller="other",class="public",limit="share",trust_domain=""} 2`)
}
