package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	serving "github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func (s *server) ready() bool {
	r, err := s.outside().try(get, "/readyz", "")
	return err == nil && r.status == http.StatusOK
}

func (s *server) awaitReady() {
	s.t.Helper()
	var last reply
	defer func() {
		if last.status != http.StatusOK {
			s.t.Logf("/readyz last said: %d %s", last.status, last.body)
		}
	}()
	testkit.Eventually(s.t, "the node at "+s.internal+" is ready", func() bool {
		if !s.running() {
			s.t.Fatalf("the node at %s ended (%v) before it was ready", s.internal, s.err)
		}
		last, _ = s.outside().try(get, "/readyz", "")
		return last.status == http.StatusOK
	})
}

// awaitUnavailable repeats a POST, and gives up on any try that hangs, until it gets a 503 that says why.
func (c *client) awaitUnavailable(path, body, saying string) {
	c.t.Helper()
	testkit.Eventually(c.t, path+" is refused with "+saying, func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		r, err := c.tryWith(ctx, post, path, body)
		return err == nil && r.status == http.StatusServiceUnavailable && strings.Contains(r.body, saying)
	})
}

// awaitOK repeats a request until it succeeds.
func (c *client) awaitOK(method, path, body string) {
	c.t.Helper()
	testkit.Eventually(c.t, path+" succeeds", func() bool {
		r, err := c.try(method, path, body)
		return err == nil && r.status == http.StatusOK
	})
}

// newVoter returns a voter that has not been started, with an SVID from s.
func (s *server) newVoter(name, join string, flags ...string) *server {
	dir := s.issue("/corbel/storage/voter/" + name)
	return newServer(s.t, slices.Concat([]string{"corbel", "serve", "--svid", dir, "--join", join}, flags)...)
}

// newReplica returns a replica that has not been started, with an SVID from s.
func (s *server) newReplica(name, join string, flags ...string) *server {
	dir := s.issue("/corbel/storage/learner/" + name)
	return newServer(s.t, slices.Concat([]string{"corbel-dataplane", "--svid", dir, "--join", join}, flags)...)
}

// addVoter joins a new voter to s, and waits until it votes.
func (s *server) addVoter(name string) *server {
	s.t.Helper()
	voter := s.newVoter(name, s.internal)
	voter.start()
	voter.awaitReady()
	return voter
}

// addReplica joins a new replica to s, and waits until it answers.
func (s *server) addReplica(name string, flags ...string) *server {
	s.t.Helper()
	replica := s.newReplica(name, s.internal, flags...)
	replica.start()
	replica.awaitReady()
	return replica
}

type nodeStatus struct {
	Version iam.Version `json:"version"`
	LagMS   int64       `json:"lag_ms"`
	Leader  bool        `json:"leader"`
}

// leads reports whether the voter that an operator's client talks to says that it leads.
func (c *client) leads() bool {
	r, err := c.try(get, serving.NodePath, "")
	return err == nil && r.status == http.StatusOK && parse[nodeStatus](r.body).Leader
}

// indexOf returns the log index of a version.
func indexOf(version iam.Version) uint64 {
	if len(version.Assignment) == 1 {
		if index, ok := version.Assignment[0].RaftIndex(); ok {
			return index
		}
	}
	panic(fmt.Sprintf("%v is not a version of the log", version))
}

// network is a cluster that can be partitioned. Its nodes reach each voter only
// through a proxy; the test's own clients go round the proxies.
type network struct {
	t       *testing.T
	voters  []*host
	proxies sync.WaitGroup

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when anything below changes
	places   map[*host]place
	starting int
	cutOff   map[*host]bool
}

// place is where a host was last started.
type place struct {
	pid      int
	internal string
}

// host is a node of a network.
type host struct {
	*server
	name    string
	network *network
	// advertised is the address of a voter's proxy.
	advertised string
}

// newNetwork starts a cluster of one voter, which is voters[0].
func newNetwork(t *testing.T, flags ...string) *network {
	t.Helper()
	if !canTellCallers {
		t.Skip("partitions need Linux, to tell which node is calling")
	}
	n := &network{t: t, changed: make(chan struct{}), places: make(map[*host]place), cutOff: make(map[*host]bool)}
	t.Cleanup(n.proxies.Wait)
	n.startVoter("founder", newServer(t, append([]string{"corbel", "serve"}, flags...)...))
	return n
}

// addVoter joins a new voter, and waits until it votes.
func (n *network) addVoter(name string, flags ...string) *host {
	n.t.Helper()
	return n.startVoter(name, n.voters[0].newVoter(name, n.join(), flags...))
}

// addReplica joins a new replica, and waits until it answers.
func (n *network) addReplica(name string, flags ...string) *host {
	n.t.Helper()
	h := n.newReplica(name, flags...)
	h.start()
	h.awaitReady()
	return h
}

// newReplica returns a replica that has not been started.
func (n *network) newReplica(name string, flags ...string) *host {
	return &host{server: n.voters[0].newReplica(name, n.join(), flags...), name: name, network: n}
}

func (n *network) join() string {
	var addresses []string
	for _, voter := range n.voters {
		addresses = append(addresses, voter.advertised)
	}
	return strings.Join(addresses, ",")
}

func (n *network) startVoter(name string, s *server) *host {
	n.t.Helper()
	listener := testkit.Must(new(net.ListenConfig).Listen(n.t.Context(), "tcp4", "127.0.0.1:0"))
	context.AfterFunc(n.t.Context(), func() { listener.Close() })
	h := &host{s, name, n, listener.Addr().String()}
	s.command = slices.Concat(s.command, []string{"--advertise", h.advertised})
	n.proxies.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.proxies.Go(func() { n.carry(conn, h) })
		}
	})
	n.voters = append(n.voters, h)
	h.start()
	h.awaitReady()
	return h
}

// start starts the node, and tells the network which process it is.
func (h *host) start() {
	h.t.Helper()
	n := h.network
	n.change(func() { n.starting++ })
	h.server.start()
	n.change(func() {
		n.starting--
		n.places[h] = place{h.cmd.Process.Pid, h.internal}
	})
}

// leader waits until just one voter says that it leads. No voter may be paused.
func (n *network) leader(operatorSVID string) (leader *host) {
	n.t.Helper()
	clients := make(map[*host]*client)
	for _, voter := range n.voters {
		clients[voter] = voter.with(operatorSVID)
		defer clients[voter].transport.CloseIdleConnections()
	}
	testkit.Eventually(n.t, "there is one leader", func() bool {
		leaders := slices.DeleteFunc(slices.Clone(n.voters), func(h *host) bool { return !clients[h].leads() })
		if len(leaders) == 1 {
			leader = leaders[0]
		}
		return leader != nil
	})
	return leader
}

// partition moves hosts to the far side, where they reach only each other. As on
// a real network nobody is told: bytes stand still, and arrive late after heal.
func (n *network) partition(hosts ...*host) {
	n.change(func() {
		for _, h := range hosts {
			n.cutOff[h] = true
		}
	})
}

func (n *network) heal() { n.change(func() { clear(n.cutOff) }) }

func (n *network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
	close(n.changed)
	n.changed = make(chan struct{})
}

// await waits until done, which runs under the lock, reports true. It returns
// false if the test ends first.
func (n *network) await(done func() bool) bool {
	for {
		n.mu.Lock()
		ok, changed := done(), n.changed
		n.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-n.t.Context().Done():
			return false
		}
	}
}

// carry passes one connection on to a voter, whenever its two ends are on the same side.
func (n *network) carry(in net.Conn, to *host) {
	defer in.Close()
	from := n.caller(in)
	if from == nil {
		// It has hung up, or it is a process that the network has yet to be told of.
		n.await(func() bool { return n.starting == 0 })
		if from = n.caller(in); from == nil {
			return
		}
	}
	together := func() bool { return n.cutOff[from] == n.cutOff[to] }
	var address string
	if !n.await(func() bool { address = n.places[to].internal; return address != "" && together() }) {
		return
	}
	out, err := new(net.Dialer).DialContext(n.t.Context(), "tcp4", address)
	if err != nil {
		return
	}
	hangUp := func() { in.Close(); out.Close() }
	defer context.AfterFunc(n.t.Context(), hangUp)()
	pump := func(dst, src net.Conn) {
		defer hangUp()
		buffer := make([]byte, 32<<10)
		for {
			size, err := src.Read(buffer)
			if !n.await(together) || err != nil {
				return
			}
			if _, err := dst.Write(buffer[:size]); err != nil {
				return
			}
		}
	}
	n.proxies.Go(func() { pump(in, out) })
	pump(out, in)
}

// caller returns the host whose process holds the other end of conn, or nil.
func (n *network) caller(conn net.Conn) *host {
	socket := fmt.Sprintf("socket:[%d]", otherEnd(conn))
	n.mu.Lock()
	places := maps.Clone(n.places)
	n.mu.Unlock()
	for h, at := range places {
		for _, fd := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", at.pid))) {
			if link, err := os.Readlink(fd); err == nil && link == socket {
				return h
			}
		}
	}
	return nil
}
