package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"mvdan.cc/sh/v3/syntax"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// manualSessions is the pages that are followed in one shell, in order. Every other page follows the README.
var manualSessions = [][]string{
	{"docs/tenants.md", "docs/evaluation.md"},
	{"docs/console.md", "docs/runtimes.md", "docs/traffic.md"},
	{"docs/deployment.md"},
	{"docs/keystone.md", "docs/import.md"},
}

// aside is what a reader knows about the commands of a page that begin with some text.
type aside struct {
	page, command string
	// notRun is why they cannot run here. It goes for the rest of their block too, if wholeBlock is set.
	notRun     string
	wholeBlock bool
	// before is what the prose has the reader do first, in the words of testdata/manual/reader.sh.
	before string
	status int
}

var manualAsides = []aside{
	{page: "README.md", command: "go install", notRun: "the test binary stands in for the programs"},
	{page: "docs/performance.md", notRun: "benchmarks"},
	{page: "docs/install.md", notRun: "it needs a release, systemd, Docker or a kubelet; see shipping_test.go and kubernetes_test.go"},
	{page: "docs/debugging.md", command: "corbel explain", status: 3},
	{page: "docs/debugging.md", command: "corbel log --data data --since", before: "milo_is_denied"},
	{page: "docs/deployment.md", command: "corbel serve --data /var/lib/corbel --internal-listen 0.0.0.0:8471 --advertise v2", before: "on_machine 2"},
	{page: "docs/deployment.md", command: "corbel-dataplane", before: "on_machine 4"},
	{page: "docs/deployment.md", command: "corbel backup", before: "on_machine 1"},
	{page: "docs/deployment.md", command: "corbel restore", before: "stop_servers; on_machine 1; rm -r /var/lib/corbel"},
	{page: "docs/deployment.md", command: "corbel cluster recover", before: "stop_servers"},
	{page: "docs/evaluation.md", command: "corbel secrets set", before: "echo not-a-real-key >key.txt"},
	{page: "docs/go-client.md", command: "create rhea", status: 22},
	{page: "docs/import.md", command: "corbel import keystone --data data --from mysql", notRun: "keystone_test.go has MariaDB"},
	{page: "docs/import.md", command: "corbel import keystone --data data --from URL", notRun: "it never ends"},
	{page: "docs/keystone.md", command: "export CORBEL_KEYSTONE_DATABASE", before: "start_keystones_database"},
	{page: "docs/keystone.md", command: "corbel doctor", before: "only_keystones_api_is_away", status: 1},
	{page: "docs/keystone.md", command: "curl", notRun: "openstack_test.go has Keystone and Placement"},
	{page: "docs/keystone.md", command: "openstack role add", notRun: "likewise", wholeBlock: true},
	{page: "docs/openstack.md", command: "oslopolicy", notRun: "it is slow: reader.sh has a short sample, and oslo_test.go Nova's"},
	{page: "docs/proxies.md", command: "curl -H", notRun: "proxy_test.go has nginx"},
	{page: "docs/python.md", command: "oslopolicy-sample-generator --namespace nova", notRun: "as in openstack.md"},
	{page: "docs/python.md", command: "apt-get", notRun: "python/tests/test_placement.py has Placement", wholeBlock: true},
	{page: "docs/runtimes.md", command: "agent --task {{task}}", notRun: "harnesses' commands", wholeBlock: true},
	{page: "docs/runtimes.md", command: "PATH=", notRun: "tests"},
	{page: "docs/tenants.md", command: `curl -H "Authorization: Bearer $CORBEL_API_KEY" http://127.0.0.1:8470/authorize`, before: "first_block yaml tenants.md | corbel apply --data data -"},
}

// alone returns the arguments of unshare that give a command a network, mounts and processes of its own. So it has
// the usual ports to itself and reaches nothing outside, and all that it starts ends with it.
func alone(t *testing.T, command ...string) []string {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("this test needs root")
	}
	need(t, "ip")
	return append([]string{"--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", `ip link set lo up && "$@"; exit`, "sh"}, command...)
}

func TestManualCommandsRun(t *testing.T) {
	t.Parallel()
	pages := readManual()
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(pages)), func(name string) bool {
		return name == "README.md" || slices.Contains(slices.Concat(manualSessions...), name)
	})
	unused := slices.Clone(manualAsides)
	for _, session := range append([][]string{append([]string{"README.md"}, rest...)}, manualSessions...) {
		var script strings.Builder
		var blocks []shellBlock
		for _, name := range session {
			for _, block := range pages[name].blocks {
				fmt.Fprintf(&script, "{ :\n%s} >>shown.%d\n", asReader(t, name, block.commands, &unused), len(blocks))
				blocks = append(blocks, block)
			}
		}
		t.Run(filepath.Base(session[0]), func(t *testing.T) {
			t.Parallel()
			for _, program := range []string{"bwrap", "curl", "jq", "postgres", "prometheus"} {
				need(t, program)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute) // only so that a broken test ends
			defer cancel()
			reader := testkit.Must(filepath.Abs("testdata/manual/reader.sh"))
			cmd := exec.CommandContext(ctx, "unshare", alone(t, "bash", "-c", `source "$0"`+"\n"+script.String()+"stop_servers", reader)...)
			cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "CHECKOUT="+testkit.Must(filepath.Abs(checkout)))
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v:\n%s", err, out[max(0, len(out)-5000):])
			}
			for i, block := range blocks {
				// What a page shows is true up to where it leaves something out, but for times and versions.
				shown, _, _ := strings.Cut(block.shown, "...")
				contains(t, steady(readText(filepath.Join(cmd.Dir, fmt.Sprint("shown.", i)))), steady(strings.Split(shown, `"version"`)[0]))
			}
		})
	}
	for _, a := range unused {
		t.Errorf("%s has no command %q", a.page, a.command)
	}
}

var (
	unsteady      = regexp.MustCompile(`\s+|\d{4}-\d\d-\d\dT[\d:.]+Z`)
	startsAServer = regexp.MustCompile(`^(corbel serve|corbel-dataplane|prometheus|go run) `)
)

func steady(text string) string { return unsteady.ReplaceAllString(text, "") }

// asReader returns a block as a reader would type it, and drops the asides that it used from unused.
func asReader(t *testing.T, page, block string, unused *[]aside) string {
	var script strings.Builder
	for _, statement := range parseShell(t, block).Stmts {
		var text strings.Builder
		statement.Background = false
		testkit.OK(t, syntax.NewPrinter().Print(&text, statement))
		command := strings.TrimSpace(text.String())
		var a aside
		if i := slices.IndexFunc(manualAsides, func(a aside) bool { return a.page == page && strings.HasPrefix(command, a.command) }); i >= 0 {
			a = manualAsides[i]
			*unused = slices.DeleteFunc(*unused, func(other aside) bool { return other == a })
		}
		switch {
		case a.wholeBlock:
			return script.String()
		case a.notRun != "":
			continue
		case startsAServer.MatchString(command):
			command = "start_server " + command
		case a.status != 0:
			command = fmt.Sprintf("exits_with %d %s", a.status, command)
		}
		fmt.Fprintf(&script, "echo %s >&2\n%s\n%s\n", shellescape.Quote(page+"$ "+command), a.before, command)
	}
	return script.String()
}
