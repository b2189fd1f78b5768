package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const monitoring = "../../deploy/monitoring/"

func readText(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, out)
	}
}

func TestTheAlertsAndTheDashboardPassPromtool(t *testing.T) {
	t.Parallel()
	need(t, "promtool")
	promtool(t, "test", "rules", monitoring+"alerts_test.yaml")
	promtool(t, "check", "config", "--syntax-only", monitoring+"prometheus.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readText(monitoring+"alerts.yaml"), -1) {
		contains(t, readText(monitoring+"alerts_test.yaml"), "alertname: "+alert[1]+"\n")
		contains(t, readText("../../docs/monitoring.md"), "`"+alert[1]+"`")
	}

	// Written as rules, the dashboard's queries can be parsed too.
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for _, panel := range parse[struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}](readText(monitoring + "dashboard.json")).Panels {
		for _, target := range panel.Targets {
			rules = fmt.Appendf(rules, "  - {record: r%d, expr: %q}\n", len(rules), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	contains(t, string(rules), "corbel_lag_seconds")
	path := filepath.Join(t.TempDir(), "rules.yaml")
	testkit.OK(t, os.WriteFile(path, rules, 0o600))
	promtool(t, "check", "rules", path)
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--class-budget", "integration=1")
	s.addReplica("r1")
	noKeys := httptest.NewServer(http.NotFoundHandler())
	defer noKeys.Close()
	s.apply(callerRecord("/walker", `"targets":["system"],"may_inspect":true`),
		`{"kind":"issuer","iss":"https://gone.example","audience":"a","speaks_for":["system"],"jwks_uri":"`+noKeys.URL+`"}`)
	nova, walker := s.as("/service/nova"), s.as("/walker")
	for range 2 {
		nova.expect("allowed", issuer.Token(sub("ada")), "system", list)
	}
	walker.ok(post, check.CheckPath, thousand(issuer.Token(sub("nova"))))
	expectShed(t, walker.do(post, check.CheckPath, "{}"))
	s.as("/stranger").do(post, check.CheckPath, question("", "system"))
	var served string
	testkit.Eventually(t, "the issuer's keys have failed to come", func() bool {
		served = nova.ok(get, "/metrics", "").body
		return strings.Contains(served, "corbel_jwks_fetch_failures_total{")
	})
	contains(t, served,
		`corbel_class_decisions_total{class="core",outcome="allowed",trust_domain="corbel.local"} 2`,
		`corbel_caller_decisions_total{caller="spiffe://corbel.local/walker",class="integration",outcome="denied",trust_domain="corbel.local"} 1000`,
		`corbel_class_refusals_total{class="unknown",code="caller_unknown",trust_domain="corbel.local"} 1`,
		`corbel_check_duration_seconds_count{class="core",trust_domain="corbel.local"} 2`,
		`corbel_class_distinct_subjects{class="core",trust_domain="corbel.local"} `)

	selector, label := regexp.MustCompile(`\b((?:corbel|process)_\w+)(\{[^}]*\})?`), regexp.MustCompile(`[{,](\w+)`)
	for _, file := range []string{monitoring + "alerts.yaml", monitoring + "dashboard.json", "../../docs/monitoring.md"} {
		for _, named := range selector.FindAllStringSubmatch(readText(file), -1) {
			series := regexp.MustCompile(`(?m)^` + named[1] + `(_bucket)?[{ ].*`).FindString(served)
			for _, l := range label.FindAllStringSubmatch(named[2], -1) {
				if l[1] != "job" && l[1] != "instance" && !strings.Contains(series, l[1]+`="`) {
					series = ""
				}
			}
			if series == "" {
				t.Errorf("%s names %s, which is not served", file, named[0])
			}
		}
	}
}
