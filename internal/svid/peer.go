package svid

import (
	"context"
	"crypto/tls"
	"net/http"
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
}

// Connection is who is at the other end of a connection. The zero value is nobody.
type Connection struct {
	peer     Peer
	notAfter time.Time
}

// NewConnection reads a finished handshake. self is the node's identity on the
// admin socket, and zero elsewhere.
func NewConnection(state tls.ConnectionState, self spiffeid.ID) *Connection {
	if len(state.PeerCertificates) > 0 {
		leaf := state.PeerCertificates[0]
		if id, err := x509svid.IDFromCert(leaf); err == nil {
			return &Connection{Peer{id, RoleOf(id), id == self}, leaf.NotAfter}
		}
	}
	return new(Connection)
}

// Peer returns the client, unless the connection has outlived its certificate.
// Such a connection should be closed.
func (c *Connection) Peer(now time.Time) (Peer, error) {
	if now.After(c.notAfter) {
		return Peer{}, problem.New(problem.CallerUnknown, "this connection has no current SVID: connect again with one")
	}
	return c.peer, nil
}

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
