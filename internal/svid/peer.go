package svid

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/corbel-iam/corbel/internal/problem"
)

// Peer is the authenticated client of a request.
type Peer struct {
	ID   spiffeid.ID
	Role Role
	// Self means the node's own identity, on its admin socket.
	Self bool
	// Leaf is its certificate; nil for the caller of a check that a node passed on.
	Leaf *x509.Certificate
}

// Connection is who is at the other end of a connection. The zero value is nobody.
type Connection struct {
	peer     Peer
	chain    []*x509.Certificate
	identity *Identity
	// verified is the material under which the chain last verified.
	verified atomic.Pointer[Material]
}

// Accept reads a finished handshake. admin marks the node's own admin socket.
func (i *Identity) Accept(state tls.ConnectionState, admin bool) *Connection {
	if len(state.PeerCertificates) > 0 {
		leaf := state.PeerCertificates[0]
		if id, err := x509svid.IDFromCert(leaf); err == nil {
			return &Connection{peer: Peer{id, RoleOf(id), admin && id == i.ID(), leaf}, chain: state.PeerCertificates, identity: i}
		}
	}
	return new(Connection)
}

// Peer returns the other end, unless the connection has outlived its
// certificate or the CA that signed it. Such a connection should be closed.
func (c *Connection) Peer(now time.Time) (Peer, error) {
	if c.identity == nil || now.After(c.peer.Leaf.NotAfter) {
		return Peer{}, errNoSVID
	}
	if m := c.identity.Current(); m != c.verified.Load() {
		if _, _, err := x509svid.Verify(c.chain, m.Roots); err != nil {
			return Peer{}, errNoSVID
		}
		c.verified.Store(m)
	}
	return c.peer, nil
}

var errNoSVID = problem.New(problem.CallerUnknown, "this connection has no current SVID: connect again with one")

type connectionKey struct{}

// WithConnection returns the context for the requests on a connection.
func WithConnection(ctx context.Context, c *Connection) context.Context {
	return context.WithValue(ctx, connectionKey{}, c)
}

// ConnectionOf returns the connection that r came on.
func ConnectionOf(r *http.Request) *Connection {
	if c, ok := r.Context().Value(connectionKey{}).(*Connection); ok {
		return c
	}
	return new(Connection)
}

// PeerOf returns the client of r.
func PeerOf(w http.ResponseWriter, r *http.Request) (Peer, error) {
	peer, err := ConnectionOf(r).Peer(time.Now())
	if err != nil {
		w.Header().Set("Connection", "close")
	}
	return peer, err
}
