package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// printed runs a program that must succeed, and returns all that it printed.
func printed(t *testing.T, program string, args ...string) string {
	t.Helper()
	need(t, program)
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func TestShellsComplete(t *testing.T) {
	t.Parallel()
	const scripts = checkout + "/deploy/completions/corbel."
	for shell, script := range map[string]string{
		"bash": `source ` + scripts + `bash; COMP_LINE='corbel cluster tr' $(complete -p corbel | grep -oP -- "-C '?\K[a-z]+")`,
		"fish": `source ` + scripts + `fish; complete --do-complete 'corbel cluster tr'`,
		// compadd works only at a terminal.
		"zsh": `compadd() { print -l $@[2,-1] }; words=(corbel cluster tr) CURRENT=3 PREFIX=tr service=corbel; source ` + scripts + `zsh`,
	} {
		t.Run(shell, func(t *testing.T) {
			if got := printed(t, shell, "-c", script); strings.TrimSpace(got) != "transfer-leader" {
				t.Errorf("got %q", got)
			}
		})
	}
}

// The units' own commands run with the shipped settings, edited only as their comments say.
func TestTheUnitsRunAVoterAndAReplica(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	local := strings.NewReplacer("/usr/bin/", filepath.Dir(testkit.Must(exec.LookPath("corbel")))+"/", "/etc/corbel", dir, "/var/lib", dir)
	install := func(unit, more string) *server {
		for suffix, more := range map[string]string{".service": "", ".yaml": more} {
			text := local.Replace(readText(checkout + "/deploy/systemd/" + unit + suffix))
			testkit.OK(t, os.WriteFile(filepath.Join(dir, unit+suffix), []byte(text+more), 0o644))
		}
		service := filepath.Join(dir, unit+".service")
		if out := printed(t, "systemd-analyze", "verify", "--man=no", service); strings.Contains(out, unit+".service") {
			t.Errorf("systemd-analyze says:\n%s", out)
		}
		command := strings.Fields(regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(readText(service))[1])
		s := newServer(t, command...)
		s.dir = filepath.Join(dir, unit)
		contains(t, readText(filepath.Join(dir, unit+".yaml")), "\ndata: "+s.dir+"\n")
		contains(t, readText(service), "\nStateDirectory="+unit+"\n")
		s.start()
		s.awaitReady()
		return s
	}
	voter := install("corbel", "")
	voter.run("", "svid", "issue", "--out", filepath.Join(dir, "replica-svid"), trustDomain+"/corbel/storage/learner/eu1")
	install("corbel-dataplane", "join: ["+voter.internal+"]\n")
	contains(t, voter.run("", "cluster", "status"), "eu1")
}
