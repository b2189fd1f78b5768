package e2e

import (
	"fmt"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// evaluationRows has a row for each operation on registries, secrets, runs and scorecards.
func evaluationRows() map[string]matrixRow {
	ofSpec := stocked(`{"id":"WORKSPACE","version":"latest"}`)
	aCard := func(w *matrixWorld, _ visitor) string { return withID(w.stock().scorecard) }
	rows := map[string]matrixRow{
		"import_dataset": {least: iam.Member, action: "datasets:write", writes: true, status: 201, request: func(*matrixWorld, visitor) string {
			return plus(withID(freshID()), "version", `"1.0.0","text":"task,expected\na,a\n"`)
		}},
		"list_dataset_cases": {least: iam.Viewer, action: "datasets:read", request: ofSpec, names: true},

		"set_secret":   {least: iam.Admin, action: "secrets:write", writes: true, request: fixed(`{"name":"token","value":"hunter2"}`)},
		"list_secrets": {least: iam.Admin, action: "secrets:read", request: stocked("{}")},
		"delete_secret": {least: iam.Admin, action: "secrets:write", writes: true, status: 204, names: true, request: func(w *matrixWorld, _ visitor) string {
			name := freshID()
			w.owner.ok("PUT /secrets/"+name, `{"value":"hunter2"}`)
			return fmt.Sprintf(`{"name":%q}`, name)
		}},

		"submit_run": {least: iam.Member, action: "runs:submit", writes: true, status: 202, request: stocked(aRun), names: true},
		"list_runs":  {least: iam.Viewer, action: "runs:read", request: stocked("{}")},
		"get_run": {least: iam.Viewer, action: "runs:read", names: true, request: func(w *matrixWorld, _ visitor) string {
			return withID(w.stock().run)
		}},
		"cancel_run": {least: iam.Member, action: "runs:submit", writes: true, names: true, late: true, request: func(w *matrixWorld, _ visitor) string {
			return withID(w.stock().run)
		}},

		"run_scorecard":        {least: iam.Member, action: "scorecards:run", writes: true, status: 202, request: stocked(aScorecard), names: true},
		"list_scorecards":      {least: iam.Viewer, action: "scorecards:read", request: stocked("{}")},
		"get_scorecard":        {least: iam.Viewer, action: "scorecards:read", request: aCard, names: true},
		"list_scorecard_cases": {least: iam.Viewer, action: "scorecards:read", request: aCard, names: true},
		"export_scorecard":     {least: iam.Viewer, action: "scorecards:read", request: aCard, names: true},
		"cancel_scorecard":     {least: iam.Member, action: "scorecards:run", writes: true, request: aCard, names: true, late: true},
		"compare_scorecards": {least: iam.Viewer, action: "scorecards:read", names: true, request: func(w *matrixWorld, _ visitor) string {
			return fmt.Sprintf(`{"id":%q,"other":%[1]q}`, w.stock().scorecard)
		}},

		"get_usage":     {least: iam.Viewer, action: "runs:read"},
		"set_allowance": {operator: true, request: stocked(`{"id":"WORKSPACE","concurrency":2}`)},
	}
	for _, r := range matrixRegistries {
		fresh := func(*matrixWorld, visitor) string { return r.spec(freshID()) }
		rows["register_"+r.one] = matrixRow{least: r.writer, action: r.write, writes: true, status: 201, request: fresh}
		rows["validate_"+r.one] = matrixRow{least: r.writer, action: r.write, request: fresh}
		rows["list_"+r.many] = matrixRow{least: iam.Viewer, action: r.many + ":read", request: stocked("{}")}
		rows["list_"+r.one+"_versions"] = matrixRow{least: iam.Viewer, action: r.many + ":read", request: stocked(withID("WORKSPACE")), names: true}
		rows["get_"+r.one] = matrixRow{least: iam.Viewer, action: r.many + ":read", request: ofSpec, names: true}
		rows["share_"+r.one] = matrixRow{operator: true, status: 201, request: fresh}
	}
	return rows
}

type matrixRegistry struct {
	one, many, write string
	writer           iam.WorkspaceRole
	fields           string
}

func (r matrixRegistry) spec(id string) string {
	return fmt.Sprintf(`{"id":%q,"version":"1.0.0",%s}`, id, r.fields)
}

var matrixRegistries = []matrixRegistry{
	{"harness", "harnesses", "harnesses:register", iam.Admin, `"kind":"builtin","builtin":"echo"`},
	{"dataset", "datasets", "datasets:write", iam.Member, `"cases":[{"id":"c","task":"a","expected":"a"}]`},
	{"judge", "judges", "judges:write", iam.Member, `"kind":"harness","rubric":"Is it right?","harness":{"id":"grader","version":"1.0.0"}`},
	{"runtime", "runtimes", "runtimes:write", iam.Admin, `"kind":"local"`},
}

const (
	aRun       = `{"harness":{"id":"WORKSPACE","version":"latest"},"case":{"id":"c","task":"a"}}`
	aScorecard = `{"harness":{"id":"WORKSPACE","version":"latest"},"dataset":{"id":"WORKSPACE","version":"latest"}}`
)

// matrixStock is the ids of a world's run and scorecard.
type matrixStock struct{ run, scorecard string }

// stock gives the world one of everything, named after it so that a leak shows.
func (w *matrixWorld) stock() matrixStock {
	if w.stocked == (matrixStock{}) {
		for _, r := range matrixRegistries {
			w.owner.ok("POST /"+r.many, r.spec(w.id))
		}
		w.owner.ok("PUT /secrets/"+w.id, `{"value":"hunter2"}`)
		submit := func(request, body string) string {
			return answer[tenant.Ref](w.owner, request, strings.ReplaceAll(body, "WORKSPACE", w.id)).ID
		}
		w.stocked = matrixStock{submit("POST /runs", aRun), submit("POST /scorecards", aScorecard)}
	}
	return w.stocked
}

// stocked is a request to a world that has its stock, with the world's id for WORKSPACE.
func stocked(request string) func(*matrixWorld, visitor) string {
	return func(w *matrixWorld, _ visitor) string {
		w.stock()
		return strings.ReplaceAll(request, "WORKSPACE", w.id)
	}
}
