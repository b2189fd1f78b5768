package kube

import (
	"context"
	"fmt"
	"slices"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// hopeless is the reasons for which a container waits until somebody steps in.
var hopeless = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}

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
	var state core.ContainerState
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			state = status.State
		}
	}
	status := remote.Status{Instance: pod.Name}
	switch ended := state.Terminated; {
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
	case state.Waiting != nil && slices.Contains(hopeless, state.Waiting.Reason):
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
		name = pod.Name
	}
	var events core.EventList
	if do(ctx, c.on(c.core.Get(), "events").Param("fieldSelector", "involvedObject.name="+name)).Into(&events) != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b core.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
