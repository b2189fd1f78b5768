package nomad

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// Docker is the driver that runs images. The others run the node's own programs.
const Docker = "docker"

const (
	group    = "job"
	mainTask = "job"
	// Nomad has no deadline for a job, but it stops a group when one of its tasks fails.
	deadlineTask = "deadline"

	variablePrefix = "nomad/jobs/"
)

// variablePath is one that Nomad lets the job of that name, and no other, read.
func variablePath(name string) string { return variablePrefix + name }

// variable holds a task's secrets: Nomad encrypts it, and it is no part of the job's text.
func variable(task remote.Task) *api.Variable {
	return &api.Variable{Path: variablePath(task.Name), Items: api.VariableItems{"exports": encode(task.Exports)}}
}

// encode hides text from JSON, from templates and from interpolation, each of which would alter it.
func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func template(path, text string) *api.Template {
	return &api.Template{DestPath: &path, EmbeddedTmpl: &text, ChangeMode: new("noop")}
}

func literal(text string) string { return fmt.Sprintf(`{{ base64Decode %q }}`, encode(text)) }

func (c *Cluster) job(task remote.Task) *api.Job {
	main := c.task(mainTask, task.Image, c.config.Resources,
		remote.Arguments("${NOMAD_TASK_DIR}/files", "${NOMAD_SECRETS_DIR}/exports", "${NOMAD_TASK_DIR}")...)
	main.Leader = true
	exports := literal("")
	if task.Exports != "" {
		exports = fmt.Sprintf(`{{ with nomadVar %q }}{{ base64Decode .exports.Value }}{{ end }}`, variablePath(task.Name))
	}
	main.Templates = []*api.Template{template("secrets/exports", exports)}
	for path, content := range task.Files {
		main.Templates = append(main.Templates, template("local/files/"+path, literal(content)))
	}
	deadline := c.task(deadlineTask, task.Image, remote.Resources{CPUMillis: 1, MemoryMiB: 16},
		"-c", fmt.Sprintf("sleep %d; exit 1", remote.Seconds(task.StartLimit+task.RunLimit)))

	datacenters := c.config.Datacenters
	if len(datacenters) == 0 {
		datacenters = []string{"*"}
	}
	return &api.Job{
		ID: &task.Name, Name: &task.Name, Type: new(api.JobTypeBatch), Datacenters: datacenters,
		Meta: map[string]string{"corbel_job": task.JobID},
		TaskGroups: []*api.TaskGroup{{
			Name:             new(group),
			RestartPolicy:    &api.RestartPolicy{Attempts: new(0), Mode: new("fail")},
			ReschedulePolicy: &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)},
			Tasks:            []*api.Task{main, deadline},
		}},
	}
}

// task returns one that runs /bin/sh. It has no identity block, so it is given no token.
func (c *Cluster) task(name, image string, resources remote.Resources, arguments ...string) *api.Task {
	task := api.NewTask(name, c.config.Driver).SetConfig("args", arguments)
	if c.config.Driver == Docker {
		task.SetConfig("image", image).SetConfig("entrypoint", []string{"/bin/sh"})
	} else {
		task.SetConfig("command", "/bin/sh")
	}
	task.Resources = &api.Resources{CPU: &resources.CPUMillis, MemoryMB: &resources.MemoryMiB}
	task.LogConfig = &api.LogConfig{MaxFiles: new(1), MaxFileSizeMB: new(10)}
	task.KillSignal, task.KillTimeout = "SIGKILL", new(time.Second)
	return task
}
