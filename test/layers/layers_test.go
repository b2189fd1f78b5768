// Package layers holds the import graph to the architecture.
package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const module = "github.com/corbel-iam/corbel/"

// The layers, top first. A package imports only from its own layer and those
// below. An entry covers the packages under it too.
var (
	controlPlane = [][]string{
		{"cmd/corbel"},
		{"internal/cli"},
		{"internal/demo", "internal/trial", "internal/logs", "internal/importer"},
		{"internal/voter"},
		{"internal/console"},
		{"internal/admin"},
		{"internal/api"},
		{"internal/eval"},
		{"internal/tenant"},
		{"internal/control", "internal/oslo"},
		{"internal/content"},
		{"examples/service"},
		{"client"},
	}
	dataPlane = [][]string{
		{"cmd/corbel-dataplane"},
		{"internal/replica"},
		{"internal/serve"},
		{"internal/publish", "internal/adapter"},
		{"internal/check", "internal/authority"},
		{"internal/admission", "internal/explain"},
		{"internal/source"},
		{"internal/cluster"},
		{"internal/index", "internal/credential"},
		{"internal/decide"},
		{"internal/route"},
		{"internal/audit", "internal/svid", "internal/clock"},
		{"internal/iam", "internal/problem", "internal/journal", "internal/datadir", "internal/flags", "internal/pulse", "internal/yamltext", "internal/packed", "examples"},
	}
)

func layerOf(pkg string) int {
	return slices.IndexFunc(slices.Concat(controlPlane, dataPlane), func(layer []string) bool {
		return slices.ContainsFunc(layer, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
	})
}

// imports returns what each package of the product imports.
func imports(t *testing.T) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	testkit.OK(t, err)
	graph := make(map[string][]string)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if pkg := strings.TrimPrefix(fields[0], module); !strings.HasPrefix(pkg+"/", "internal/testkit/") && !strings.HasPrefix(pkg, "test/") {
			graph[pkg] = fields[1:]
		}
	}
	if len(graph["cmd/corbel"]) == 0 {
		t.Fatalf("go list found no packages:\n%s", out)
	}
	return graph
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imported := range imports(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("%s belongs to no layer", pkg)
		}
		for _, path := range imported {
			if other, ours := strings.CutPrefix(path, module); ours && layerOf(other) < layerOf(pkg) {
				t.Errorf("%s imports %s, which lies above it", pkg, other)
			}
		}
	}
}

func TestTheDataPlaneLinksNoWritePath(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/corbel-dataplane").Output()
	testkit.OK(t, err)
	linked := strings.Fields(string(out))
	for _, path := range linked {
		if pkg, ours := strings.CutPrefix(path, module); ours && layerOf(pkg) < len(controlPlane) {
			t.Errorf("corbel-dataplane links %s", pkg)
		}
	}
	if !slices.Contains(linked, module+"internal/check") {
		t.Errorf("corbel-dataplane links only %s", linked)
	}
}

func TestTheEvaluatorDoesNoIO(t *testing.T) {
	for _, path := range imports(t)["internal/decide"] {
		if !slices.Contains([]string{"iter", "maps", "slices", "sync", "sync/atomic", "weak", "math/bits", module + "internal/iam"}, path) {
			t.Errorf("the evaluator imports %s", path)
		}
	}
}
