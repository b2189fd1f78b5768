package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// A long run is either of:
//
//	go test ./test/e2e -run TestFaults -v -timeout 0 -fault.duration 30m -fault.seed 7
//	go test ./test/e2e -run TestFaults -v -timeout 0 -fault.soak 20m
var (
	faultSeed     = flag.Uint64("fault.seed", 1, "the seed of the faults and of the workload")
	faultDuration = flag.Duration("fault.duration", 20*time.Second, "how long faults go on; every kind happens at least once")
	faultSoak     = flag.Duration("fault.soak", 0, "how long they go on after that, sparing two nodes whose memory, goroutines and disk must stay flat")
	faultPace     = flag.Duration("fault.pace", 25*time.Millisecond, "the least time between the requests of one client")
)

const (
	keptEntries = 50
	// patience is how long a client waits for a reply.
	patience = 5 * time.Second
)

// faultRun is a cluster, the clients that work on it, and what they have seen.
type faultRun struct {
	*network
	history
	random                    *rand.Rand
	operatorSVID, serviceSVID string
	token                     string
	person                    visitor
	nodeFlags                 []string
	replicas                  []*host
	// spared is the nodes that are never killed.
	spared []*host
	joined int

	working context.Context
	clients sync.WaitGroup
	dismiss map[*host]context.CancelFunc
	// latest is the version of a recently acknowledged write.
	latest atomic.Pointer[iam.Version]
}

// fault is one kind of harm. It lasts until undo is called and the network heals.
type fault struct {
	name   string
	inject func(r *faultRun, leader, replica *host) (undo func())
}

var voterFaults = []fault{
	{"kill the leader", func(r *faultRun, leader, _ *host) func() { return r.crash(leader) }},
	{"pause the leader", func(_ *faultRun, leader, _ *host) func() { return pause(leader) }},
	{"cut off the leader and a replica", func(r *faultRun, leader, _ *host) func() { return r.isolate(leader, r.pick(r.replicas, nil)) }},
	{"kill a follower", func(r *faultRun, leader, _ *host) func() { return r.crash(r.pick(r.voters, leader)) }},
	{"cut off a follower", func(r *faultRun, leader, _ *host) func() { return r.isolate(r.pick(r.voters, leader)) }},
	{"kill and restart all voters", func(r *faultRun, _, _ *host) func() {
		voters := r.mortal(r.voters)
		for _, voter := range voters {
			voter.kill()
		}
		for _, voter := range voters {
			voter.start()
		}
		return func() {}
	}},
}

var replicaFaults = []fault{
	{"kill a replica", func(r *faultRun, _, replica *host) func() { return r.crash(replica) }},
	{"pause a replica", func(_ *faultRun, _, replica *host) func() { return pause(replica) }},
	{"cut off a replica", func(r *faultRun, _, replica *host) func() { return r.isolate(replica) }},
	{"restart a replica", func(_ *faultRun, _, replica *host) func() {
		replica.stop()
		replica.start()
		return func() {}
	}},
	{"damage a replica", func(r *faultRun, _, replica *host) func() {
		replica.kill()
		damage{"authz/MANIFEST-*", clipped}.to(r.t, replica.dir)
		return replica.start
	}},
	{"join a new replica", func(r *faultRun, _, old *host) func() {
		r.joinReplica()
		return func() { r.retire(old) }
	}},
}

func (r *faultRun) mortal(hosts []*host) []*host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return slices.Contains(r.spared, h) })
}

func (r *faultRun) crash(h *host) (undo func()) {
	if slices.Contains(r.spared, h) {
		return pause(h)
	}
	h.kill()
	return h.start
}

func pause(h *host) (undo func()) {
	testkit.OK(h.t, h.cmd.Process.Signal(syscall.SIGSTOP))
	return func() { testkit.OK(h.t, h.cmd.Process.Signal(syscall.SIGCONT)) }
}

func (r *faultRun) isolate(hosts ...*host) (undo func()) {
	r.partition(hosts...)
	return r.heal
}

func (r *faultRun) pick(hosts []*host, except *host) *host {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return h == except })
	return hosts[r.random.IntN(len(hosts))]
}

// deal returns a function that gives each fault once, in a random order, before any comes again.
func (r *faultRun) deal(faults []fault) func() fault {
	var order []int
	return func() fault {
		if len(order) == 0 {
			order = r.random.Perm(len(faults))
		}
		next := faults[order[0]]
		order = order[1:]
		return next
	}
}

func TestFaults(t *testing.T) {
	nodeFlags := []string{fmt.Sprint("--kept-entries=", keptEntries), "--decision-log-size=1MiB", "--audit-log-size=1MiB"}
	idp := newTokenMint(t)
	voterFlags := slices.Concat(nodeFlags, idp.flags(), []string{"--forget-after=1m"})
	if *faultSoak > 0 { // without it, tenants' events wait in the log
		voterFlags = append(voterFlags, "--database-url", postgres.Start(t).URL("postgres"))
	}
	r := &faultRun{network: newNetwork(t, voterFlags...), nodeFlags: nodeFlags, random: rand.New(rand.NewPCG(*faultSeed, 0)), dismiss: make(map[*host]context.CancelFunc)}
	t.Logf("seed %d", *faultSeed)
	founder := r.voters[0]
	r.operatorSVID, r.serviceSVID = founder.issue("/corbel/operator/ops"), founder.issue("/service/nova")
	expiry := time.Now().Add(*faultDuration + *faultSoak + time.Hour).Unix()
	r.token = founder.trust().Token(fmt.Sprintf(`{"sub":"u","exp":%d}`, expiry))
	r.person = saas{founder.server, idp}.person("ana", fmt.Sprint(`"exp":`, expiry)).founds("acme")
	founder.apply(registerRecords()...)
	r.epoch = time.Now()
	for register := range registers {
		if !r.write(t.Context(), founder.name, founder.with(r.operatorSVID), register) {
			t.Fatal("a first write failed")
		}
	}

	var finish context.CancelFunc
	r.working, finish = context.WithCancel(t.Context())
	defer r.clients.Wait()
	defer finish()
	r.employ(founder)
	r.employ(r.addVoter("two", voterFlags...))
	r.employ(r.addVoter("three", voterFlags...))
	r.joinReplica().awaitReady()
	r.joinReplica().awaitReady()

	nextForVoters, nextForReplicas, rounds := r.deal(voterFaults), r.deal(replicaFaults), 0
	next := func() []fault { return []fault{nextForReplicas(), nextForVoters()} }
	for end := time.Now().Add(*faultDuration); !t.Failed() && (rounds < len(voterFaults) || time.Now().Before(end)); rounds++ {
		r.round(next()...)
	}
	if *faultSoak > 0 {
		rounds += r.soak(next)
	}
	finish()
	r.clients.Wait()

	r.verify(t, r.settle())
	r.expectEnough(t, rounds)
}

// round keeps faults in force while the cluster takes writes, as a rule more of
// them than its log keeps. The next begins before the victims have caught up.
func (r *faultRun) round(faults ...fault) {
	leader, replica := r.leader(r.operatorSVID), r.pick(r.mortal(r.replicas), nil)
	var undos []func()
	for _, f := range faults {
		r.t.Logf("%v: %s (the leader is %s)", r.now(), f.name, leader.name)
		undos = append(undos, f.inject(r, leader, replica))
	}
	r.awaitWrites(keptEntries/2 + r.random.IntN(3*keptEntries))
	for _, undo := range undos {
		undo()
	}
	r.awaitWrites(keptEntries / 2)
}

func (r *faultRun) awaitWrites(count int) {
	for enough := r.acknowledged.Load() + int64(count); r.acknowledged.Load() < enough; {
		before := r.acknowledged.Load()
		testkit.Eventually(r.t, "writes go on", func() bool { return r.acknowledged.Load() > before })
	}
}

func (r *faultRun) joinReplica() *host {
	r.joined++
	h := r.newReplica(fmt.Sprint("replica-", r.joined), r.nodeFlags...)
	h.start()
	r.replicas = append(r.replicas, h)
	r.employ(h)
	return h
}

// retire takes a replica away for good.
func (r *faultRun) retire(h *host) {
	r.dismiss[h]()
	h.kill()
	r.replicas = slices.DeleteFunc(r.replicas, func(other *host) bool { return other == h })
}

// employ gives a node its own clients, so that one which hangs holds up no others.
func (r *faultRun) employ(h *host) {
	ctx, cancel := context.WithCancel(r.working)
	r.dismiss[h] = cancel
	repeat := func(svidDir string, slower int, request func(*client, *rand.Rand)) {
		c, random := h.with(svidDir), rand.New(rand.NewPCG(*faultSeed, r.random.Uint64()))
		r.clients.Go(func() {
			for tick := time.Tick(*faultPace * time.Duration(slower)); ; {
				select {
				case <-ctx.Done():
					return
				case <-tick:
					request(c, random)
				}
			}
		})
	}
	repeat(r.serviceSVID, 1, func(c *client, _ *rand.Rand) { r.ask(ctx, h.name, c, nil) })
	repeat(r.serviceSVID, 10, func(c *client, _ *rand.Rand) { r.askBatch(ctx, h.name, c) })
	repeat(r.serviceSVID, 4, func(c *client, _ *rand.Rand) { r.ask(ctx, h.name, c, r.latest.Load()) })
	if slices.Contains(r.voters, h) {
		repeat(r.operatorSVID, 1, func(c *client, random *rand.Rand) { r.write(ctx, h.name, c, random.IntN(registers)) })
		person := r.person.on(&server{public: h.public})
		repeat(r.serviceSVID, 20, func(c *client, _ *rand.Rand) { r.spendToken(ctx, h.name, c) })
		repeat(r.serviceSVID, 20, func(*client, *rand.Rand) { r.spendKey(ctx, h.name, person) })
		repeat(r.operatorSVID, 1, func(c *client, random *rand.Rand) { r.read(ctx, h.name, c, random.IntN(registers)) })
	}
}

// send reports whether a request succeeded.
func (r *faultRun) send(ctx context.Context, node string, c *client, method, path, body string) (reply, span, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := r.now()
	got, err := c.tryWith(ctx, method, path, body)
	return got, span{node, start, r.now()}, r.served(method+" "+path, node, got, err)
}

func (r *faultRun) write(ctx context.Context, node string, c *client, register int) bool {
	w := registerWrite{register: register, value: r.lastValue.Add(1)}
	var got reply
	if got, w.span, w.acknowledged = r.send(ctx, node, c, post, api.ApplyPath, w.records()); w.acknowledged {
		result := parse[operator.Result](got.body)
		w.index, w.changed = indexOf(result.Version), result.Changed() > 0
		r.latest.Store(&result.Version)
	}
	r.addWrite(w)
	return w.acknowledged
}

func (r *faultRun) read(ctx context.Context, node string, c *client, register int) bool {
	got, during, ok := r.send(ctx, node, c, get, "/v4/roles/"+registerID(register), "")
	if ok {
		role := parse[struct {
			Name string `json:"name"`
		}](got.body)
		r.addRead(registerRead{during, register, role.Name, indexOf(parse[iam.Version](got.header.Get(route.VersionHeader)))})
	}
	return ok
}

func (r *faultRun) ask(ctx context.Context, node string, c *client, minVersion *iam.Version) bool {
	body, minIndex := registerQuestion(r.token), uint64(0)
	if minVersion != nil {
		body, minIndex = plus(body, "min_version", string(testkit.JSON(minVersion))), indexOf(*minVersion)
	}
	got, during, ok := r.send(ctx, node, c, post, check.CheckPath, body)
	if ok {
		r.addAnswer(registerAnswer{during, parse[admin.Answer](got.body), minIndex})
	}
	return ok
}

// settle waits until every node has caught up by itself, reads everything once
// more, and returns each voter's export.
func (r *faultRun) settle() map[string]string {
	ctx, exports := r.t.Context(), make(map[string]string)
	last := indexOf(*r.latest.Load())
	for _, h := range slices.Concat(r.voters, r.replicas) {
		h.awaitReady()
		c := h.with(r.serviceSVID)
		testkit.Eventually(r.t, h.name+" catches up", func() bool {
			return r.ask(ctx, h.name, c, nil) && indexOf(r.answers[len(r.answers)-1].Version) >= last
		})
	}
	for _, h := range r.voters {
		c := h.with(r.operatorSVID)
		for register := range registers {
			testkit.Eventually(r.t, h.name+" can be read", func() bool { return r.read(ctx, h.name, c, register) })
		}
	}
	for _, h := range r.voters {
		exports[h.name] = h.run("", "export")
	}
	return exports
}
