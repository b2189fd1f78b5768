package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/proto/spiffe/workload"
	"google.golang.org/grpc"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func material(dir string) *svid.Material { return testkit.Must(svid.Load(dir)).Current() }

// awaitOwn waits until a node's own copy of its SVID is as wanted.
func (s *server) awaitOwn(what string, done func(*svid.Material) bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool {
		identity, err := svid.Load(datadir.Dir(s.dir).SVID())
		return err == nil && done(identity.Current())
	})
}

func TestNodesRenewAndTheCARotatesWithOverlap(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	token := issuer.Token(sub("ada"))
	lasting := s.addReplica("lasting")
	if left := time.Until(material(datadir.Dir(lasting.dir).SVID()).Leaf().NotAfter); left < 360*24*time.Hour {
		t.Errorf("a replica's SVID has %s left", left)
	}
	short := s.issue("/corbel/storage/learner/brief", "--ttl", "15s")
	first := material(short).Leaf().NotAfter
	brief := newServer(t, "corbel-dataplane", "--svid", short, "--join", s.internal)
	brief.restart()
	brief.awaitOwn("the replica renews", func(m *svid.Material) bool { return m.Leaf().NotAfter.After(first) })
	brief.stop()

	renewed, forgotten := s.issue("/service/nova"), s.issue("/service/glance")
	renew := func(dir string) string {
		stdout, stderr, _ := corbel(t, "", "svid", "renew", "--svid", dir, "--server", lasting.internal+","+s.internal)
		return stdout + stderr
	}
	contains(t, renew(s.issue("/stranger")), "matches no enabled caller record")
	contains(t, renew(s.issue("/corbel/operator/ops")), "cannot renew itself")
	contains(t, renew(s.issue("/corbel/storage/voter/never-joined")), "not a member")

	s.run("", "ca", "rotate")
	s.fails("run corbel ca retire first", "ca", "rotate")
	s.fails("give --now", "ca", "retire")
	nodes := []*server{s, lasting}
	var open, scraping []*client
	for _, node := range nodes {
		node.awaitOwn("the node has an SVID of the new root", func(m *svid.Material) bool { return len(m.SVID.Certificates) == 2 })
		// Its bundle has only the old root.
		c := node.with(forgotten)
		c.expect("allowed", token, "system", list)
		scraper := node.with(forgotten)
		scraper.ok(get, "/metrics", "")
		open, scraping = append(open, c), append(scraping, scraper)
	}
	contains(t, renew(renewed), "Renewed")

	s.run("", "ca", "retire", "--now")
	s.apply(rheaOnLab)
	for i, node := range nodes {
		node.awaitOwn("the old root is gone", func(m *svid.Material) bool { return len(m.Roots.X509Authorities()) == 1 })
		node.with(renewed).eventually(true, issuer.Token(sub("rhea")), "project:lab")
		testkit.Eventually(t, "the old root's connection is cut off", func() bool {
			r, err := open[i].try(post, check.CheckPath, question(token, "system"))
			return err != nil || r.status == 403
		})
		if r, err := scraping[i].try(get, "/metrics", ""); err == nil && r.status != 403 {
			t.Errorf("the old root's connection got %d from /metrics", r.status)
		}
	}
}

// agent serves the SPIFFE Workload API, with the SVIDs of the folders that it is sent.
type agent struct {
	workload.UnimplementedSpiffeWorkloadAPIServer
	folders chan string
}

func (a *agent) FetchX509SVID(_ *workload.X509SVIDRequest, stream grpc.ServerStreamingServer[workload.X509SVIDResponse]) (err error) {
	for err == nil {
		select {
		case <-stream.Context().Done():
			return nil
		case dir := <-a.folders:
			m := material(dir)
			err = stream.Send(&workload.X509SVIDResponse{Svids: []*workload.X509SVID{{
				SpiffeId: m.SVID.ID.String(), X509Svid: m.Leaf().Raw, Bundle: m.Roots.X509Authorities()[0].Raw,
				X509SvidKey: testkit.Must(x509.MarshalPKCS8PrivateKey(m.SVID.PrivateKey)),
			}}})
		}
	}
	return err
}

func TestSVIDsFromFilesAndFromTheWorkloadAPI(t *testing.T) {
	t.Parallel()
	const domain = "spiffe://cloud.example"
	outside := serve(t, "--trust-domain", "cloud.example") // it serves only as another CA
	issue := func(dir, path string) string {
		outside.run("", "svid", "issue", "--out", dir, domain+path)
		return dir
	}
	files := issue(t.TempDir(), "/corbel/storage/voter/v")
	s := serve(t, "--svid", files)
	s.fails("no built-in CA", "svid", "issue", "--out", t.TempDir(), domain+"/x")

	// A socket's address must be short.
	socket := filepath.Join(os.TempDir(), "corbel-agent-"+rand.Text())
	fake, api := &agent{folders: make(chan string, 1)}, grpc.NewServer()
	workload.RegisterSpiffeWorkloadAPIServer(api, fake)
	listener := testkit.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))
	go func() { _ = api.Serve(listener) }() // it ends with Stop
	defer api.Stop()
	fake.folders <- issue(t.TempDir(), "/corbel/storage/learner/r")
	replica := newServer(t, "corbel-dataplane", "--workload-api", "unix://"+socket, "--join", s.internal)
	replica.restart()

	next := issue(t.TempDir(), "/corbel/storage/learner/r")
	fake.folders <- next
	ops := issue(t.TempDir(), "/corbel/operator/ops")
	for node, source := range map[*server]string{replica: next, s: issue(files, "/corbel/storage/voter/v")} {
		testkit.Eventually(t, "the node presents its new SVID", func() bool {
			conn := node.with(ops).dial("")
			defer conn.Close()
			return conn.ConnectionState().PeerCertificates[0].Equal(material(source).Leaf())
		})
		node.with(ops).ok(get, "/v4/node", "")
	}
}

func TestAReplicaWithAnExpiredSVIDSaysSoAndTakesAnother(t *testing.T) {
	t.Parallel()
	const path = "/corbel/storage/learner/r"
	s := serve(t)
	dir := s.issue(path, "--ttl", "1s")
	testkit.Eventually(t, "the SVID expires", func() bool { return material(dir).CheckDates(time.Now()) != nil })
	replica := newServer(t, "corbel-dataplane", "--svid", dir, "--join", s.internal)
	replica.start()
	contains(t, replica.outside().refused(get, "/readyz", "", 503, problem.Unavailable).Detail, "the SVID expired at", "--svid")
	testkit.OK(t, material(s.issue(path)).Write(dir))
	replica.awaitReady()
}
