// Package attempt runs a harness on one case, and scores the output.
package attempt

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// Verdict is how a case went.
type Verdict string

// The verdicts. A case that is Errored has no score, and counts against the pass rate.
const (
	Passed   Verdict = "passed"
	Failed   Verdict = "failed"
	Errored  Verdict = "errored"
	Unscored Verdict = "unscored"
)

// Outcome is the result of one case. Its text is UTF-8, with every secret masked.
type Outcome struct {
	Verdict    Verdict  `json:"verdict" enum:"passed,failed,errored,unscored"`
	Score      *float64 `json:"score,omitzero" doc:"From 0 to 1."`
	Reason     string   `json:"reason,omitzero" doc:"The judge's or the grader's."`
	Output     string   `json:"output"`
	Truncated  bool     `json:"truncated,omitzero" doc:"The output was scored whole, and only its start was kept."`
	Log        string   `json:"log,omitzero" doc:"The end of a command's standard error."`
	Error      string   `json:"error,omitzero"`
	DurationMS int64    `json:"durationMs"`
}

// Plan is all that cases are run with.
type Plan struct {
	Harness spec.Harness
	Runtime runtimes.Spec
	// Judge, unless nil, scores every case, with JudgeHarness if it is of that kind.
	Judge        *spec.Judge
	JudgeHarness spec.Harness
	// Grader, unless nil, is for the cases that have none of their own.
	Grader *spec.Grader
	// Timeout, unless zero, takes the place of the harness's.
	Timeout time.Duration
}

// Runner runs cases. It is safe for concurrent use.
type Runner struct {
	Runtimes *runtimes.Runtimes
	// Client calls the addresses that tenants give.
	Client *http.Client
}

// attempt is one case under way.
type attempt struct {
	*Runner
	plan    *Plan
	secrets map[string]string
	mask    masker
}

// Run runs one case. secrets has the value of each of plan.Secrets.
func (r *Runner) Run(ctx context.Context, plan *Plan, secrets map[string]string, c spec.Case) Outcome {
	a, start := &attempt{r, plan, secrets, newMasker(secrets)}, time.Now()
	// Members write graders and judges, so those see only what a member may.
	product, err := a.produce(ctx, plan.Harness, plan.Timeout, c)
	o := Outcome{Output: product.Output, Log: product.log}
	var mark mark
	if err == nil {
		mark, err = a.score(ctx, c, product)
	}
	if o.Verdict, o.Score, o.Reason = mark.verdict, mark.score, a.mask.text(mark.reason); err != nil {
		o.Verdict, o.Score, o.Error = Errored, nil, a.mask.text(err.Error())
	}
	o.Reason, _ = Clip(o.Reason, maxNoteBytes)
	o.Error, _ = Clip(o.Error, maxNoteBytes)
	o.DurationMS = time.Since(start).Milliseconds()
	return o
}

// maxNoteBytes bounds a reason and an error.
const maxNoteBytes = 4 << 10

// Clip returns up to limit bytes of text, cut between characters, and whether that is less than all.
func Clip(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	return strings.ToValidUTF8(text[:limit], ""), true
}

// Use is a secret that a plan needs, and who receives it.
type Use struct {
	Secret string
	// Harness is the id of the harness that gets it, and URL where it is sent. Either may be empty.
	Harness, URL string
	// Cluster marks a runtime's credential.
	Cluster bool
}

// Secrets returns the secrets that the plan needs.
func (p *Plan) Secrets() (uses []Use) {
	for _, h := range []spec.Harness{p.Harness, p.JudgeHarness} {
		for _, name := range h.SecretNames() {
			uses = append(uses, Use{Secret: name, Harness: h.ID, URL: h.URL})
		}
	}
	if p.Judge != nil && p.Judge.APIKeySecret != "" {
		uses = append(uses, Use{Secret: p.Judge.APIKeySecret, URL: p.Judge.Endpoint()})
	}
	if p.Runtime.CredentialSecret != "" {
		uses = append(uses, Use{Secret: p.Runtime.CredentialSecret, URL: p.Runtime.Address, Cluster: true})
	}
	return uses
}
