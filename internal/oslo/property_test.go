package oslo

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var checks = []string{"role:reader", "role:member", "role:admin", "role:service", "project_id:%(project_id)s", "system_scope:all", "user_id:%(user_id)s"}

// world has a bit for each of checks that holds.
type world uint

func (w world) holds(check string) bool { return w>>slices.Index(checks, check)&1 == 1 }

func worldOf(held ...string) (w world) {
	for _, check := range held {
		w |= 1 << slices.Index(checks, check)
	}
	return w
}

// formula is a rule's text, and its meaning worked out with no parser.
type formula struct {
	text string
	// binding is 0 for an "or", 1 for an "and", and 2 for anything tighter.
	binding int
	passes  func(world) bool
}

func (f formula) within(binding int) string {
	if f.binding < binding {
		return "(" + f.text + ")"
	}
	return f.text
}

// drawFormula may add the rules that it refers to.
func drawFormula(t *rapid.T, depth int, rules map[string]string) formula {
	form := rapid.SampledFrom([]string{"and", "or", "or", "check", "not", "rule", "constant"}).Draw(t, "form")
	if depth == 0 || form == "check" {
		check := rapid.SampledFrom(checks).Draw(t, "check")
		return formula{check, 2, func(w world) bool { return w.holds(check) }}
	} else if form == "constant" {
		text := rapid.SampledFrom([]string{"@", "!"}).Draw(t, "constant")
		return formula{text, 2, func(world) bool { return text == "@" }}
	}
	x := drawFormula(t, depth-1, rules)
	switch form {
	case "not":
		return formula{"not " + x.within(2), 2, func(w world) bool { return !x.passes(w) }}
	case "rule":
		name := fmt.Sprintf("admin_%d", len(rules))
		rules[name] = x.text
		return formula{"rule:" + name, 2, x.passes}
	}
	y := drawFormula(t, depth-1, rules)
	if form == "and" {
		return formula{x.within(1) + " and " + y.within(1), 1, func(w world) bool { return x.passes(w) && y.passes(w) }}
	}
	return formula{x.text + " or " + y.text, 0, func(w world) bool { return x.passes(w) || y.passes(w) }}
}

func (e expression) passes(holds func(check string) bool) bool {
	if e.check != "" {
		return holds(e.check) != e.negated
	}
	decided := slices.ContainsFunc(e.parts, func(part expression) bool { return part.passes(holds) != e.all })
	return (decided != e.all) != e.negated
}

func passes(ways []way, holds func(check string) bool) bool {
	return slices.ContainsFunc(ways, func(w way) bool {
		return !slices.ContainsFunc(w, func(c condition) bool { return holds(c.kind+":"+c.match) == c.negated })
	})
}

func TestNoRuleReachesMoreThanItDid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			rules := make(map[string]string)
			f := drawFormula(t, 3, rules)
			rules["pots:show"] = f.text
			p := testkit.Must(read(string(testkit.JSON(rules))))
			rule, op := p.Rules[0], testkit.Must(p.Operations(nil, true))[0]
			testkit.OK(t, rule.Fault)
			var ways []way
			for _, d := range rule.demands {
				ways = append(ways, d.way)
			}
			// What a wildcard on the project gives, it gives whatever else holds.
			given := worldOf("role:reader", "project_id:%(project_id)s")
			if op.Name.Verb != show {
				given |= worldOf("role:member")
			}
			delegated := testkit.Must(parse(rule.delegated()))
			for w := range world(1 << len(checks)) {
				if passes(ways, w.holds) != f.passes(w) {
					t.Fatalf("%v is misread as %v", rules, ways)
				}
				if !op.Privileged && w&given == given && !f.passes(w) {
					t.Fatalf("%v gives %s to a wildcard", rules, op.Name)
				}
				if w.holds("role:admin") && !w.holds("role:member") || w.holds("role:member") && !w.holds("role:reader") {
					continue
				}
				if delegated.passes(w.withCorbel(op)) && !f.passes(w) {
					t.Fatalf("%v is widened to %s", rules, rule.delegated())
				}
			}
		}
	})
}

// withCorbel answers Corbel's checks too, for the roles of the example cloud.
func (w world) withCorbel(op *iam.Operation) func(string) bool {
	return func(check string) bool {
		place, ours := strings.CutPrefix(check, "corbel:"+op.Name.String())
		if !ours {
			return w.holds(check)
		}
		there := place == "" || place == "@request" ||
			place == "@system" && w.holds("system_scope:all") || strings.HasPrefix(place, "@project") && w.holds("project_id:%(project_id)s")
		return there && (w.holds("role:admin") || !op.Privileged && (w.holds("role:member") || op.Name.Verb == show && w.holds("role:reader")))
	}
}

// checkRecords holds p to what the server asks of operations.
func checkRecords(t testkit.Failer, p *Policy) {
	taken := make(map[string]bool)
	for _, op := range testkit.Must(p.Operations(nil, true)) {
		testkit.OK(t, iam.Change{Record: op}.Normalize())
		_, err := iam.ParsePattern(op.Name.String())
		testkit.OK(t, err)
		for _, name := range append(op.Aliases, op.Name.String()) {
			if taken[name] {
				t.Fatalf("%s names two operations", name)
			}
			taken[name] = true
		}
	}
}

func TestNamesAreUniqueInAnyOrder(t *testing.T) {
	names := rapid.StringMatching(`(svc:|os_x_api:)?(pots?|Pots|get|list|index|show|add|create)([_:-](pots?|get|list|index|show|all|create)){1,2}`)
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.MapOfN(names, rapid.SampledFrom([]string{"@", "role:member", "!"}), 100, 200).Draw(t, "rules")
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(rules)) {
			lines = append(lines, fmt.Sprintf("%q: %q\n", name, rules[name]))
		}
		p := testkit.Must(read(strings.Join(lines, "")))
		checkRecords(t, p)
		shuffled := testkit.Must(read(strings.Join(rapid.Permutation(lines).Draw(t, "order"), "")))
		if len(p.Rules) != len(rules) || summary(p) != summary(shuffled) {
			t.Fatalf("got %s, and then %s", summary(p), summary(shuffled))
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{sample, bases + "get_pot: not rule:mine", `{"a:b": "(x:y or @) and !", "a-b": ""}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := read(text)
		if err != nil {
			return
		}
		checkRecords(t, p)
		var written bytes.Buffer
		if p.WriteEnforcing(&written) != nil {
			return
		}
		rules, err := readMapping(written.Bytes())
		if err != nil || len(rules) < len(p.Rules) || rules[len(rules)-1].check != p.Rules[len(p.Rules)-1].delegated() {
			t.Fatalf("the policy file reads back as %v, %v:\n%s", rules, err, &written)
		}
	})
}

func FuzzRule(f *testing.F) {
	f.Add("role:a or not (role:b and (x:%(y)s or !)) AND @", uint64(5))
	f.Fuzz(func(t *testing.T, text string, truths uint64) {
		e, err := parse(text)
		result := newResolver(map[string]*entry{"": {check: text}}).resolve(reference{})
		if result.err != nil {
			return
		}
		holds := func(check string) bool { return truths>>(strings.Index(text, check)%64)&1 == 1 }
		if err != nil || passes(result.ways, holds) != e.passes(holds) {
			t.Fatalf("%q is multiplied out to %v (%v)", text, result.ways, err)
		}
	})
}
