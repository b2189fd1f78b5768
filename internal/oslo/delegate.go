package oslo

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
)

// The names that the Python package knows.
const (
	checkKind      = "corbel"
	shadowKind     = "corbel_shadow"
	proposedPrefix = "corbel_proposed/"
	currentPrefix  = "corbel_current/"
)

// WriteEnforcing writes the policy file under which Corbel decides.
func (p *Policy) WriteEnforcing(out io.Writer) error {
	return p.write(out, "Corbel decides these rules.", func(rule *Rule, put func(name, check string)) {
		put(rule.name, rule.delegated())
	})
}

// WriteShadow writes the policy file under which each rule decides as before,
// and what Corbel would have decided is logged. A default is left to the
// service, which alone knows whether its deprecated form still counts.
func (p *Policy) WriteShadow(out io.Writer) error {
	return p.write(out, "These rules decide as before. Corbel's answers are only logged.", func(rule *Rule, put func(name, check string)) {
		put(rule.name, shadowKind+":"+rule.name)
		put(proposedPrefix+rule.name, rule.delegated())
		if rule.inForce {
			put(currentPrefix+rule.name, rule.check)
		}
	})
}

func (p *Policy) write(out io.Writer, heading string, each func(*Rule, func(name, check string))) error {
	for _, rule := range p.Rules {
		if rule.Fault != nil {
			return fmt.Errorf("cannot write a policy file, because of %w", rule.Fault)
		}
	}
	text := bufio.NewWriter(out)
	put := func(name, check string) { fmt.Fprintf(text, "%+q: %+q\n", name, check) }
	fmt.Fprintf(text, "# Written by corbel operations import. %s\n", heading)
	for _, base := range p.bases {
		if base.inForce {
			put(base.name, base.check)
		}
	}
	for _, rule := range p.Rules {
		each(rule, put)
	}
	return text.Flush()
}

// delegated returns the rule with its roles and scopes left to the operation.
// What no grant can say, such as "the user's own" or "public", stays as it is.
func (r *Rule) delegated() string {
	var ways []way
	for _, d := range r.demands {
		if r.covers(d) || len(d.others) == 0 {
			ways = or(ways, r.ask(d))
		}
	}
	for _, d := range r.demands {
		if !r.covers(d) {
			ways = or(ways, guarded(d.way))
		}
	}
	if len(ways) == 0 {
		return "!"
	}
	alternatives := make([]string, len(ways))
	for i, w := range ways {
		checks := make([]string, len(w))
		for j, c := range w {
			checks[j] = c.String()
		}
		if alternatives[i] = strings.Join(checks, " and "); len(w) > 1 && len(ways) > 1 {
			alternatives[i] = "(" + alternatives[i] + ")"
		}
	}
	return strings.Join(alternatives, " or ")
}

// covers reports whether those who meet d can be expected to hold the operation.
func (r *Rule) covers(d demand) bool {
	return max(d.rank, reader) >= r.audience && (d.rank != anyone || !slices.ContainsFunc(d.others, condition.holdsRole))
}

// ask returns d as questions to Corbel, after whatever the service can test itself.
func (r *Rule) ask(d demand) way {
	w := way(d.others)
	if d.rank > max(r.audience, reader) {
		w = w.with(d.roles...)
	}
	if slices.ContainsFunc(w, func(c condition) bool { return c.negated && (c.kind == "role" || c.kind == "is_admin") }) {
		w = guarded(w)
	}
	var places []string
	for _, project := range d.projects {
		places = append(places, "@project:"+project)
	}
	switch {
	case d.system:
		places = append(places, "@system")
	case len(places) > 0:
	case len(d.others) > 0:
		places = []string{"@request"}
	default:
		places = []string{""}
	}
	for _, place := range places {
		w = w.with(condition{kind: checkKind, match: r.Operation.String() + place})
	}
	return w
}

// guarded makes a way need some role. A token that is restricted to certain
// operations shows none, so it cannot step around its restriction here.
func guarded(w way) way {
	if slices.ContainsFunc(w, condition.holdsRole) {
		return w
	}
	return way{{kind: "role", match: "reader"}}.with(w...)
}

func (c condition) holdsRole() bool { return c.kind == "role" && !c.negated }
