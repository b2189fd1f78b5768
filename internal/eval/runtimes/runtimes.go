// Package runtimes opens the places where tenants' commands run.
package runtimes

import (
	"fmt"
	"log/slog"

	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/sandbox"
)

// Options is the operator's settings. The zero value has the defaults.
type Options = sandbox.Options

// Runtimes opens runtimes. It is safe for concurrent use.
type Runtimes struct {
	local  *sandbox.Sandbox
	policy egress.Policy
}

// New checks the settings, and starts nothing. Clusters are dialled only as policy permits.
func New(options Options, policy egress.Policy, log *slog.Logger) (*Runtimes, error) {
	local, err := sandbox.New(options, log)
	if err != nil {
		return nil, err
	}
	return &Runtimes{local: local, policy: policy}, nil
}

// Close releases idle connections. Jobs end with their own contexts.
func (r *Runtimes) Close() error { return nil }

// Open returns the runtime that spec describes, given its cluster's token. It contacts nothing.
func (r *Runtimes) Open(spec Spec, _ string) (job.Runtime, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	if spec.Kind != Local {
		return nil, fmt.Errorf("this server cannot run jobs on %s", spec.Kind)
	}
	return r.local, nil
}
