package job

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// forms is commands, and what each prints, with V for the value. A command substitution
// drops trailing newlines by itself, so inside one a dot follows the value.
var forms = [][2]string{
	{`printf '<%s>' {{task}} {{ task }}`, "<V><V>"},
	{`printf '<%s>' "{{task}}" '{{task}}'`, "<V><V>"},
	{`printf '<%s>' --x={{task}}y "a {{task}}b" 'c\{{task}}${{task}}d'`, `<--x=Vy><a Vb><c\V$Vd>`},
	{`x=1; printf '<%s>' $x{{task}} "$x{{task}}{{task}}" \${{task}} "\\{{task}}"`, `<1V><1VV><$V><\V>`},
	{`printf '<%s>' "$(printf %s {{task}} "{{task}}" '{{task}}' .)"`, "<VVV.>"},
	{"x=`printf %s {{task}} \"{{task}}\" '{{task}}' .`; printf '<%s>' \"$x\" \"`printf %s {{task}} .`\"", "<VVV.><V.>"},
	{`x={{task}}; export y={{task}}; f() { printf '<%s>' "$@"; }; for z in {{task}}; do f "$x" "$y" "$z"; done`, "<V><V><V>"},
	{`IFS=ab; case {{task}}. in {{task}}) ;; {{task}}.) printf '<%s>' {{task}};; esac # isn't {{task}}`, "<V>"},
	{"printf '<%s>' a\\\n{{task}} \"b\\\n{{task}}\"", "<aV><bV>"},
	{`sh -c 'printf "<%s>" "$1"' sh {{task}}`, "<V>"},
	{"cat <<EOF\n{{task}}\n'{{task}}' \"{{task}}\" $(printf %s {{task}} .)\nEOF", "V\n'V' \"V\" V.\n"},
	{"cat <<'EOF'; cat <<-\"END\"\n$x `y` \\{{task}} ${{task}} \\\n{{task}}\nEOF\n\t$(z) {{task}}\n\tEND\necho done", "$x `y` \\V $V \\\nV\n$(z) V\ndone\n"},
	{"x=$(cat <<\\EOF\né\\ $1 {{task}}.\nEOF\n); printf %s \"$x\"", `é\ $1 V.`},
	{`echo {''{word}} '{{.Name}}' '{"a":{"b":1}}'`, `{{word}} {{.Name}} {"a":{"b":1}}` + "\n"},
}

// someShells returns those that the host has of the shells that can be a /bin/sh.
func someShells() (shells [][]string) {
	for _, shell := range [][]string{{"/bin/sh"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		if _, err := exec.LookPath(shell[0]); err == nil {
			shells = append(shells, shell)
		}
	}
	return shells
}

// isData runs a command in every shell, in a folder with a file for patterns to match.
func isData(t testkit.Failer, folder, command, want, value string) {
	t.Helper()
	script, err := Job{Command: command, Values: map[string]string{"other": "", "task": value}, Timeout: time.Minute}.Script()
	testkit.OK(t, err)
	for _, shell := range someShells() {
		cmd := exec.Command(shell[0], shell[1:]...) //nolint:noctx // rapid and testing share no context
		cmd.Dir, cmd.Env = folder, []string{"PATH=" + os.Getenv("PATH")}
		cmd.Stdin = strings.NewReader("exec 3>/dev/null\n" + strings.ReplaceAll(script.Steps, "&& /bin/sh -c", "&& "+strings.Join(shell, " ")+" -c"))
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != strings.ReplaceAll(want, "V", value) {
			t.Fatalf("%s: %s\nwith %q printed %q, %v", shell[0], command, value, got, err)
		}
	}
}

func folderWithAFile(t testing.TB) string {
	folder := t.TempDir()
	testkit.OK(t, os.WriteFile(folder+"/file", nil, 0o600))
	return folder
}

var fragments = []string{
	"'", `"`, `\`, "`", "$", " ", "\t", "\n", "\r", "*", "?", "[a-z]*", "~", "#", ";", "&", "|", "-n", "%s", "a", "é", "\x01", "\x7f", "\x81", "\xff",
	"$(echo run)", "`echo run`", "${HOME}", "$((1+1))", "'; echo run; '", "\nEOF\n", "{{task}}", "{a,b}",
}

func FuzzAValueIsData(f *testing.F) {
	folder := folderWithAFile(f)
	for i := range forms {
		for _, value := range []string{"", "*", strings.Join(fragments, "") + "\n\n"} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, value string) {
		form := forms[int(i)%len(forms)]
		isData(t, folder, form[0], form[1], strings.ReplaceAll(value[:min(len(value), 4096)], "\x00", ""))
	})
}

func TestAValueIsDataInAnyNesting(t *testing.T) {
	folder := folderWithAFile(t)
	// word returns one word of shell, and what it stands for.
	var word func(t *rapid.T, depth int) (string, string)
	word = func(t *rapid.T, depth int) (text, want string) {
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 4+3*min(depth, 1)), 1, 3).Draw(t, "parts") {
			var inner, stands string
			if kind > 4 {
				inner, stands = word(t, depth-1)
			}
			part := [][2]string{
				{`{{task}}`, "V"}, {`"'{{task}}"`, "'V"}, {`'"{{task}}'`, `"V`}, {`\"`, `"`},
				{"\"$(cat <<'END'\n\\$'{{task}}'.\nEND\n)\"", `\$'V'.`},
				{`"$(printf %s ` + inner + ` .)"`, stands + "."},
				{`"{{task}} $(x=` + inner + `; printf %s "$x.")"`, "V " + stands + "."},
				{`"$( (printf %s ` + inner + ` .) | cat)"`, stands + "."},
			}[kind]
			text, want = text+part[0], want+part[1]
		}
		return text, want
	}
	rapid.Check(t, func(t *rapid.T) {
		text, want := word(t, 2)
		isData(t, folder, "printf '<%s>' "+text, "<"+want+">", strings.Join(rapid.SliceOf(rapid.SampledFrom(fragments)).Draw(t, "value"), ""))
	})
}

var refusals = map[string]string{
	" \n":                                  "empty",
	"echo \x00":                            "NUL",
	strings.Repeat("x", 65537):             "longer than 64 KiB",
	strings.Repeat("{{task}}", 8000):       "too many placeholders",
	"true\necho '{{task}}":                 "not valid POSIX sh: 2:6: reached EOF without closing quote",
	"cat <<< {{task}}":                     "not valid POSIX sh",
	"[[ {{output}} -gt 1 ]]":               "not valid POSIX sh",
	"echo {{expected}}":                    "unknown placeholder {{expected}}: this command takes {{task}}, {{output}}",
	"echo $(({{task}} + 1))":               "inside $((...))",
	"echo $(( $(echo {{task}}) ))":         "inside $((...))",
	"echo ${x:-{{task}}}":                  "inside ${...}",
	"echo ${{task}}":                       "after a $",
	`echo "costs ${{task}}"`:               "after a $",
	"cat <<EOF\n${{task}}\nEOF":            "after a $",
	`echo \{{task}}`:                       "after a backslash",
	"echo `echo \\\\{{task}}`":             "after a backslash",
	"for {{task}} in a; do :; done":        "as a name",
	"{{task}}() { :; }":                    "name",
	"cat <<{{task}}\n{{task}}":             "in the delimiter",
	"cat <<'A B'\n{{task}}\nA B":           "plain delimiter",
	`eval agent {{task}}`:                  "pass it as an argument",
	`sh -c 'agent {{task}}'`:               "pass it as an argument",
	`env A=1 /bin/bash -e -lc "a"{{task}}`: "pass it as an argument",
}

func TestCheckCommand(t *testing.T) {
	for line, want := range refusals {
		if err := CheckCommand(line, "task", "output"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", line, err, want)
		}
	}
	for _, line := range []string{"sh -c {{task}}", `eval "{{task}}"`, `grep -c "a {{task}}"`, `bash run.sh -c "a {{task}}"`, "agent >{{task}}"} {
		testkit.OK(t, CheckCommand(line, "task"))
	}
}

// FuzzBind runs nothing, since its lines could do anything.
func FuzzBind(f *testing.F) {
	for _, form := range forms {
		f.Add(form[0])
	}
	for line := range refusals {
		f.Add(line[:min(len(line), 100)])
	}
	f.Fuzz(func(t *testing.T, line string) {
		bound, used, err := bind(line, []string{"task"})
		if err != nil {
			return
		}
		if _, err := parse(bound); err != nil || strings.Count(bound, "${"+valueVariable(0)+"}") < len(used) {
			t.Errorf("%q became %q: %v", line, bound, err)
		}
	})
}

func TestAJobThatCannotBeAScript(t *testing.T) {
	const secret = "hunter2"
	for want, j := range map[string]Job{
		"set-up step 2: unknown placeholder":        {Setup: []string{"true", "echo {{x}}"}},
		`"A B" cannot name an environment variable`: {Env: map[string]string{"A B": secret}},
		"the environment variable KEY holds a NUL":  {Env: map[string]string{"KEY": secret + "\x00"}},
		`"../x" cannot name a value`:                {Values: map[string]string{"../x": ""}},
		"the task is 1048577 bytes long":            {Values: map[string]string{"task": strings.Repeat("x", MaxValueBytes+1)}},
	} {
		j.Command, j.Timeout = "true", time.Minute
		if _, err := j.Script(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
