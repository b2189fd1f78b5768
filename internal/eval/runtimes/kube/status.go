package kube

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// absentImage is how registries say that an image is not there, or is not for this cluster.
var absentImage = regexp.MustCompile(`(?i)not found|manifest unknown|name unknown|denied|unauthorized`)

// hopeless reports whether a container waits until somebody steps in. The kubelet
// tries again after any other failed pull, such as one over its own rate or a registry's.
func hopeless(waiting *core.ContainerStateWaiting) bool {
	switch waiting.Reason {
	case "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError":
		return true
	case "ErrImagePull", "ImagePullBackOff":
		return absentImage.MatchString(waiting.Message)
	}
	return false
}

// stateOf returns that of the job's own container.
func stateOf(pod *core.Pod) core.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status.State
		}
	}
	return core.ContainerState{}
}

// disruption says why the cluster is taking a pod away, as a drain or a pod of higher priority makes it.
func disruption(pod *core.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.DisruptionTarget && condition.Status == core.ConditionTrue {
			return condition.Reason + ": " + condition.Message
		}
	}
	return ""
}

// pod returns a Job's pod, or nil.
func (c *Cluster) pod(ctx context.Context, name string) (*core.Pod, error) {
	var pods core.PodList
	if err := do(ctx, c.on(c.core.Get(), "pods").Param("labelSelector", batch.JobNameLabel+"="+name)).Into(&pods); err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return &pods.Items[0], nil
}

// Status implements remote.Cluster.
func (c *Cluster) Status(ctx context.Context, name string) (remote.Status, error) {
	pod, err := c.pod(ctx, name)
	if pod == nil {
		return remote.Status{}, err
	}
	state, status := stateOf(pod), remote.Status{Instance: pod.Name}
	switch ended := state.Terminated; {
	case disruption(pod) != "" && pod.DeletionTimestamp != nil && (ended == nil || ended.ExitCode != 0):
		status.Phase, status.Cause = remote.Failed, disruption(pod)
	case pod.Status.Reason != "" && pod.Status.Phase == core.PodFailed:
		status.Phase, status.Cause = remote.Failed, pod.Status.Reason+": "+pod.Status.Message
	case ended != nil && ended.Reason == "StartError":
		status.Phase, status.Cause = remote.Failed, ended.Message
	case ended != nil:
		status.Phase, status.Cause = remote.Ended, fmt.Sprintf("%s, exit status %d", ended.Reason, ended.ExitCode)
		if ended.Reason == "OOMKilled" {
			status.Stopped = c.config.Resources.OutOfMemory()
		}
	case state.Running != nil:
		status.Phase = remote.Running
	case state.Waiting != nil && hopeless(state.Waiting):
		status.Phase, status.Cause = remote.Failed, state.Waiting.Reason+": "+state.Waiting.Message
	}
	return status, nil
}

// Delay implements remote.Cluster. Only events tell why a pod was not made, or is stuck on its node.
func (c *Cluster) Delay(ctx context.Context, name string) string {
	if pod, _ := c.pod(ctx, name); pod != nil {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
				return "no node can take it: " + condition.Message
			}
		}
		if waiting := stateOf(pod).Waiting; waiting != nil && waiting.Message != "" {
			return waiting.Reason + ": " + waiting.Message
		}
		name = pod.Name
	}
	var events core.EventList
	if do(ctx, c.on(c.core.Get(), "events").Param("fieldSelector", "involvedObject.name="+name)).Into(&events) != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b core.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
