package check

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/testkit"
)

type stateless struct{ source.Source }

func (stateless) CheckClock(time.Time) error          { return nil }
func (stateless) Lag(time.Time) (time.Duration, bool) { return 0, false }

func TestAccountsAreBoundedAndClosedWhenIdle(t *testing.T) {
	registry, now := prometheus.NewPedanticRegistry(), time.Now()
	as := newAccounts(registry, admission.New(admission.Options{}, 2), newMetrics(registry, stateless{}))
	ask := func(n int, at time.Time) *account {
		return as.of(spiffeid.RequireFromString(fmt.Sprint("spiffe://td/pod/", n)), iam.ClassCore, at)
	}
	expect := func(callers, decisions int) {
		t.Helper()
		series, total := make(map[string]int), make(map[string]float64)
		for _, family := range testkit.Must(registry.Gather()) {
			for _, m := range family.GetMetric() {
				series[family.GetName()]++
				total[family.GetName()] += m.GetCounter().GetValue()
			}
		}
		if series["corbel_caller_decisions_total"] != 2*callers || series["corbel_caller_distinct_subjects"] != callers ||
			total["corbel_class_decisions_total"] != float64(decisions) {
			t.Errorf("want %d callers and %d decisions; the series are %v, and their totals %v", callers, decisions, series, total)
		}
	}
	for n := range maxAccounts + 50 {
		ask(n, now).answered(1, 0, 0)
	}
	expect(maxAccounts+1, maxAccounts+50)
	if n := testing.AllocsPerRun(10, func() {
		a := as.of(spiffeid.ID{}, iam.ClassCore, now)
		a.subjects.add("ada", now)
		a.answered(0, 0, 0)
	}); n != 0 {
		t.Errorf("a known caller's request makes %v allocations", n)
	}
	kept := ask(0, now.Add(5*time.Minute))
	if late := now.Add((idleMinutes + 2) * time.Minute); ask(maxAccounts, late).caller == otherCallers || ask(0, late) != kept {
		t.Error("the idle accounts made no room, or one in use was closed")
	}
	expect(2, maxAccounts+50)
}

func TestDistinctSubjectsAreThoseOfTheLastMinute(t *testing.T) {
	var s subjects
	now := time.Now()
	for i := range 100_000 {
		s.add(fmt.Sprint(i%20_000), now.Add(time.Duration(i%3)*10*time.Second))
	}
	s.add("", now.Add(time.Minute))
	s.add("ada", now.Add(time.Minute))
	// The sketch's seed is random: the bounds are six standard errors wide.
	if n := s.recent(now.Add(20 * time.Second)).Estimate(); n < 16_000 || n > 24_000 {
		t.Errorf("20,000 users were counted as %d", n)
	}
	if n := s.recent(now.Add(90 * time.Second)).Estimate(); n != 1 {
		t.Errorf("one user was counted as %d", n)
	}
}
