package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

func TestTheManifestsFormACluster(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl", "bwrap", "curl", "postgres"} {
		need(t, program)
	}
	if os.Getenv("CORBEL_TEST_ALONE") == "" {
		again := alone(t, "env", "CORBEL_TEST_ALONE=1", testkit.Must(os.Executable()), "-test.v", "-test.timeout=8m", "-test.run=^"+t.Name()+"$")
		contains(t, printed(t, "unshare", again...), "--- PASS: "+t.Name())
		return
	}
	database := postgres.Start(t).NewDatabase(t)
	k := startKubelet(t)
	manifests := []string{"apply", "--warnings-as-errors", "--kustomize", checkout + "/deploy/kubernetes"}
	k.kubectl(manifests...)
	k.kubectl("create", "secret", "generic", "corbel-secrets", "--from-literal", "CORBEL_DATABASE_URL="+database)
	k.schedule()
	first, second, third, replica := k.pods["corbel-voter-0"], k.pods["corbel-voter-1"], k.pods["corbel-voter-2"], k.pods["corbel-replica-1"]

	// The voters start at once, and the replicas when their Secret has its keys.
	k.project()
	for _, voter := range []*pod{third, second, first} {
		voter.start()
	}
	first.containers[1].awaitLine("learner/replica")
	testkit.Eventually(t, "the Secrets are filled", k.project)
	k.startAll()
	third.corbel("apply", testkit.Must(filepath.Abs(checkout+"/examples/cloud.yaml")))
	second.corbel("tenants", "key", "initech")
	history := regexp.MustCompile(`History \w+`).FindString(first.corbel("cluster", "status"))
	whole := func() {
		t.Helper()
		status := first.corbel("cluster", "status")
		if voters, replicas := strings.Count(status, ".corbel-voter:8471"), strings.Count(status, "\nreplica "); voters != 3 || replicas != 2 || !strings.Contains(status, history) {
			t.Fatalf("want three voters and two replicas in %s:\n%s", history, status)
		}
		contains(t, replica.corbel("check", "milo", "project:web", "compute:servers:delete"), "allowed")
		testkit.Eventually(t, "the first voter has the tenant's content", func() bool { return strings.Contains(first.corbel("tenants", "events"), "initech") })
	}
	whole()

	t.Log("after the manifests are applied again, the founder loses its volume")
	k.kubectl(manifests...)
	if !k.project() {
		t.Fatal("the Secrets were emptied")
	}
	first.stop()
	testkit.OK(t, os.RemoveAll(filepath.Join(first.volume("data"), "data")))
	k.startAll()
	whole()

	t.Log("every pod restarts")
	for _, p := range k.pods {
		p.stop()
	}
	k.startAll()
	whole()
}
