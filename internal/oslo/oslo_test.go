package oslo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func read(text string) (*Policy, error) { return Read("svc", strings.NewReader(text)) }

// summary lists the operations, with a ! before each privileged one.
func summary(p *Policy) string {
	var names []string
	for _, op := range testkit.Must(p.Operations(nil, true)) {
		name := strings.TrimPrefix(op.Name.String(), "svc:")
		if op.Privileged {
			name = "!" + name
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

const bases = `
"boss": "role:admin or is_admin:True"
"mine": "project_id:%(project_id)s"
"loop": "rule:boss or rule:loop"
`

func TestWhoGetsARule(t *testing.T) {
	const ask, atOwner = "corbel:svc:pots:show", "corbel:svc:pots:show@project:%(project_id)s"
	for _, c := range []struct{ check, operation, delegated string }{
		{"", "pots:show", ask},
		{"@", "pots:show", ask},
		{"not !", "pots:show", ask},
		{"rule:mine", "pots:show", atOwner},
		{"role:Reader AND rule:mine or rule:boss", "pots:show", atOwner + " or (role:admin and " + ask + ") or (is_admin:True and " + ask + ")"},
		{"not (not role:reader or not rule:mine)", "pots:show", atOwner},
		{"rule:mine and not None:%(project_id)s", "pots:show", atOwner},
		{"role:reader and (rule:mine or 'public':%(kind)s)", "pots:show", atOwner + " or ('public':%(kind)s and " + ask + "@request)"},
		{"rule:mine or role:service", "pots:show", atOwner + " or role:service"},
		{"rule:mine or not role:guest", "pots:show", atOwner + " or (role:reader and not role:guest and " + ask + "@request)"},
		{"role:member and rule:mine", "pots:show_as_member", "corbel:svc:pots:show_as_member@project:%(project_id)s"},
		{"!", "!pots:show", "!"},
		{"rule:boss", "!pots:show", ask},
		{"role:reader and role:admin", "!pots:show", ask},
		{"role:admin or role:member and role:auditor", "!pots:show", ask + " or (role:member and role:auditor)"},
		{"role:manager", "!pots:show", ask + " or role:manager"},
		{"role:service", "!pots:show", "role:service"},
		{"not role:admin", "!pots:show", "role:reader and not role:admin"},
		{"role:admin and system_scope:all", "!pots:show", ask + "@system"},
		{"role:reader and system_scope:all", "!pots:show", ask + "@system or (role:reader and system_scope:all)"},
		{"role:reader and domain_id:%(domain_id)s", "!pots:show", "role:reader and domain_id:%(domain_id)s"},
		{"rule:boss or user_id:%(user_id)s", "!pots:show", ask + " or (role:reader and user_id:%(user_id)s)"},
		{"project_id:special", "!pots:show", "role:reader and project_id:special"},
		{"role:%(role)s", "!pots:show", "role:%(role)s"},
		{"https://judge.example/%(id)s", "!pots:show", "role:reader and https://judge.example/%(id)s"},
	} {
		p := testkit.Must(read(bases + fmt.Sprintf(`"get_pot": %q`, c.check) + "\n\"context_is_admin\": \"rule:boss or rule:mine\""))
		if got := summary(p); got != c.operation || p.Rules[0].delegated() != c.delegated {
			t.Errorf("%s: got %s, as %s", c.check, got, p.Rules[0].delegated())
		}
	}
}

func TestBrokenRulesFailClosed(t *testing.T) {
	var chain strings.Builder
	for i := range 40 {
		fmt.Fprintf(&chain, "r%d: rule:r%d\n", i, i+1)
	}
	var wide []string
	for i := range 7 {
		wide = append(wide, fmt.Sprintf("(a:%d or b:%[1]d)", i))
	}
	for check, want := range map[string]string{
		"@ or rule:absent":               `refers to the rule "absent", which the file lacks`,
		"not rule:absent":                "which the file lacks",
		"not rule:loop":                  `a cycle through the rule "loop"`,
		"@ or rule:get_pot":              "a cycle",
		"rule:r0":                        "a chain of more than 32",
		" ":                              "ends where a check should stand",
		"@ or":                           "ends where a check should stand",
		"(@":                             "leaves a parenthesis open",
		"@)":                             `has ")" where it should end`,
		"not admin":                      `has "admin" where a check`,
		"not 'a:b'":                      "where a check",
		strings.Repeat("not ", 34) + "@": "nests more than 32",
		strings.Repeat("@ or ", 4000):    "is longer than",
		strings.Join(wide, " and "):      "more than 64 alternatives",
	} {
		p := testkit.Must(read(fmt.Sprintf(`"get_pot": %q`, check) + bases + chain.String() + `r40: "@"`))
		rule := p.Rules[slices.IndexFunc(p.Rules, func(r *Rule) bool { return r.name == "get_pot" })]
		if !strings.Contains(summary(p), "!pots:show") || !strings.Contains(fmt.Sprint(rule.Fault), want) || p.WriteEnforcing(io.Discard) == nil {
			t.Errorf("%.80s: got %s, because %v", check, summary(p), rule.Fault)
		}
	}
}

func TestAChainIsMeasuredFromEachRuleInAnyOrder(t *testing.T) {
	const last = 80
	for _, name := range []func(int) string{
		func(left int) string { return fmt.Sprintf("pots:r%02d", left) },
		func(left int) string { return fmt.Sprintf("pots:r%02d", last-left) },
	} {
		text, references := fmt.Sprintf("%q: role:reader\n", name(0)), make(map[string]int)
		for left := 1; left <= last; left++ {
			text, references[name(left)] = text+fmt.Sprintf("%q: rule:%s\n", name(left), name(left-1)), left
		}
		for _, rule := range testkit.Must(read(text)).Rules {
			if n := references[rule.name]; (rule.Fault != nil) != (n > maxDepth) {
				t.Errorf("%s, with %d references: %v", rule.name, n, rule.Fault)
			}
		}
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		`{"os_compute_api:os-pots:index": "@", "os_compute_api:os-pots:detail": "@"}`: "pots_detail:list pots:list",
		`{"svc:pots:index:all_tenants": "role:admin", "pots:show:glaze": "@"}`:        "pots_glaze:show !pots:list_all_tenants",
		`{"pots:create:glaze": "role:member", "pots:lids:delete": "role:member"}`:     "pots:create_glaze pots_lids:delete",
		`{"get_policy": "@", "get_policies": "@", "modify_policy": "@"}`:              "policies:list policies:show policies:update",
		`{"identity:list_pots_for_user": "@", "add_lid_to_pot": "@"}`:                 "lids:add_to_pot pots_for_user:list",
		`{"pot:get": "@", "pot:get_all": "@", "get_pot:glaze": "role:member"}`:        "pots:show_glaze pot:show pot:list",
		`{"pots:smash": "@", "pots:weigh": "role:reader", "kiln": "@"}`:               "kiln:use pots:smash pots_weigh:show",
		"# GET  /kiln\n#\"kiln\": \"@\"\n# ['HEAD', 'PUT']  /b\n#\"oven\": \"@\"":     "kiln:show oven:use",
		"# Intended scope(s): system, domain\n#\"pots:list\": \"role:reader\"":        "!pots:list",
		`{"pots:get": "role:admin", "pots:show": "@"}`:                                "!pots:show_get pots:show",
		`{"delete_pot": "@", "delete_pots": "!"}`:                                     "pots:delete !pots:delete_many",
		`{"svc:pots:list": "!", "pots:index": "@"}`:                                   "pots_index:list !pots:list",
		`{"default": "", "admin_or_owner": "@", "x_api": "@", "get_default_pot": ""}`: "default_pots:show",
	} {
		if got := summary(testkit.Must(read(text))); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

const sample = `# Who runs the kiln.
#"boss": "role:admin"

# List the pots.
# GET  /pots
# Intended scope(s): project
#"pots:index": "rule:boss or role:reader"

# DEPRECATED
# "pots":"@" has been deprecated since 2 in favor of "pots:index":"rule:boss".
#          "old_rule_name": "new_rule_name".
# "old:pots": "rule:pots:index"

# GET  /kiln
# Intended scope(s): system
#"kiln:show": "role:reader"
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = "!kiln:show pots:list"
	for name, c := range map[string][2]string{
		"as printed":  {sample, want},
		"CRLF":        {strings.ReplaceAll(sample, "\n", " \r\n"), want},
		"CR":          {strings.ReplaceAll(sample, "\n", "\r"), want},
		"a BOM":       {"\ufeff" + sample, want},
		"UTF-16":      {testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)), want},
		"blank lines": {strings.ReplaceAll(sample, "\n", "\n\n"), want},
		"uncommented": {strings.ReplaceAll(sample, `#"`, `"`), want},
		"JSON":        {"{\n\t\"pots:index\": \"role:reader\",\n\t\"kiln:show\": \"!\"\n}", want},
		"plain YAML":  {"---\npots:index: &r role:reader\nkiln:show: '!'\npots:show: *r", want + " pots:show"},

		"an override below":          {sample + `"pots:index": "rule:boss"`, "!kiln:show !pots:list"},
		"an override above":          {"\"pots:index\": \"rule:boss\"\n\"kiln:show\": \"@\"\n" + sample, "!kiln:show !pots:list"},
		"an override by an old name": {sample + `"old:pots": "rule:boss"`, "!kiln:show !old:pots !pots:list"},
	} {
		if p, err := read(c[0]); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := summary(p); got != c[1] {
			t.Errorf("%s: got %s, want %s", name, got, c[1])
		}
	}
}

func TestRejectedFiles(t *testing.T) {
	var many strings.Builder
	for i := range MaxRules + 1 {
		fmt.Fprintf(&many, "#\"a:%d\": \"\"\n", i)
	}
	for text, want := range map[string]string{
		"":                                   "found no API rule",
		`"default": "@"`:                     "found no API rule",
		"- a\n":                              "line 1: a policy file maps",
		"a:b: x:y\nc:d: !\n":                 `line 2: the rule "c:d" must be text in quotes`,
		"a:b:\n":                             "must be text in quotes",
		`{"a:b": [["role:admin"]]}`:          "must be text in quotes",
		"a:b: x:y\n\nc:d: @\n":               "line 3: malformed YAML",
		"a:b: x:y\na:b: x:z":                 `line 2: the rule "a:b" disagrees with line 1`,
		sample + `#"boss": "@"`:              "import one service at a time",
		"#\"a:b\": \"role:reader and\nx:y\"": "line 2: a policy file maps",
		`#"a:b": "role:reader and`:           "line 1: a default must be written",
		`"a b": ""`:                          "without a space",
		`#"": ""`:                            "name is required",
		many.String():                        "limited to 10000 rules",
		strings.Repeat("#", MaxFileBytes+1):  "limited to 4194304 bytes",
		strings.Repeat("[", 100_000):         "malformed YAML",
	} {
		if _, err := read(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
	for _, service := range []string{"", "*", "a:b", "corbel", "Nova"} {
		if _, err := Read(service, strings.NewReader(sample)); err == nil {
			t.Errorf("%q names a service", service)
		}
	}
}

func TestReplacedRecordsAreNotLoosened(t *testing.T) {
	p := testkit.Must(read(`"pots:index": "@"`))
	old := &iam.Operation{Name: p.Rules[0].Operation, Aliases: []string{"extra", "pots:index"}, Privileged: true}
	if got := testkit.Must(p.Operations([]*iam.Operation{old}, false))[0]; !got.Privileged || !slices.Equal(got.Aliases, old.Aliases) {
		t.Errorf("got %+v", got)
	}
	old.Aliases = old.Aliases[:1]
	if _, err := p.Operations([]*iam.Operation{old}, true); !strings.Contains(fmt.Sprint(err), `stands for "extra"`) {
		t.Errorf("got %v", err)
	}
}
