package nomad

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// allocation returns a job's first allocation, or nil.
func (c *Cluster) allocation(ctx context.Context, name string) (first *api.AllocationListStub, err error) {
	// The library's own calls for lists sort them, and a null in a tenant's reply would panic.
	var allocations []api.AllocationListStub
	_, err = c.api.Raw().Query("/v1/job/"+name+"/allocations", &allocations, reading(ctx))
	for i := range allocations {
		if first == nil || allocations[i].CreateIndex < first.CreateIndex {
			first = &allocations[i]
		}
	}
	return first, err
}

func ended(allocation *api.AllocationListStub) bool {
	return allocation.ClientStatus == api.AllocClientStatusComplete || allocation.ClientStatus == api.AllocClientStatusFailed
}

// Status implements remote.Cluster.
func (c *Cluster) Status(ctx context.Context, name string) (remote.Status, error) {
	allocation, err := c.allocation(ctx, name)
	if err != nil || allocation == nil {
		return remote.Status{}, err
	}
	status := remote.Status{Instance: allocation.ID, Cause: account(allocation)}
	state := allocation.TaskStates[mainTask]
	started := state != nil && !state.StartedAt.IsZero()
	switch {
	case ended(allocation) && started:
		status.Phase = remote.Ended
		if slices.ContainsFunc(state.Events, func(e *api.TaskEvent) bool { return e != nil && e.Details["oom_killed"] == "true" }) {
			status.Stopped = c.config.Resources.OutOfMemory()
		}
	case ended(allocation) || allocation.ClientStatus == api.AllocClientStatusLost:
		status.Phase = remote.Failed
	case started:
		status.Phase = remote.Running
	}
	return status, nil
}

// routine is the events that explain nothing.
var routine = []string{api.TaskReceived, api.TaskSetup, api.TaskStarted, api.TaskNotRestarting, api.TaskLeaderDead, api.TaskSiblingFailed, api.TaskKilled}

// account tells what has happened to an allocation.
func account(allocation *api.AllocationListStub) string {
	told := []string{"its allocation is " + allocation.ClientStatus}
	if allocation.DesiredDescription != "" {
		told = append(told, allocation.DesiredDescription) // such as a drain, or a job of higher priority
	}
	for _, task := range []string{mainTask, deadlineTask} {
		if state := allocation.TaskStates[task]; state != nil && (task == mainTask || state.Failed) {
			for _, event := range state.Events {
				if event != nil && !slices.Contains(routine, event.Type) {
					told = append(told, fmt.Sprintf("task %s: %s", task, event.DisplayMessage))
				}
			}
		}
	}
	return strings.Join(told, "; ")
}

// Delay implements remote.Cluster.
func (c *Cluster) Delay(ctx context.Context, name string) string {
	if allocation, _ := c.allocation(ctx, name); allocation != nil {
		return account(allocation)
	}
	var evaluations []api.Evaluation
	_, _ = c.api.Raw().Query("/v1/job/"+name+"/evaluations", &evaluations, reading(ctx)) // without them there is no reason to give
	for _, evaluation := range evaluations {
		if tried := evaluation.FailedTGAllocs[group]; tried != nil {
			return "no node can take it: " + obstacles(tried)
		}
	}
	return ""
}

func obstacles(tried *api.AllocationMetric) string {
	told := slices.Concat(tried.QuotaExhausted, slices.Sorted(maps.Keys(tried.ConstraintFiltered)))
	for _, resource := range slices.Sorted(maps.Keys(tried.DimensionExhausted)) {
		told = append(told, "not enough "+resource)
	}
	if len(told) == 0 {
		return "none is ready in its datacenters"
	}
	return strings.Join(told, "; ")
}
