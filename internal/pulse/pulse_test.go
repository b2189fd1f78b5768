package pulse_test

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corbel-iam/corbel/internal/pulse"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func beat(n int) time.Time { return time.Unix(0, 0).Add(time.Duration(n) * pulse.Interval) }

func core(c pulse.Counts) pulse.Pulse {
	return pulse.Pulse{Classes: map[string]pulse.Counts{"core": c}}
}

func TestSamplesHoldWhatIsNewAcrossARestart(t *testing.T) {
	var board pulse.Board
	for i, total := range []float64{100, 130, 130, 7, 9} {
		board.Add("a", core(pulse.Counts{Allowed: total, Refused: map[string]float64{"stale": 2 * total}}), beat(i))
	}
	var allowed, refused []float64
	for _, s := range board.Samples()["a"] {
		allowed, refused = append(allowed, s.Classes["core"].Allowed), append(refused, s.Classes["core"].Refusals())
	}
	if !slices.Equal(allowed, []float64{0, 30, 0, 7, 2}) || !slices.Equal(refused, []float64{0, 60, 0, 14, 4}) {
		t.Errorf("allowed %v, refused %v", allowed, refused)
	}
}

func TestAPulseThatComesTooSoonIsCountedWithTheNext(t *testing.T) {
	var board pulse.Board
	board.Add("a", core(pulse.Counts{}), beat(0))
	board.Add("a", core(pulse.Counts{Denied: 5}), beat(0).Add(time.Millisecond))
	board.Add("a", core(pulse.Counts{Denied: 8}), beat(1))
	if got := board.Samples()["a"]; len(got) != 2 || got[1].Classes["core"].Denied != 8 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheWindowIsKept(t *testing.T) {
	const inWindow = int(pulse.Window/pulse.Interval) + 1
	var board pulse.Board
	board.Add("gone", pulse.Pulse{}, beat(0))
	for i := range 2 * inWindow {
		board.Add("a", pulse.Pulse{}, beat(i))
	}
	if got := board.Samples(); len(got) != 1 || len(got["a"]) != inWindow {
		t.Errorf("got %d nodes, and %d samples", len(got), len(got["a"]))
	}
}

func TestAPulseOutOfBoundsIsDropped(t *testing.T) {
	long, classes, codes := strings.Repeat("x", 10_000), make(map[string]pulse.Counts), make(map[string]float64)
	for i := range 100 {
		classes[strconv.Itoa(i)], codes[strconv.Itoa(i)] = pulse.Counts{}, 1
	}
	for name, p := range map[string]pulse.Pulse{
		"a long release":   {Release: long},
		"a long class":     {Classes: map[string]pulse.Counts{long: {}}},
		"a long code":      core(pulse.Counts{Refused: map[string]float64{long: 1}}),
		"many classes":     {Classes: classes},
		"many codes":       core(pulse.Counts{Refused: codes}),
		"a negative count": core(pulse.Counts{Allowed: 5, Denied: -1}),
		"a huge count":     core(pulse.Counts{Allowed: 1e308}),
		"a negative lag":   {LagMS: new(-1.0)},
	} {
		var board pulse.Board
		if board.Add("a", p, beat(0)); len(board.Samples()) != 0 {
			t.Errorf("a pulse with %s was kept", name)
		}
	}
}

func TestCountersAreSummedByClass(t *testing.T) {
	decisions := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "decisions_total"}, []string{"class", "outcome"})
	refusals := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "refusals_total"}, []string{"class", "code"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(decisions, refusals)
	decisions.WithLabelValues("core", "allowed").Add(3)
	decisions.WithLabelValues("core", "denied").Add(2)
	refusals.WithLabelValues("core", "stale").Add(0)
	refusals.WithLabelValues("batch", "stale").Add(4)
	want := map[string]pulse.Counts{"core": {Allowed: 3, Denied: 2, Refused: map[string]float64{}}, "batch": {Refused: map[string]float64{"stale": 4}}}
	if got := pulse.ByClass(testkit.Must(registry.Gather())); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
