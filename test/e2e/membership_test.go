package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const rheaOnLab = `{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:lab"}`

func (s *server) report() members.Report {
	return parse[members.Report](s.run("", "cluster", "status", "--json"))
}

// awaitRoles waits until the leader lists just these roles, in any order.
func (s *server) awaitRoles(want ...string) {
	s.t.Helper()
	slices.Sort(want)
	testkit.Eventually(s.t, fmt.Sprint("the nodes are ", want), func() bool {
		var roles []string
		report := s.report()
		for _, node := range report.Nodes {
			roles = append(roles, node.Role)
		}
		slices.Sort(roles)
		return report.FromLeader && slices.Equal(roles, want)
	})
}

func (s *server) fails(want string, args ...string) {
	s.t.Helper()
	_, stderr, err := corbel(s.t, "", append(args, "--data", s.dir)...)
	if contains(s.t, stderr, want); err == nil {
		s.t.Errorf("corbel %s succeeded", args)
	}
}

func (s *server) restart() {
	s.t.Helper()
	s.start()
	s.awaitReady()
}

// eventually waits until a node answers so, through any refusals.
func (c *client) eventually(allowed bool, token, target string) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprintf("allowed is %v on %s", allowed, target), func() bool {
		r, err := c.try(post, check.CheckPath, question(token, target, list))
		return err == nil && strings.Contains(r.body, fmt.Sprintf(`"allowed":%v`, allowed))
	})
}

func TestVotersAreRemovedAndReadmitted(t *testing.T) {
	t.Parallel()
	a, _ := example(t)
	b, c := a.addVoter("b"), a.addVoter("c")
	contains(t, c.run("", "cluster", "transfer-leader", "b"), "b  ", "leader")
	testkit.Eventually(t, "b leads", b.as("/corbel/operator/ops").leads)
	c.apply(rheaOnLab)
	b.fails("cannot remove itself", "cluster", "remove", "b")
	a.fails(`no node is named "d"`, "cluster", "remove", "d")

	// Removing the leader, and then one of two, leaves both groups working.
	for name, gone := range [...]*server{b, c} {
		a.run("", "cluster", "remove", []string{"b", "c"}[name])
		<-gone.exited
		contains(t, gone.output.String(), "corbel cluster readmit")
	}
	a.awaitRoles("leader")
	a.run("", "secrets", "rotate-key")
	testkit.OK(t, os.RemoveAll(b.dir))
	b.start()
	<-b.exited
	contains(t, b.output.String(), "was removed from the cluster")

	a.run("", "cluster", "readmit", "b")
	a.run("", "cluster", "readmit", "c")
	b.restart()
	c.restart()
	contains(t, c.run("", "export"), `"target":"project:lab"`)
	c.issue("/needs/the/new/tier/key")

	// A voter whose folder is lost takes its own place again.
	c.kill()
	a.fails("would be no quorum", "cluster", "remove", "b")
	testkit.OK(t, os.RemoveAll(c.dir))
	c.restart()
	a.awaitRoles("leader", "voter", "voter")
}

func TestVotersThatHaveAllMovedFindEachOther(t *testing.T) {
	t.Parallel()
	a := serve(t)
	b := a.addVoter("b")
	for _, s := range []*server{a, b} {
		s.kill()
		s.internal = "127.0.0.1:0"
	}
	a.start()
	b.command = append(b.command, "--join", a.internal)
	b.restart()
	testkit.Eventually(t, "the new addresses are recorded", func() bool {
		text := a.run("", "cluster", "status")
		return strings.Contains(text, a.internal) && strings.Contains(text, b.internal)
	})
}

func TestALargeWriteOnOneVoterBesideWritesOnAnother(t *testing.T) {
	t.Parallel()
	a, issuer := example(t)
	b, replica := a.addVoter("b"), a.addReplica("r")
	ops, done := a.as("/corbel/operator/ops"), make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			default:
				if r, err := ops.try(put, "/v4/domains", fmt.Sprintf(`{"id":"small-%d"}`, i)); err != nil || r.status != http.StatusOK {
					t.Errorf("a small write: %v %s", err, r.body)
					return
				}
			}
		}
	})
	text, _ := bigFile()
	b.apply(text)
	close(done)
	writer.Wait()
	replica.with(a.issue("/service/nova")).eventually(true, issuer.Token(sub("ada")), "project:big-5999")
	if a.run("", "export") != b.run("", "export") {
		t.Error("the voters differ")
	}
}

func TestAReplicaIsForgottenWhileLeadersChange(t *testing.T) {
	t.Parallel()
	const forget = "--forget-after=3s"
	a, _ := example(t, forget)
	b := a.newVoter("b", a.internal, forget)
	b.start()
	b.awaitReady()
	a.addReplica("stays")
	goes := a.addReplica("goes")
	a.awaitRoles("leader", "voter", "replica", "replica")
	goes.stop()
	testkit.Eventually(t, "one replica is left", func() bool {
		var left []string
		for _, node := range a.report().Nodes {
			switch node.Role {
			case "replica":
				left = append(left, node.Name)
			case "voter":
				_, _, _ = corbel(t, "", "cluster", "transfer-leader", node.Name, "--data", a.dir) // one that fails is tried again
			}
		}
		return slices.Equal(left, []string{"stays"})
	})
}

func TestTheLearnerRoleDecides(t *testing.T) {
	t.Parallel()
	s, _ := example(t, "--forget-after", "500ms")
	replica := s.addReplica("r")
	learner := s.as("/corbel/storage/learner/r")
	for _, route := range [][2]string{{get, "hello"}, {get, "state"}, {get, "link"}, {post, "join"}, {post, "manage"}, {post, "tier-keys"}} {
		p := learner.refused(route[0], "/internal/1/secrets/"+route[1], "", 403, problem.NotPermitted)
		contains(t, p.Detail, "not readable in this role")
	}
	s.as("/service/nova").refused(get, "/internal/1/authz/state", "", 403, problem.NotPermitted)
	s.as("/corbel/storage/voter/never-joined").refused(post, "/internal/1/secrets/tier-keys", "{}", 403, problem.NotPermitted)

	// However often it applies, and whatever it says, it gets no vote and no address.
	other := s.as("/corbel/storage/learner/other") // beforehand, since the applicant is soon forgotten
	other.ok(get, "/internal/1/authz/hello", "")
	application := fmt.Sprintf(`{"id":"7","history":%q,"address":"127.0.0.1:1"}`, s.report().History)
	for range 3 {
		learner.ok(post, "/internal/1/authz/join", application)
	}
	other.refused(post, "/internal/1/authz/join", application, 403, problem.NotPermitted)
	s.fails("not a running voter", "cluster", "transfer-leader", "r")
	s.awaitRoles("leader", "replica") // the one that never connected is forgotten

	ops := replica.with(s.issue("/corbel/operator/ops"))
	ops.refused(post, api.ApplyPath, rheaOnLab, 403, problem.NotPermitted)
	contains(t, ops.refused(post, api.RotateKeyPath, "", 403, problem.NotPermitted).Detail, "not readable in this role")
	contains(t, replica.run("", "index", "off"), "off")
	contains(t, replica.run("", "check", "milo", "project:web", list), "allowed")
	for _, c := range []*client{ops, s.as("/corbel/operator/ops")} {
		contains(t, c.ok(get, "/metrics", "").body, `corbel_raft_commit_index{group="authz"}`, `corbel_raft_applied_index{group="authz"}`,
			`corbel_raft_unapplied_entries{group="authz"}`, "corbel_lag_seconds ", "corbel_svid_expiry_timestamp_seconds ", "corbel_ca_expiry_timestamp_seconds{",
			`corbel_client_svid_expiry_timestamp_seconds{spiffe_id="spiffe://corbel.local/corbel/operator/ops"}`)
	}

	replica.stop()
	s.awaitRoles("leader")
	replica.restart()
	s.awaitRoles("leader", "replica")

	// An identity can be barred before it has joined, or after it has been forgotten.
	s.run("", "cluster", "remove", trustDomain+"/corbel/storage/learner/stolen")
	s.as("/corbel/storage/learner/stolen").refused(get, "/internal/1/authz/state", "", 403, problem.Barred)

	wrong := newServer(t, "corbel", "serve")
	wrong.fails("is not for this kind of node", "serve", "--svid", s.issue("/corbel/storage/learner/x"), "--join", s.internal, "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0")
}

func TestAReplicaThatIsBehindForwardsOnce(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	voter := n.voters[0]
	voter.apply(`{"kind":"domain","id":"d"} {"kind":"domain","id":"other"} {"kind":"user","id":"u","domain_id":"d"} {"kind":"operation","name":"compute:servers:list"}
		{"kind":"caller","spiffe_id":"spiffe://corbel.local/partner","targets":["domain:d"]}`)
	token := voter.trust().Token(sub("u"))
	// It reaches its peer directly, and the voter only through the network.
	peer := n.addReplica("peer")
	cut := n.newReplica("cut", "--join", peer.internal, "--min-version-wait", "10ms", "--max-staleness", "5m")
	cut.start()
	cut.awaitReady()
	partner := cut.with(voter.issue("/partner"))
	n.partition(cut)

	version := voter.apply(`{"kind":"grant","actor":"user:u","permission":"*:*:*","target":"system","reach":"subtree"}`)
	peer.with(voter.issue("/service/nova")).eventually(true, token, "domain:d")
	partner.expect("no_grant", token, "domain:d", list)
	at := func(target string) string { return plus(question(token, target, list), "min_version", version) }
	var answer reply
	testkit.Eventually(t, "the check is forwarded", func() bool {
		answer = partner.do(post, check.CheckPath, at("domain:d"))
		return answer.status != http.StatusServiceUnavailable
	})
	contains(t, answer.body, `"allowed":true`, version)
	contains(t, peer.log("decisions"), `"caller":"spiffe://corbel.local/partner","forwarded_by":"spiffe://corbel.local/corbel/storage/learner/cut"`)
	partner.refused(post, check.CheckPath, at("domain:other"), 403, problem.OutOfRange)
	partner.refused(post, check.InspectPath, at("domain:d"), 403, problem.NotPermitted)
	peer.stop()
	partner.refused(post, check.CheckPath, at("domain:d"), 503, problem.Behind)
}

func TestAPeersSeedIsCheckedAgainstAVoter(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	patient := []string{"--max-staleness", "5m"}
	peer, nova, token := s.addReplica("peer", patient...), s.issue("/service/nova"), issuer.Token(sub("rhea"))
	honest, misled := s.newReplica("honest", peer.internal, patient...), s.newReplica("misled", peer.internal, patient...)
	s.stop()
	honest.restart()

	peer.stop()
	db := testkit.Must(pebble.Open(datadir.Dir(peer.dir).Store(), new(pebble.Options)))
	forged := parse[iam.Change](rheaOnLab)
	testkit.OK(t, forged.Normalize())
	testkit.OK(t, db.Set([]byte(schema.Key(forged.Record)), []byte(testkit.Must(schema.Value(forged.Record))), pebble.Sync))
	testkit.OK(t, db.Close())
	peer.restart()
	misled.restart()
	misled.with(nova).expect("allowed", token, "project:lab", list)

	s.restart()
	honest.awaitLine("the seed agrees with a voter's state")
	misled.awaitLine("the seed differs from a voter's state")
	misled.with(nova).eventually(false, token, "project:lab")
}
