package runtimes_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// The agent looks for no update, no cloud and no Consul.
const nomadConfig = `
disable_update_check = true
bind_addr = "127.0.0.1"
log_level = "warn"
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
acl { enabled = true }
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
client {
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb   = 100000
  options {
    "fingerprint.allowlist" = "arch,cpu,host,memory,network,nomad,signal,storage"
    "driver.allowlist"      = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled    = true
    no_cgroups = true
  }
}`

func startNomad(t *testing.T) (realCluster, *api.Client) {
	const address = "http://127.0.0.1:4646"
	write(t, "nomad.hcl", nomadConfig)
	t.Setenv("CHECKPOINT_DISABLE", "1")
	daemon(t, "nomad", "agent", "-dev", "-config", "nomad.hcl")
	admin := testkit.Must(api.NewClient(&api.Config{Address: address}))
	eventually(t, "Nomad has a leader", func() bool {
		root, _, err := admin.ACLTokens().Bootstrap(nil)
		if err == nil {
			admin.SetSecretID(root.SecretID)
		}
		return err == nil
	})
	eventually(t, "Nomad has a node", func() bool {
		nodes, _, _ := admin.Nodes().List(nil)
		return len(nodes) == 1 && nodes[0].Status == api.NodeStatusReady
	})
	testkit.Must(admin.Namespaces().Register(&api.Namespace{Name: "evals"}, nil))
	admin.SetNamespace("evals")
	testkit.Must(admin.ACLPolicies().Upsert(&api.ACLPolicy{Name: "corbel", Rules: fromManual(t, "hcl")}, nil))
	token, _, err := admin.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{"corbel"}}, nil)
	testkit.OK(t, err)

	names := func() (names []string) {
		jobs, _, err := admin.Jobs().List(nil)
		testkit.OK(t, err)
		for _, listed := range jobs {
			names = append(names, listed.ID)
		}
		return names
	}
	return realCluster{
		spec:  runtimes.Spec{Kind: runtimes.Nomad, Address: address, Namespace: "evals", Driver: "raw_exec"},
		token: token.SecretID,
		jobs: func() string {
			var text strings.Builder
			for _, name := range names() {
				if whole, _, err := admin.Jobs().Info(name, nil); err == nil {
					text.Write(testkit.Must(json.Marshal(whole)))
				}
			}
			return text.String()
		},
		left: func() []string {
			left := names()
			variables, _, err := admin.Variables().List(nil)
			testkit.OK(t, err)
			for _, variable := range variables {
				left = append(left, variable.Path)
			}
			return left
		},
	}, admin
}

func TestNomad(t *testing.T) {
	if !ownHost(t, "nomad") {
		return
	}
	cluster, admin := startNomad(t)
	cluster.conform(t, map[string]func(*testing.T){
		"no such driver": func(t *testing.T) {
			runtime := cluster.with(t, func(s *runtimes.Spec) { s.Driver, s.Image, s.StartSeconds = "docker", "agent:1", 10 })
			contains(t, refusal(t, runtime, job.Job{}), "no node can take it: missing drivers")
		},
		"no image": func(t *testing.T) {
			contains(t, refusal(t, cluster.with(t, func(s *runtimes.Spec) { s.Driver = "" }), job.Job{}), "needs an image")
		},
		"too much environment": func(t *testing.T) {
			j := job.Job{Env: map[string]string{"KEY": strings.Repeat("k", 50<<10)}}
			contains(t, refusal(t, cluster.runtime(t), j), "storing its environment", "64KiB")
		},
		"no token reaches a job": func(t *testing.T) {
			j := job.Job{Command: `env | grep TOKEN; find "$NOMAD_SECRETS_DIR" -type f ! -name '.*' ! -name exports`}
			same(t, run(t, cluster.runtime(t), j), job.Result{})
		},
	})

	t.Run("the server's own token is not used", func(t *testing.T) {
		t.Setenv("NOMAD_TOKEN", cluster.token)
		contains(t, refusal(t, open(t, runtimes.Options{}, cluster.spec, ""), job.Job{}), "Permission denied")
	})
	t.Run("a later job sweeps what a crash left", func(t *testing.T) {
		before := cluster.left()
		testkit.OK(t, cluster.runtime(t).(*remote.Runtime).Cluster.Remove(t.Context(), "corbel-never-submitted"))
		expired := time.Now().Add(-time.Minute)
		// This server has swept by the time that it submits its second task.
		crashed := cluster.submit(t, remote.Task{Name: "corbel-of-somebody-else"})
		testkit.OK(t, crashed.Submit(t.Context(), remote.Task{Name: remote.NewName(expired), Exports: "KEY=1"}))
		_, _, err := admin.Variables().Create(&api.Variable{Path: "nomad/jobs/" + remote.NewName(expired), Items: api.VariableItems{"exports": "x"}}, nil)
		testkit.OK(t, err)
		if left := cluster.left(); len(left) != len(before)+4 {
			t.Fatalf("the crash left %v", left)
		}
		run(t, cluster.runtime(t), job.Job{Command: "true"})
		if left, want := cluster.left(), slices.Concat(before, []string{"corbel-of-somebody-else"}); !slices.Equal(left, want) {
			t.Errorf("%v are left, want %v", left, want)
		}
	})
}
