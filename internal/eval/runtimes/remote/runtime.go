package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/corbel-iam/corbel/internal/eval/job"
)

const (
	wrapperFile = "wrapper"

	// grace is how long after its timeout a job has to report, before it is ended without a report.
	grace = 30 * time.Second
	// patience is how long a cluster may fail to answer about a job, and flush how long its log may lack the start of a report.
	patience = 30 * time.Second
	flush    = 5 * time.Second
	// settle is how long a cancelled job's submission may go on, so that its removal comes after it.
	settle      = 2 * time.Second
	removalTime = 15 * time.Second
	// skew is how far two servers' clocks may differ.
	skew = 5 * time.Minute

	maxErrorBytes = 1 << 10
)

// Runtime is a job.Runtime on a cluster.
type Runtime struct {
	Cluster Cluster
	// Image is for jobs that name none.
	Image string
	// StartLimit is how long a job may wait to start.
	StartLimit time.Duration
	// Credential is kept out of errors.
	Credential string
	Log        *slog.Logger
}

// imageName leaves out what a cluster would interpolate.
var imageName = regexp.MustCompile(`^[A-Za-z0-9_.:/@+\[\]-]*$`)

// CheckImage says why a text cannot name an image.
func CheckImage(image string) error {
	if !imageName.MatchString(image) {
		return fmt.Errorf("%q is not the name of an image, such as python:3.13-slim", image)
	}
	return nil
}

// ErrNoImage is a Cluster's refusal of a task that needs an image.
var ErrNoImage = errors.New("it needs an image: name one in the harness or in the runtime")

// Run implements job.Runtime.
func (r *Runtime) Run(ctx context.Context, j job.Job) (job.Result, error) {
	script, err := j.Script()
	if err = cmp.Or(err, CheckImage(j.Image)); err != nil {
		return job.Result{Failure: err.Error()}, nil
	}
	if ctx.Err() != nil {
		return job.Result{}, ctx.Err()
	}
	task := Task{
		Name:       NewName(time.Now().Add(r.StartLimit + j.Timeout + grace + skew)),
		JobID:      j.ID,
		Image:      cmp.Or(j.Image, r.Image),
		Files:      map[string]string{wrapperFile: wrapper(j.Timeout), "steps": script.Steps},
		Exports:    script.Exports,
		StartLimit: r.StartLimit,
		RunLimit:   j.Timeout + grace,
	}
	for name, value := range j.Values {
		task.Files["values/"+name] = value
	}
	end, err := r.run(ctx, task)
	if ctx.Err() != nil {
		return job.Result{}, ctx.Err()
	}
	if err != nil {
		return job.Result{}, r.censor(err, j)
	}
	return j.Result(end), nil
}

func (r *Runtime) run(ctx context.Context, task Task) (job.Ending, error) {
	defer r.remove(ctx, task)
	if err := r.submit(ctx, task); err != nil {
		return job.Ending{}, fmt.Errorf("the cluster did not take the job: %w", err)
	}
	status, err := r.await(ctx, task.Name, Running, task.StartLimit)
	if err == nil && status.Phase == Waiting {
		return job.Ending{}, fmt.Errorf("the job did not start within %s: %s", task.StartLimit, cmp.Or(r.Cluster.Delay(ctx, task.Name), "the cluster gave no reason"))
	}
	if err == nil && status.Phase == Running {
		status, err = r.await(ctx, task.Name, Ended, task.RunLimit)
	}
	switch {
	case err != nil:
		return job.Ending{}, fmt.Errorf("the cluster did not say how the job is: %w", err)
	case status.Phase == Failed:
		return job.Ending{}, fmt.Errorf("the cluster could not run the job: %s", status.Cause)
	case status.Phase != Ended:
		return job.Ending{ExitCode: killed, TimedOut: true}, nil
	}
	return r.ending(ctx, status)
}

// killed is a shell's status for a process that got SIGKILL.
const killed = 137

func (r *Runtime) submit(ctx context.Context, task Task) error {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(settle, cancel) })()
	return r.Cluster.Submit(lasting, task)
}

var errNotYet = errors.New("not yet")

// retry calls try until it succeeds or limit has passed, and returns what it last did.
func retry[T any](ctx context.Context, limit time.Duration, try func() (T, error)) (T, error) {
	pace := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 1.2, RandomizationFactor: 0.2, MaxInterval: 2 * time.Second}
	result, err := backoff.Retry(ctx, try, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(limit))
	return result, backoff.LastError(err)
}

// await returns a task's status once it has come as far as phase, or limit has passed.
func (r *Runtime) await(ctx context.Context, name string, phase Phase, limit time.Duration) (Status, error) {
	status, err := retry(ctx, limit, func() (Status, error) {
		status, err := retry(ctx, patience, func() (Status, error) { return r.Cluster.Status(ctx, name) })
		if err != nil {
			return status, backoff.Permanent(err)
		}
		if status.Phase == Waiting && phase == Ended {
			return Status{Phase: Failed, Cause: "it was deleted while it ran"}, nil
		}
		if status.Phase < phase {
			return status, errNotYet
		}
		return status, nil
	})
	if errors.Is(err, errNotYet) {
		err = nil
	}
	return status, err
}

// ending reads the report of a task that has ended.
func (r *Runtime) ending(ctx context.Context, status Status) (job.Ending, error) {
	limit := patience
	if status.Stopped != "" {
		limit = flush // its ending is known without the log
	}
	began := time.Now()
	end, err := retry(ctx, patience, func() (job.Ending, error) {
		printed, err := retry(ctx, limit, func() (string, error) { return r.Cluster.Printed(ctx, status.Instance) })
		end, whole := parseReport(printed)
		switch {
		case whole:
			return end, nil
		case status.Stopped != "":
			return job.Ending{ExitCode: killed}, nil
		case err != nil:
			return end, fmt.Errorf("the cluster did not give the job's log: %w", err)
		}
		// A part of a report is the job's own output in another form, which nobody could mask.
		printed, _, begun := strings.Cut(printed, reportMark)
		err = fmt.Errorf("the job ended without a report (%s): %s", status.Cause, cmp.Or(strings.TrimSpace(printed), "its log is empty or cut short"))
		// A busy node may take long to write out the rest of one.
		if !begun && time.Since(began) > flush {
			err = backoff.Permanent(err)
		}
		return end, err
	})
	end.Stopped = status.Stopped
	return end, err
}

func (r *Runtime) remove(ctx context.Context, task Task) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTime)
	defer cancel()
	// The error is left out: its text is the tenant's cluster's, and could hold anything.
	if r.Cluster.Remove(ctx, task.Name) != nil {
		r.Log.Warn("a cluster did not confirm a job's removal, so any of it that is there is left to expire", "job", task.JobID, "name", task.Name)
	}
}

// censored is an error whose text is fit to show.
type censored struct {
	text  string
	cause error
}

func (c censored) Error() string { return c.text }
func (c censored) Unwrap() error { return c.cause }

// censor bounds an error that quotes a cluster, and takes out any secret that the cluster echoed.
func (r *Runtime) censor(err error, j job.Job) error {
	// Shorter values are settings, and would match all over the text.
	const shortestSecret = 8
	text := err.Error()
	if r.Credential != "" {
		text = strings.ReplaceAll(text, r.Credential, "***")
	}
	for _, value := range j.Env {
		if len(value) >= shortestSecret {
			text = strings.ReplaceAll(text, value, "***")
		}
	}
	return censored{strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], ""), err}
}
