// Package job says what a runtime is: a place where a tenant's untrusted command runs.
package job

import (
	"context"
	"time"
)

// Bounds on what is kept of a job.
const (
	MaxOutputBytes = 1 << 20
	MaxLogBytes    = 16 << 10
)

// Bounds on what a job is given, and on what it prints beside its output.
const (
	// MaxValueBytes bounds a value, which a job can always read from its file.
	MaxValueBytes = 1 << 20
	// MaxWordBytes bounds a placeholder's value and a variable: Linux takes no argument over 128 KiB.
	MaxWordBytes = 120 << 10
	// MaxPrintedBytes bounds standard error, of which only the end is kept.
	MaxPrintedBytes = 32 << 20

	maxLineBytes = 64 << 10
)

// Job is one command. Nothing of it is seen by any other job.
type Job struct {
	// ID is unique to this attempt, and is made of a-z, 0-9 and -.
	ID string
	// Image is for runtimes that run containers.
	Image string
	// Setup is lines for sh -c that run before Command, in the same folder. If one fails, the job does.
	Setup []string
	// Command is a line for sh -c. Each {{name}} in it, or in Setup, is one word of data: Values[name].
	Command string
	// Values are also files: $CORBEL_VALUES/name.
	Values map[string]string
	// Env may hold secrets, so it reaches no log, no error and no host's command line.
	Env     map[string]string
	Timeout time.Duration
}

// Result is how a job ended.
type Result struct {
	// Output is Command's standard output, up to MaxOutputBytes. It may not be UTF-8.
	Output string
	// Log is the last MaxLogBytes of its standard error, and of all that Setup printed.
	Log      string
	ExitCode int
	// Failure, unless empty, says why the job did not run to its own end: a failed
	// set-up step, its timeout, or another limit.
	Failure string
}

// Runtime runs jobs. It is safe for concurrent use.
type Runtime interface {
	// Run runs a job, and leaves nothing of it behind, even when ctx ends first.
	// An error means that the runtime could not; its text is shown to the tenant.
	Run(ctx context.Context, job Job) (Result, error)
}
