package kube

import (
	"fmt"
	"maps"
	"slices"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

const (
	container     = "job"
	filesFolder   = "/corbel/files"
	scratchFolder = "/corbel/scratch"
	exportsFile   = "exports"

	nobody = 65534
	// keptSeconds is how long a Job that has ended waits for the server to read its log.
	keptSeconds = 300
)

func metadata(name string, task remote.Task) meta.ObjectMeta {
	return meta.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{"app.kubernetes.io/managed-by": "corbel"},
		Annotations: map[string]string{"corbel/job": task.JobID},
	}
}

// pack puts a task's files in as many Secrets as they need, and returns the volume that joins
// them. Kubernetes interpolates nothing there, and those who may read pods see none of it.
func pack(task remote.Task) ([]*core.Secret, *core.ProjectedVolumeSource) {
	files := maps.Clone(task.Files)
	files[exportsFile] = task.Exports
	var secrets []*core.Secret
	var volume core.ProjectedVolumeSource
	room := -1
	for i, path := range slices.Sorted(maps.Keys(files)) {
		if len(files[path]) > room {
			name := fmt.Sprintf("%s-%d", task.Name, len(secrets))
			secrets = append(secrets, &core.Secret{ObjectMeta: metadata(name, task), Immutable: new(true), Data: map[string][]byte{}})
			volume.Sources = append(volume.Sources, core.VolumeProjection{Secret: &core.SecretProjection{Name: name}})
			room = core.MaxSecretSize
		}
		key, last := fmt.Sprint("file-", i), len(secrets)-1
		secrets[last].Data[key] = []byte(files[path])
		volume.Sources[last].Secret.Items = append(volume.Sources[last].Secret.Items, core.KeyToPath{Key: key, Path: path})
		room -= len(files[path])
	}
	return secrets, &volume
}

// job returns a Job whose pod meets the restricted Pod Security Standard, and holds no token.
func (c *Cluster) job(task remote.Task, files *core.ProjectedVolumeSource) *batch.Job {
	memory := *resource.NewQuantity(int64(c.config.Resources.MemoryMiB)<<20, resource.BinarySI)
	cpu := *resource.NewMilliQuantity(int64(c.config.Resources.CPUMillis), resource.DecimalSI)
	pod := core.PodSpec{
		RestartPolicy:                 core.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(1)),
		NodeSelector:                  c.config.NodeSelector,
		SecurityContext: &core.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
			SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
		},
		Volumes: []core.Volume{
			{Name: "files", Projected: files},
			{Name: "scratch", EmptyDir: &core.EmptyDirVolumeSource{}},
		},
		Containers: []core.Container{{
			Name:         container,
			Image:        task.Image,
			Command:      []string{"/bin/sh"},
			Args:         remote.Arguments(filesFolder, filesFolder+"/"+exportsFile, scratchFolder),
			VolumeMounts: []core.VolumeMount{{Name: "files", MountPath: filesFolder, ReadOnly: true}, {Name: "scratch", MountPath: scratchFolder}},
			Resources: core.ResourceRequirements{
				Requests: core.ResourceList{core.ResourceCPU: cpu, core.ResourceMemory: memory},
				Limits:   core.ResourceList{core.ResourceMemory: memory},
			},
			SecurityContext: &core.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}}},
		}},
	}
	if c.config.RuntimeClass != "" {
		pod.RuntimeClassName = &c.config.RuntimeClass
	}
	if c.config.ImagePullSecret != "" {
		pod.ImagePullSecrets = []core.LocalObjectReference{{Name: c.config.ImagePullSecret}}
	}
	return &batch.Job{
		ObjectMeta: metadata(task.Name, task),
		Spec: batch.JobSpec{
			BackoffLimit:            new(int32(0)),
			ActiveDeadlineSeconds:   new(remote.Seconds(task.StartLimit + task.RunLimit)),
			TTLSecondsAfterFinished: new(int32(keptSeconds)),
			Template:                core.PodTemplateSpec{ObjectMeta: metadata("", task), Spec: pod},
		},
	}
}
