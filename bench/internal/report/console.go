package report

import (
	"fmt"
	"math"
)

// Console is the server whose pages are timed. Each page is a scenario.
const Console System = "Corbel, the console"

func (r *Results) consoleGoals() []goal {
	g := goal{name: "The console's slowest page, p50", value: math.NaN(), limit: atMost(20, " ms")}
	for _, s := range r.Series {
		if took := s.p50() / 1000; s.System == Console && (math.IsNaN(g.value) || took > g.value) {
			g.value, g.measured = took, fmt.Sprintf("%s: p99 %s ms, server CPU %s ms", s.Scenario, figure(s.p99()/1000), figure(s.cpu()/1000))
		}
	}
	return []goal{g}
}
