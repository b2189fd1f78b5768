package report

import (
	"testing"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/load"
)

func TestTheConsoleIsJudgedByItsSlowestPage(t *testing.T) {
	var results Results
	for _, step := range []struct {
		system System
		millis int
		want   string
	}{{Corbel, 99, "not measured"}, {Console, 19, "met"}, {Console, 21, "**missed**"}, {Console, 1, "**missed**"}} {
		results.Series = append(results.Series, &Series{System: step.system, Rounds: []load.Result{{P50: time.Duration(step.millis) * time.Millisecond}}})
		if got := results.consoleGoals()[0].verdict(); got != step.want {
			t.Errorf("after %+v: got %q", step, got)
		}
	}
}
