// Package mesh connects a node to the rest of its group, over the internal
// listener: it carries Raft's messages, gives and takes seeds, and keeps the
// node a member.
//
// A replica only calls out. It takes messages from voters alone, and seeds from
// voters and from the peers that its operator named.
package mesh

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

// The groups.
const (
	Authz   = "authz"
	Secrets = "secrets"
)

// Config is what a Mesh is made from.
type Config struct {
	Group  string
	Node   *cluster.Node
	Client *svid.Client
	// Address is where a voter is reached.
	Address string
	// Join returns addresses to look for the group at, beside its voters'.
	Join func() []string
	// Barred returns the identities that an operator has removed.
	Barred func() []string
	Log    *slog.Logger
}

// Mesh is one node's connections within one group.
type Mesh struct {
	Config
	// JoinHere takes the place of the route JoinPath while this node leads.
	JoinHere func(context.Context, svid.Peer, Application) error

	self      svid.Peer
	surveys   singleflight.Group
	transfers transfers
	life      context.Context
	end       context.CancelFunc

	mu    sync.Mutex
	links map[uint64][]*link
	// heard is the voters' addresses as other nodes last gave them.
	heard []string
}

// New returns the node's transport.
func New(cfg Config) *Mesh {
	id := cfg.Client.ID()
	m := &Mesh{Config: cfg, self: svid.Peer{ID: id, Role: svid.RoleOf(id)}, links: make(map[uint64][]*link)}
	m.Log = m.Log.With("group", m.Group)
	m.life, m.end = context.WithCancel(context.Background())
	m.Node.OnSend(m.send)
	return m
}

// protocolVersion is that of all that nodes say to each other.
const protocolVersion = "1"

// Path returns one of the group's routes.
func (m *Mesh) Path(name string) string {
	return "/internal/" + protocolVersion + "/" + m.Group + "/" + name
}

// Register adds the group's routes.
func (m *Mesh) Register(mux route.Mux) {
	m.Route(mux, "GET", "hello", route.JSON(func(*route.Call, route.None) (Hello, error) { return m.hello(), nil }))
	// A node that is out of touch begins with a hello, whatever its version.
	mux.Route("GET /internal/{version}/"+m.Group+"/hello", func(c *route.Call) error {
		return cmp.Or(m.Admit(c.By), error(problem.Newf(problem.Conflict,
			"%s speaks version %s of the protocol between nodes, and %s speaks version %.10s: upgrade the one with the lower",
			m.self.ID, protocolVersion, c.By.ID, c.R.PathValue("version"))))
	})
	m.Route(mux, "GET", "state", m.serveState)
	if m.self.Role == svid.Voter {
		m.Route(mux, "GET", "digest", m.serveDigest)
		m.Route(mux, "GET", "link", m.serveLink)
	}
}

// Route adds a route for the nodes that may be in this group.
func (m *Mesh) Route(mux route.Mux, method, name string, handle func(*route.Call) error) {
	mux.Route(method+" "+m.Path(name), func(c *route.Call) error {
		if err := m.Admit(c.By); err != nil {
			return err
		}
		return handle(c)
	})
}

// Admit returns an error unless peer may be in this group.
func (m *Mesh) Admit(peer svid.Peer) error {
	switch {
	case !peer.Role.IsNode():
		return problem.New(problem.NotPermitted, "only Corbel's nodes may call this route")
	case m.Group == Secrets && peer.Role != svid.Voter:
		return problem.New(problem.NotPermitted, "secrets are not readable in this role")
	case slices.Contains(m.Barred(), peer.ID.String()):
		return problem.Newf(problem.Barred, "%s was removed from the cluster; to let it back, run: corbel cluster readmit %[1]s", peer.ID)
	}
	return nil
}

// Run keeps the node connected until ctx ends. It returns an error if the node
// can never be a member again as it is.
func (m *Mesh) Run(ctx context.Context) error {
	defer m.end()
	context.AfterFunc(ctx, m.end)
	return m.follow(m.life)
}

// voters returns the other voters' addresses, as far as this node knows them.
func (m *Mesh) voters() []string {
	status := m.Node.Status()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.distinct(status.Membership.Addresses(status.ID), m.heard)
}

// Addresses returns every address at which another node of the group may be.
func (m *Mesh) Addresses() []string { return m.distinct(m.Join(), m.voters()) }

func (m *Mesh) distinct(lists ...[]string) (addresses []string) {
	for _, address := range slices.Concat(lists...) {
		if address != m.Address && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
