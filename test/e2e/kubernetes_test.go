package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

var (
	manifestsLong = flag.Bool("manifests.long", false, "also restart every pod, and restore a backup")

	connectedVoter   = regexp.MustCompile(`(leader|voter) +corbel-voter-\d\S+ +yes`)
	connectedReplica = regexp.MustCompile(`replica +- +yes`)
)

func TestTheManifestsFormACluster(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl", "bwrap", "curl", "postgres"} {
		need(t, program)
	}
	if os.Getenv("CORBEL_TEST_ALONE") == "" {
		again := alone(t, "env", "CORBEL_TEST_ALONE=1", testkit.Must(os.Executable()), "-test.v", "-test.timeout=8m", "-test.run=^"+t.Name()+"$",
			fmt.Sprint("-manifests.long=", *manifestsLong))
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
	voters := []*pod{third, second, first}

	// The voters start at once, and the replicas when their Secret has its keys.
	form := func() (history string) {
		k.project()
		for _, voter := range voters {
			voter.start()
		}
		first.containers[1].awaitLine("learner/replica")
		testkit.Eventually(t, "the Secrets are filled", k.project)
		k.startAll()
		return regexp.MustCompile(`History \w+`).FindString(first.corbel("cluster", "status"))
	}
	history := form()
	third.corbel("apply", testkit.Must(filepath.Abs(checkout+"/examples/cloud.yaml")))
	second.corbel("tenants", "key", "initech")
	whole := func() {
		t.Helper()
		var status string
		testkit.Eventually(t, "there are three voters and two replicas", func() bool {
			status = first.corbel("cluster", "status")
			return len(connectedVoter.FindAllString(status, -1)) == 3 && len(connectedReplica.FindAllString(status, -1)) == 2
		})
		contains(t, status, history)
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
	testkit.OK(t, os.RemoveAll(first.data()))
	k.startAll()
	whole()

	if !*manifestsLong {
		return
	}
	t.Log("every pod restarts")
	for _, p := range k.pods {
		p.stop()
	}
	k.startAll()
	whole()

	t.Log("a backup is restored")
	backup, key := filepath.Join(k.dir, "backup"), filepath.Join(k.dir, "tier.key")
	first.corbel("backup", backup)
	testkit.OK(t, os.Link(filepath.Join(first.data(), "tier.key"), key))
	for _, voter := range voters {
		voter.stop()
		testkit.OK(t, os.RemoveAll(voter.data()))
	}
	k.kubectl("delete", "secrets", "corbel-voter-svids", "corbel-replica-svid")
	first.corbel("restore", "--tier-key", key, backup)
	printed(t, "chown", "--recursive", "10001:10001", first.data())
	k.kubectl(manifests...)
	history = form()
	whole()
}
