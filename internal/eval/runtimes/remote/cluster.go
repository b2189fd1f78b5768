// Package remote runs jobs on a tenant's cluster. It holds what is the same for every
// kind of cluster: the script around a job, the waiting, and the cleaning up.
package remote

import (
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
)

// Cluster is what differs between kinds of cluster. Its errors are shown to the tenant.
type Cluster interface {
	// Submit has the cluster run a task once.
	Submit(ctx context.Context, task Task) error
	Status(ctx context.Context, name string) (Status, error)
	// Delay says why a task has not started, if the cluster tells.
	Delay(ctx context.Context, name string) string
	// Printed returns the standard output of a Status's Instance.
	Printed(ctx context.Context, instance string) (string, error)
	// Remove stops and deletes whatever there is of a task.
	Remove(ctx context.Context, name string) error
}

// Task is a job as a cluster gets it.
type Task struct {
	// Name is unique, and is a DNS label that starts with NamePrefix.
	Name  string
	JobID string
	Image string
	// Files, by path, go in one folder. Exports goes in a file, and holds secrets.
	Files   map[string]string
	Exports string
	// The cluster itself ends a task that outlasts these, in case the server has crashed.
	StartLimit, RunLimit time.Duration
}

// Arguments returns those that /bin/sh runs a task with, given where its Files and Exports are, and a folder to write in.
func Arguments(files, exports, scratch string) []string {
	return []string{files + "/" + wrapperFile, files, exports, scratch}
}

// Phase is how far a task has come.
type Phase int

// The phases.
const (
	Waiting Phase = iota
	Running
	// Ended means that it ran, and may have printed a report.
	Ended
	// Failed means that it will not run, or that the cluster lost it.
	Failed
)

// Status is what a cluster says of a task.
type Status struct {
	Phase Phase
	// Instance names the pod or allocation.
	Instance string
	// Cause is the cluster's own account of how the task ended or failed.
	Cause string
	// Stopped, unless empty, names the limit that the cluster stopped it for.
	Stopped string
}

// Resources is what a task reserves.
type Resources struct{ CPUMillis, MemoryMiB int }

// OutOfMemory is the Stopped of a task that outgrew r.
func (r Resources) OutOfMemory() string { return job.OutOfMemory(int64(r.MemoryMiB)) }
