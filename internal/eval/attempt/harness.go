package attempt

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

const (
	defaultTimeout       = 5 * time.Minute
	maxHarnessReplyBytes = 16 << 20
)

// product is what a harness gives.
type product struct {
	Output string
	Images spec.Images
	log    string
}

var builtins = map[string]func(task string) string{
	"echo":      func(task string) string { return task },
	"uppercase": strings.ToUpper,
}

// produce runs a harness, and masks what it gives. Beside an error there may still be an output.
func (a *attempt) produce(ctx context.Context, h spec.Harness, timeout time.Duration, c spec.Case) (product, error) {
	timeout = cmp.Or(timeout, time.Duration(h.TimeoutSeconds)*time.Second, defaultTimeout)
	switch h.Kind {
	case spec.BuiltinHarness:
		return product{Output: builtins[h.Builtin](c.Task)}, nil
	case spec.HTTPHarness:
		return a.callHarness(ctx, h, timeout, c)
	}
	env := make(map[string]string)
	maps.Copy(env, h.Env)
	for variable, secret := range h.Secrets {
		env[variable] = a.secrets[secret]
	}
	result, err := a.run(ctx, job.Job{Image: h.Image, Setup: h.Setup, Command: h.Command, Values: map[string]string{"task": c.Task}, Env: env, Timeout: timeout})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("the command exited with status %d", result.ExitCode)
	}
	return product{Output: result.Output, log: result.Log}, err
}

// run runs a job on the plan's runtime, and masks its result. A job that is cut short is an error.
func (a *attempt) run(ctx context.Context, j job.Job) (job.Result, error) {
	runtime, err := a.Runtimes.Open(a.plan.Runtime, a.secrets[a.plan.Runtime.CredentialSecret])
	if err != nil {
		return job.Result{}, err
	}
	j.ID = strings.ToLower(rand.Text())
	result, err := runtime.Run(ctx, j)
	result.Output, result.Log = a.mask.head(result.Output, job.MaxOutputBytes), a.mask.tail(result.Log, job.MaxLogBytes)
	if err == nil && result.Failure != "" {
		err = errors.New(result.Failure)
	}
	return result, err
}

// assignment is what an http harness is sent. It lacks what is expected.
type assignment struct {
	CaseID string   `json:"caseId"`
	Task   string   `json:"task"`
	Images []string `json:"images,omitempty"`
}

func (a *attempt) callHarness(ctx context.Context, h spec.Harness, timeout time.Duration, c spec.Case) (p product, _ error) {
	header := make(http.Header)
	for name, value := range h.Headers {
		header.Set(name, value)
	}
	for name, secret := range h.Secrets {
		header.Set(name, strings.TrimSpace(a.secrets[secret]))
	}
	if h.BearerSecret != "" {
		header.Set("Authorization", "Bearer "+strings.TrimSpace(a.secrets[h.BearerSecret]))
	}
	// A harness may act on the world, so only a request that it turned away is sent again.
	turnedAway := func(r reply) bool { return r.status == http.StatusTooManyRequests }
	got, err := a.post(ctx, call{h.URL, header, timeout, maxHarnessReplyBytes, turnedAway}, assignment{c.ID, c.Task, c.Images})
	if err != nil {
		return p, err
	}
	var fields struct {
		Output jsontext.Value `json:"output"`
		Images spec.Images    `json:"images"`
	}
	switch mediaType, _, _ := mime.ParseMediaType(got.header.Get("Content-Type")); { // without one it must be JSON
	case mediaType == "text/plain":
		p.Output = string(got.body)
	case json.Unmarshal(got.body, &fields) != nil || fields.Output == nil || fields.Output.Kind() == 'n':
		return p, fmt.Errorf(`the harness must reply {"output":...} with up to %d images, or with text/plain`, spec.MaxImages)
	case json.Unmarshal(fields.Output, &p.Output) != nil:
		p.Output = string(fields.Output)
	}
	if len(p.Output) > job.MaxOutputBytes {
		return product{}, fmt.Errorf("the output is over the limit of %d bytes", job.MaxOutputBytes)
	}
	for _, image := range fields.Images {
		if !spec.IsImage(image) {
			return product{}, errors.New("the harness's images must be https: URLs, or base64 data: URLs of PNG, JPEG, GIF or WebP")
		}
		p.Images = append(p.Images, a.mask.text(image))
	}
	p.Output = a.mask.text(p.Output)
	return p, nil
}
