package tenantapi

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the role table and the tables in the docs")

const (
	goldenRoles = "testdata/roles.golden"
	manual      = "../../../docs/tenants.md"
)

// holds fails unless a file has the text that it should, or writes that with -update.
func holds(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		testkit.OK(t, os.WriteFile(path, []byte(want), 0o644))
	}
	if string(testkit.Must(os.ReadFile(path))) != want {
		t.Errorf("%s is not what the code gives: run go test ./internal/api/tenantapi -update, and read the diff", path)
	}
}

func TestTheRoleTable(t *testing.T) {
	var lines []string
	for _, role := range iam.WorkspaceRoles {
		for _, op := range role.Operations() {
			lines = append(lines, fmt.Sprintln(role, op))
		}
	}
	holds(t, goldenRoles, strings.Join(lines, ""))
}

func TestTheTablesInTheDocs(t *testing.T) {
	added := make(map[iam.WorkspaceRole][]string)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(goldenRoles)))) {
		role, op, _ := strings.Cut(strings.TrimSpace(line), " "+iam.OwnService+":")
		added[iam.WorkspaceRole(role)] = append(added[iam.WorkspaceRole(role)], "`"+op+"`")
	}
	var roles strings.Builder
	roles.WriteString("| Role | Adds, each after `corbel:` |\n| --- | --- |\n")
	for _, role := range iam.WorkspaceRoles {
		fmt.Fprintf(&roles, "| `%s` | %s |\n", role, strings.Join(slices.Sorted(slices.Values(added[role])), ", "))
	}

	var operations strings.Builder
	operations.WriteString("| Route | MCP tool | `corbel ...` | For |\n| --- | --- | --- | --- |\n")
	for _, o := range Operations {
		tool := "`" + o.Name + "`"
		if o.ForOperator() {
			tool = ""
		}
		fmt.Fprintf(&operations, "| `%s` | %s | `%s` | %s |\n", o.Route, tool, o.Command, o.Who())
	}

	page := string(testkit.Must(os.ReadFile(manual)))
	for mark, table := range map[string]string{"<!-- roles -->\n": roles.String(), "<!-- operations -->\n": operations.String()} {
		before, rest, _ := strings.Cut(page, mark)
		_, after, found := strings.Cut(rest, "<!-- end -->")
		if !found {
			t.Fatalf("%s lacks %s", manual, mark)
		}
		page = before + mark + table + "<!-- end -->" + after
	}
	holds(t, manual, page)
}
