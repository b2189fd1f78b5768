package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// systemPython is the interpreter that has Debian's packages.
const systemPython = "/usr/bin/python3"

// needModules is need, for Python's modules.
func needModules(t *testing.T, modules ...string) {
	need(t, systemPython)
	const find = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	err := exec.CommandContext(t.Context(), systemPython, append([]string{"-c", find}, modules...)...).Run()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("Python lacks one of %s: %v", modules, err)
	} else if err != nil {
		t.Skipf("Python lacks one of %s", modules)
	}
}

// python runs the interpreter to its end, and returns what it printed.
func python(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), systemPython, append([]string{"-B"}, args...)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("python %s: %v\n%s\n%s", args, err, stdout, &stderr)
	}
	return string(stdout)
}

// services gives the name in Corbel of each of oslo.policy's namespaces.
var services = map[string]string{"keystone": "identity", "glance": "image", "nova": "compute"}

func sampleOf(t *testing.T, namespace string, flags ...string) string {
	const generate = "from oslo_policy import generator; generator.generate_sample()"
	return python(t, append([]string{"-c", generate, "--namespace", namespace}, flags...)...)
}

// openStack starts the example cloud, whose members may do all that is not privileged.
func openStack(t *testing.T) (*server, *testkit.Issuer) {
	needModules(t, "oslo_policy", "keystone", "glance", "nova")
	s, issuer := example(t)
	s.apply(`{"kind":"role","id":"member","name":"member","implies":["reader"],"permissions":["compute:*:*","image:*:*","identity:*:*"]}`)
	return s, issuer
}

func TestImportedDefaultsGiveNoMoreThanOsloPolicy(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"yaml", "json"} {
		s, issuer := openStack(t)
		for namespace, service := range services {
			_, stderr, err := corbel(t, sampleOf(t, namespace, "--format", format), "operations", "import", "--data", s.dir, "--service", service, "-")
			if err != nil || strings.Contains(stderr, "warning") || !strings.Contains(stderr, "The role reader gains") {
				t.Fatalf("%s: %v\n%s", namespace, err, stderr)
			}
		}
		nova, rhea, milo, ada := s.as("/service/nova"), issuer.Token(sub("rhea")), issuer.Token(sub("milo")), issuer.Token(sub("ada"))
		var closed, reads int
		for namespace := range services {
			for text := range strings.Lines(python(t, filepath.Join("testdata", "oracle.py"), namespace)) {
				want := parse[struct {
					Rule       string `json:"rule"`
					Documented bool   `json:"documented"`
					Reads      bool   `json:"reads"`
					Reader     bool   `json:"reader"`
					Member     bool   `json:"member"`
				}](text)
				allows := func(token string) bool { return nova.verdict(token, "project:web", want.Rule) == "allowed" }
				if !want.Documented && nova.verdict(ada, "system", want.Rule) == string(decide.UnknownOperation) {
					continue
				}
				if reader := allows(rhea); reader && !want.Reader || !reader && want.Reader && want.Reads && format == "yaml" {
					t.Errorf("%s: a reader gets %t for %s", format, reader, text)
				}
				if allows(milo) != want.Member || !allows(ada) {
					t.Errorf("%s: a member gets %t and an admin %t for %s", format, allows(milo), allows(ada), text)
				}
				if !want.Member {
					closed++
				} else if want.Reader && want.Reads {
					reads++
				}
			}
		}
		if closed < 200 || reads < 50 {
			t.Errorf("%s: only %d closed rules and %d reads were compared", format, closed, reads)
		}
		for _, base := range []string{"default", "context_is_admin", "admin_or_owner", "admin_api", "owner", "service_admin_or_token_subject", "metadef_default"} {
			nova.expect(string(decide.UnknownOperation), ada, "system", base)
		}
	}
}
