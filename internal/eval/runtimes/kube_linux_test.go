package runtimes_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

const (
	evals   = "/api/v1/namespaces/evals/"
	jobs    = "/apis/batch/v1/namespaces/evals/jobs"
	roles   = "/apis/rbac.authorization.k8s.io/v1/namespaces/evals/"
	binding = `{metadata: {name: corbel}, roleRef: {kind: Role, name: corbel}, subjects: [{kind: ServiceAccount, name: corbel}]}`
)

func TestKubernetes(t *testing.T) {
	if !ownHost(t, kubePrograms...) {
		return
	}
	admin := startKubernetes(t)
	admin.call(http.MethodPost, "/api/v1/namespaces", `metadata: {name: evals, labels: {pod-security.kubernetes.io/enforce: restricted}}`)
	admin.call(http.MethodPost, evals+"serviceaccounts", `metadata: {name: corbel}`)
	admin.call(http.MethodPost, roles+"roles", fromManual(t, "yaml"))
	admin.call(http.MethodPost, roles+"rolebindings", binding)
	admin.await(evals+"serviceaccounts/default", "default")
	issued := admin.call(http.MethodPost, evals+"serviceaccounts/corbel/token", `spec: {}`)
	cluster := realCluster{
		spec: runtimes.Spec{
			Kind: runtimes.Kubernetes, Address: kubeAddress, CACertificate: admin.certificate,
			Namespace: "evals", Image: busyboxImage, CPUMillis: 1, MemoryMiB: 64,
		},
		token: regexp.MustCompile(`"token": ?"(.*?)"`).FindStringSubmatch(issued)[1],
		jobs: func() string {
			return admin.call(http.MethodGet, jobs, "") + admin.call(http.MethodGet, evals+"pods", "")
		},
	}
	cluster.left = func() []string {
		return regexp.MustCompile(remote.NamePrefix+`[0-9]+`).FindAllString(cluster.jobs()+admin.call(http.MethodGet, evals+"secrets", ""), -1)
	}

	cluster.conform(t, map[string]func(*testing.T){
		"no such image": func(t *testing.T) {
			registry := httptest.NewServer(http.NotFoundHandler())
			defer registry.Close()
			image := strings.TrimPrefix(registry.URL, "http://") + "/absent:1"
			contains(t, refusal(t, cluster.runtime(t), job.Job{Image: image}), "could not run the job", "ImagePull", image)
		},
		"no image": func(t *testing.T) {
			contains(t, refusal(t, cluster.with(t, func(s *runtimes.Spec) { s.Image = "" }), job.Job{}), "needs an image")
		},
		"a pod that is not admitted": func(t *testing.T) {
			runtime := cluster.with(t, func(s *runtimes.Spec) { s.RuntimeClass, s.StartSeconds = "absent", 10 })
			contains(t, refusal(t, runtime, job.Job{}), "did not start", `RuntimeClass "absent" not found`)
		},
		"an unknown certificate": func(t *testing.T) {
			contains(t, refusal(t, cluster.with(t, func(s *runtimes.Spec) { s.CACertificate = "" }), job.Job{}), "certificate")
		},
		"no token and no root": func(t *testing.T) {
			j := job.Job{Command: "id -u; test -e /var/run/secrets || echo none"}
			same(t, run(t, cluster.runtime(t), j), job.Result{Output: "65534\nnone\n"})
		},
	})

	t.Run("what a crash left expires", func(t *testing.T) {
		admin.await(jobs, `"type":"Complete"`)
		contains(t, admin.call(http.MethodGet, jobs, ""), `"ttlSecondsAfterFinished":300`)
		contains(t, admin.call(http.MethodGet, evals+"secrets", ""), `"ownerReferences":[{"apiVersion":"batch/v1","kind":"Job"`)
	})
}
