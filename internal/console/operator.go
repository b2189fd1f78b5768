package console

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/pulse"
)

// operatorPages are those that an operation on the system opens.
var operatorPages = []struct {
	name, label string
	needs       iam.Pattern
}{{"nodes", "Nodes", iam.OpClusterRead}, {"traffic", "Decisions", iam.OpClusterRead}, {"explorer", "Access explorer", iam.OpStateRead}}

func (v *visit) operates(needs iam.Pattern) bool {
	return v.session.Operator || v.Tenants.MayOnSystem(v.By, needs)
}

func (c *Console) addOperator() {
	c.operatorPage(0, loadNodes)
	c.operatorPage(1, loadTraffic)
	c.operatorPage(2, loadExplorer)
}

func (c *Console) operatorPage[Data any](index int, load func(*visit, *admin.Client) (Data, error)) {
	p := operatorPages[index]
	c.page("/operator/"+p.name, p.name, func(v *visit) (data Data, _ error) {
		if !v.operates(p.needs) {
			return data, problem.Newf(problem.NotPermitted, "this page is for operators: it needs %s on the system, or a link from corbel login-link", p.needs)
		}
		client, err := admin.Open(c.Data)
		if err != nil {
			return data, err
		}
		defer client.Close()
		return load(v, client)
	})
}

// plot is a line over the last pulse.Window, in a box of 100 by 100.
type plot struct {
	// Line has a gap wherever a value is missing.
	Line string
	Peak float64
}

type reading struct {
	at    time.Time
	value float64
}

// plotOf scales readings, which are at most step apart unless one is missing, so that floor or their peak is the top.
func plotOf(readings []reading, step time.Duration, floor float64) (p plot) {
	for _, r := range readings {
		p.Peak = max(p.Peak, r.value)
	}
	var line strings.Builder
	for i, r := range readings {
		x, y := 100*(1-float64(time.Since(r.at))/float64(pulse.Window)), 96-92*r.value/max(p.Peak, floor)
		if i == 0 || r.at.Sub(readings[i-1].at) > 5*step/2 {
			fmt.Fprintf(&line, "M%.1f %.0fh0", x, y) // so that a reading by itself is a dot
		} else {
			fmt.Fprintf(&line, "L%.1f %.0f", x, y)
		}
	}
	p.Line = line.String()
	return p
}

type node struct {
	members.Node
	// Last is nil if the node has not been heard of lately.
	Last *pulse.Sample
	Lag  plot
}

// Silent reports that the node's pulses have stopped.
func (n node) Silent() bool { return n.Last == nil || time.Since(n.Last.At) > 3*pulse.Interval }

type cluster struct {
	members.Report
	Nodes []node
}

func loadNodes(v *visit, client *admin.Client) (c cluster, err error) {
	c.Report, err = client.Get[members.Report](v.ctx, api.ClusterPath)
	samples := v.Pulses.Samples()
	for _, member := range c.Report.Nodes {
		n, lags := node{Node: member}, []reading(nil)
		for _, s := range samples[member.SpiffeID] {
			if n.Last = &s; s.LagMS != nil {
				lags = append(lags, reading{s.At, *s.LagMS})
			}
		}
		// Freshness is measured ten times a second, so less than this is noise.
		const calmMS = 250
		n.Lag = plotOf(lags, pulse.Interval, calmMS)
		c.Nodes = append(c.Nodes, n)
	}
	return c, err
}

// class is what all nodes answered for one traffic class.
type class struct {
	Name string
	pulse.Counts
	Rate plot
}

// Decisions is those allowed and those denied.
func (c class) Decisions() float64 { return c.Allowed + c.Denied }

// DeniedShare is the part of the decisions that were denials.
func (c class) DeniedShare() float64 { return c.Denied / c.Decisions() }

func loadTraffic(v *visit, _ *admin.Client) (classes []class, _ error) {
	const step = 5 * pulse.Interval
	totals, perStep := make(map[string]pulse.Counts), make(map[string]map[int64]float64)
	first, now := int64(math.MaxInt64), time.Now().UnixNano()/int64(step)
	for _, samples := range v.Pulses.Samples() {
		for _, s := range samples {
			at := s.At.UnixNano() / int64(step)
			first = min(first, at)
			for name, counts := range s.Classes {
				if totals[name] = totals[name].Plus(counts, 1); perStep[name] == nil {
					perStep[name] = make(map[int64]float64)
				}
				perStep[name][at] += counts.Allowed + counts.Denied
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		var rates []reading
		for at := first; at < now; at++ { // the step under way is not whole yet
			rates = append(rates, reading{time.Unix(0, (at+1)*int64(step)), perStep[name][at] / step.Seconds()})
		}
		classes = append(classes, class{name, totals[name], plotOf(rates, step, 1)})
	}
	return classes, nil
}
