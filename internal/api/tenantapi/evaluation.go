package tenantapi

import (
	"context"
	"net/http"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Registry is the operations on one kind of spec.
type Registry[S spec.Spec] struct {
	eval.Registry[S]
	Register, Share Op[S, eval.Registered]
	Validate        Op[S, eval.Validation]
	List            Op[eval.EntryQuery, route.Listing[eval.Entry]]
	Versions        Op[tenant.Ref, eval.Entry]
	Get             Op[spec.Ref, S]
}

func registry[S spec.Spec](r eval.Registry[S], read, write iam.Pattern, bulk ...string) Registry[S] {
	one, many := r.Kind, r.Plural
	return Registry[S]{
		Registry: r,
		Register: onRegistry(Spec{
			Name: "register_" + one, Route: "POST /" + many, Needs: write, Status: http.StatusCreated, Bulk: bulk, Command: many + " register",
			Summary: "Register a version of a " + one + ". One that exists must have the same content.",
		}, r.Register),
		Validate: onRegistry(Spec{
			Name: "validate_" + one, Route: "POST /" + many + "/validate", Needs: write, Reads: true, Bulk: bulk, Command: many + " validate",
			Summary: "Check a " + one + ", and register nothing.",
		}, r.Validate),
		List: onRegistry(Spec{
			Name: "list_" + many, Route: "GET /" + many, Needs: read, Command: many + " list", Columns: []string{"id", "owner", "latest", "versions"},
			Summary: "List the workspace's " + many + ", and the shared ones.",
		}, r.List),
		Versions: onRegistry(Spec{
			Name: "list_" + one + "_versions", Route: "GET /" + many + "/{id}", Needs: read, Command: many + " versions",
			Summary: "List the versions of a " + one + ".",
		}, r.Versions),
		Get: onRegistry(Spec{
			Name: "get_" + one, Route: "GET /" + many + "/{id}/versions/{version}", Needs: read, Command: many + " show",
			Summary: "Return one version of a " + one + ", whole.",
		}, r.Get),
		Share: onRegistry(Spec{
			Name: "share_" + one, Route: "POST " + operatorPrefix + "shared/" + many, Status: http.StatusCreated, Bulk: bulk, Command: "shared " + one,
			Summary: "Register a " + one + " for every workspace.",
		}, r.Register),
	}
}

func onRegistry[In, Out any](spec Spec, run func(context.Context, *eval.Service, *tenant.Principal, In) (Out, error)) Op[In, Out] {
	return onEval(spec, func(s *eval.Service, ctx context.Context, by *tenant.Principal, in In) (Out, error) {
		return run(ctx, s, by, in)
	})
}

// The operations on registries, secrets, runs and scorecards.
var (
	Harnesses = registry(eval.Harnesses, iam.OpHarnessesRead, iam.OpHarnessesRegister)
	Datasets  = registry(eval.Datasets, iam.OpDatasetsRead, iam.OpDatasetsWrite, "cases")

	ImportDataset = onEval(Spec{
		Name: "import_dataset", Route: "POST /datasets/import", Needs: iam.OpDatasetsWrite, Status: http.StatusCreated, Bulk: []string{"text", "data"}, Command: "datasets import",
		Summary: "Register a dataset from a CSV or JSON Lines file.",
	}, (*eval.Service).Import)
	ListCases = onEval(Spec{
		Name: "list_dataset_cases", Route: "GET /datasets/{id}/versions/{version}/cases", Needs: iam.OpDatasetsRead, Command: "datasets cases",
		Columns: []string{"id", "task", "expected"},
		Summary: "List the cases of a dataset.",
	}, (*eval.Service).Cases)

	Judges   = registry(eval.Judges, iam.OpJudgesRead, iam.OpJudgesWrite)
	Runtimes = registry(eval.Runtimes, iam.OpRuntimesRead, iam.OpRuntimesWrite)

	PutSecret = onEval(Spec{
		Name: "set_secret", Route: "PUT /secrets/{name}", Needs: iam.OpSecretsWrite, Command: "secrets set",
		Summary: "Set a secret's value, or who may receive it.",
	}, (*eval.Service).PutSecret)
	ListSecrets = onEval(Spec{
		Name: "list_secrets", Route: "GET /secrets", Needs: iam.OpSecretsRead, Command: "secrets list", Columns: []string{"name", "hosts", "harnesses", "updatedAt"},
		Summary: "List the secrets, without their values.",
	}, (*eval.Service).Secrets)
	DeleteSecret = onEval(Spec{
		Name: "delete_secret", Route: "DELETE /secrets/{name}", Needs: iam.OpSecretsWrite, Command: "secrets delete",
		Summary: "Delete a secret.",
	}, (*eval.Service).DeleteSecret)

	SubmitRun = onEval(Spec{
		Name: "submit_run", Route: "POST /runs", Needs: iam.OpRunsSubmit, Status: http.StatusAccepted, Command: "runs submit",
		Summary: "Queue a harness to be run on one case.",
	}, (*eval.Service).SubmitRun)
	ListRuns = onEval(Spec{
		Name: "list_runs", Route: "GET /runs", Needs: iam.OpRunsRead, Command: "runs list", Columns: []string{"id", "status", "harness", "caseId", "verdict", "createdAt"},
		Summary: "List the runs, the latest first.",
	}, (*eval.Service).Runs)
	GetRun = onEval(Spec{
		Name: "get_run", Route: "GET /runs/{id}", Needs: iam.OpRunsRead, Command: "runs show",
		Summary: "Describe a run, with its output once it has finished.",
	}, (*eval.Service).GetRun)
	CancelRun = onEval(Spec{
		Name: "cancel_run", Route: "POST /runs/{id}/cancel", Needs: iam.OpRunsSubmit, Command: "runs cancel",
		Summary: "Stop a run.",
	}, (*eval.Service).CancelRun)

	RunScorecard = onEval(Spec{
		Name: "run_scorecard", Route: "POST /scorecards", Needs: iam.OpScorecardsRun, Status: http.StatusAccepted, Command: "scorecards run",
		Summary: "Queue a harness to be run on every case of a dataset.",
	}, (*eval.Service).SubmitScorecard)
	ListScorecards = onEval(Spec{
		Name: "list_scorecards", Route: "GET /scorecards", Needs: iam.OpScorecardsRead, Command: "scorecards list",
		Columns: []string{"id", "status", "dataset", "harness", "done", "passRate", "createdAt"},
		Summary: "List the scorecards, the latest first.",
	}, (*eval.Service).Scorecards)
	GetScorecard = onEval(Spec{
		Name: "get_scorecard", Route: "GET /scorecards/{id}", Needs: iam.OpScorecardsRead, Command: "scorecards show",
		Summary: "Describe a scorecard, with its progress and its summary.",
	}, (*eval.Service).GetScorecard)
	ListResults = onEval(Spec{
		Name: "list_scorecard_cases", Route: "GET /scorecards/{id}/cases", Needs: iam.OpScorecardsRead, Command: "scorecards cases",
		Columns: []string{"caseId", "verdict", "score", "expected", "error|output"},
		Summary: "List how each case of a scorecard went.",
	}, (*eval.Service).Results)
	CompareScorecards = onEval(Spec{
		Name: "compare_scorecards", Route: "GET /scorecards/{id}/compare/{other}", Needs: iam.OpScorecardsRead, Command: "scorecards compare",
		Summary: "Compare two scorecards, case by case.",
	}, (*eval.Service).Compare)
	ExportScorecard = onEval(Spec{
		Name: "export_scorecard", Route: "GET /scorecards/{id}/export", Needs: iam.OpScorecardsRead, Command: "scorecards export",
		Summary: "Return a scorecard's cases as CSV.",
	}, (*eval.Service).Export)
	CancelScorecard = onEval(Spec{
		Name: "cancel_scorecard", Route: "POST /scorecards/{id}/cancel", Needs: iam.OpScorecardsRun, Command: "scorecards cancel",
		Summary: "Stop a scorecard. The cases that have a verdict keep it.",
	}, (*eval.Service).CancelScorecard)

	GetUsage = onEval(Spec{
		Name: "get_usage", Route: "GET /usage", Needs: iam.OpRunsRead, Command: "usage",
		Summary: "Say how much the workspace may run, and how much it has.",
	}, (*eval.Service).Usage)
	_ = onEval(Spec{
		Name: "set_allowance", Route: "PUT /internal/workspaces/{id}/allowance", Command: "tenants allow",
		Summary: "Set how much one workspace may run. What is left out is the server's setting.",
	}, (*eval.Service).SetAllowance)
)
