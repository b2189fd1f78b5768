package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// exits runs a command of the tenant API, expects a status, and returns both of its streams.
func (v visitor) exits(status int, stdin string, args ...string) (stdout, stderr string) {
	v.t.Helper()
	stdout, stderr, err := corbel(v.t, stdin, append(args, "--url", "http://"+v.at.public, "--api-key", v.bearer)...)
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		testkit.OK(v.t, err)
	}
	if got != status {
		v.t.Errorf("corbel %s exited with %d, want %d:\n%s%s", args, got, status, stdout, stderr)
	}
	return stdout, stderr
}

func TestEvaluatingFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	acme, file := s.tenantKey("acme"), filepath.Join(t.TempDir(), "questions@2.0.0.csv")
	prints := func(status int, stdin, line string, wanted ...string) string {
		t.Helper()
		stdout, stderr := acme.exits(status, stdin, strings.Fields(line)...)
		contains(t, strings.Join(strings.Fields(stdout+stderr), " "), wanted...)
		return stdout
	}
	s.run("", "shared", "load", "../../examples")
	testkit.OK(t, os.WriteFile(file, []byte("\ufeffQuestion;Answer\r\na;A\r\nb;B\r\nC;C\r\nd;d\r\n"), 0o600))
	acme.exits(0, "", "datasets", "import", file)
	prints(0, "", "datasets list", "questions acme 2.0.0", "shout _shared")
	prints(0, `{"prompt":"x"}`, "datasets import - --id blind")
	prints(0, "{id: fair, version: 1.0.0, kind: model, provider: anthropic, model: m, passThreshold: 0.8, rubric: Is it polite?}", "judges register -")
	prints(0, "", "judges show fair --json", `"passThreshold":`, "0.8")
	prints(1, "id: h\nversion: 1.0.0\ncomand: x", "harnesses validate -", `unknown field "comand"`)

	const scoring = "scorecard run --json --dataset questions --harness "
	base := parse[eval.Scorecard](prints(0, "", scoring+"echo --wait"))
	head := parse[eval.Scorecard](prints(0, "", scoring+"uppercase@1.0.0 --wait --min-pass-rate 75%"))
	prints(3, "", scoring+"uppercase --min-pass-rate 0.76", "75% is below 76%")
	prints(1, "", scoring+"missing --min-pass-rate 0.5", "no harness")
	prints(1, "", "scorecard run --dataset blind --harness echo --min-pass-rate 0", "no case was scored")
	prints(80, "", scoring+"echo --min-pass-rate 90", "not a rate")
	prints(0, "", "scorecards compare "+base.ID+" "+head.ID, "1 regressed, 2 improved", "4 regressed passed failed D")
	prints(0, "", "scorecards cases --verdict failed "+head.ID, "4 failed 0 d D")
	prints(0, "", "scorecards export "+head.ID, "case,verdict,score", "4,failed,0,d,d,D")

	prints(0, "", "runs submit --harness uppercase --expected HI --wait hi", "passed")
	prints(3, "", "runs submit --harness echo --expected HI --wait hi", "failed")
	lacks(t, "the reply", prints(0, modelKey+"\n", "secrets set key --hosts api.example --harnesses agent"), modelKey)
	prints(0, "", "secrets set key --keep-value --harnesses other")
	prints(0, "", "secrets list", "key api.example other")
	prints(0, "", "usage --json", `"cases":`, "15")
}

func TestTheDemoShowsAScorecard(t *testing.T) {
	t.Parallel()
	demo := spawn(t, "corbel", "demo")
	demo.awaitLine("Press Ctrl-C")
	contains(t, strings.Join(strings.Fields(demo.output.String()), " "), "echo@1.0.0 2 of 8 passed", "uppercase@1.0.0 7 of 8 passed")
	listed, err := exec.CommandContext(t.Context(), "sh", "-c", demo.awaitLine("scorecards list")).CombinedOutput()
	contains(t, string(listed), "succeeded", "uppercase")
	testkit.OK(t, err)
	demo.stop()
}
