package report

import (
	"testing"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/load"
)

func rounds(rates ...int) []load.Result {
	results := make([]load.Result, len(rates))
	for i, rate := range rates {
		results[i] = load.Result{Requests: rate, Elapsed: time.Second, P50: time.Millisecond, P99: time.Millisecond}
	}
	return results
}

func TestFailoverIsJudgedByItsWorstKillAndByRefusals(t *testing.T) {
	for _, c := range []struct {
		failover Failover
		want     string
	}{
		{Failover{}, "not measured"},
		{Failover{Resumed: []time.Duration{time.Second, 2 * time.Second}, Answered: 9}, "met"},
		{Failover{Resumed: []time.Duration{time.Second, 3 * time.Second, time.Second}, Answered: 9}, "**missed**"},
		{Failover{Resumed: []time.Duration{time.Second}, Answered: 9, Refused: 1}, "**missed**"},
	} {
		if got := c.failover.goal().verdict(); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.failover, got, c.want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	results := Results{Series: []*Series{
		{System: Corbel, Scenario: Single, Rounds: rounds(80, 1, 90)},
		{System: Bare, Scenario: Single, Rounds: rounds(100, 100, 900)},
		{System: OpenFGACached, Scenario: Single, Rounds: rounds(10)},
		{System: SpiceDBCached, Scenario: Single, Rounds: rounds(50)},
		{System: Corbel, Scenario: Latency, Rounds: rounds(10)},
		{System: Corbel, Scenario: LatencyWriting, Rounds: rounds(10), Beside: rounds(500)},
		{System: Corbel, Scenario: SingleWriting, Rounds: rounds(80), Beside: rounds(300)},
		{System: BareVerifying, Scenario: Single, Rounds: rounds(10)},
		{System: Voter, Scenario: Single, Rounds: rounds(100)},
		{System: Replica, Scenario: Single, Rounds: rounds(94)},
		{System: Corbel, Scenario: Exchange, Rounds: rounds(9000)},
		{System: Corbel, Scenario: ExchangeNew, Rounds: rounds(4999)},
		{System: GoClient, Scenario: Latency, Rounds: []load.Result{{P50: 1016 * time.Microsecond}}},
		{System: Corbel, Scenario: LatencyFlooded, Rounds: rounds(10), Beside: rounds(20)},
		{System: Corbel, Scenario: Paced, Rounds: rounds(10)},
		{System: Corbel, Scenario: PacedFlooded, Rounds: append(rounds(10, 10), load.Result{Requests: 10, Shed: 1}), Beside: rounds(20)},
		{System: FewWorkspaces, Scenario: MeByKey, Rounds: rounds(20_000)},
		{System: ManyWorkspaces, Scenario: MeByKey, Rounds: rounds(19_000)},
		{System: ManyMembers, Scenario: MeByKey, Rounds: rounds(17_000)},
		{System: ThreeVoters, Scenario: GrantWrites, Rounds: rounds(5000)},
	}}
	verdicts := map[string]string{}
	for _, g := range results.goals() {
		verdicts[g.name] = g.verdict()
	}
	for name, want := range map[string]string{
		"Single checks, against the bare server":                       "met",
		"Single checks, against the best cached peer":                  "**missed**",
		"p99 with writes against quiet, one connection":                "met",
		"p99 with writes against quiet, saturated":                     "**missed**",
		"Batches of 1,000, server CPU a decision":                      "not measured",
		"For context, one verification inside the bare server":         "",
		"Single checks, a replica against a voter":                     "**missed**",
		"Token exchanges, of tokens seen before":                       "met",
		"Token exchanges, every token new":                             "**missed**",
		"What the Go client adds to a check, p50":                      "**missed**",
		"A core caller's p99 in a flood against quiet, one connection": "met",
		"A core caller's p99 in a flood against quiet, paced":          "**missed**",
		"GET /me by API key":                                           "met",
		"GET /me by API key, with 100,000 workspaces":                  "met",
		"GET /me by API key, with 50,000 members in one":               "**missed**",
		"GET /me by OIDC token":                                        "not measured",
		"Durable single-grant writes":                                  "met",
		"Large cloud, a new replica ready in":                          "not measured",
		"Large cloud, resident then":                                   "not measured",
	} {
		if verdicts[name] != want {
			t.Errorf("%s: got %q, want %q", name, verdicts[name], want)
		}
	}
}
