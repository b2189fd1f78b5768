//go:build !linux

package sandbox

import (
	"context"
	"errors"

	"github.com/corbel-iam/corbel/internal/eval/job"
)

// Run implements job.Runtime.
func (*Sandbox) Run(context.Context, job.Job) (job.Result, error) {
	return job.Result{}, errors.New("this server has no sandbox: run it on Linux with bubblewrap, or use a nomad or k8s runtime")
}
