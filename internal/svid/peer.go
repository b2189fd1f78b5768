package svid

import (
	"context"
	"net/http"
	"sync"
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

type connectionKey struct{}

// connection keeps its peer, which is worked out at the first request.
type connection struct {
	self     spiffeid.ID
	once     sync.Once
	peer     Peer
	notAfter time.Time
}

// WithConnection prepares the context of an accepted connection for PeerOf.
// self is the node's identity on the admin socket, and zero elsewhere.
func WithConnection(ctx context.Context, self spiffeid.ID) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{self: self})
}

// PeerOf returns the client of r. A connection can outlive its certificate, so
// this also checks expiry, and asks that such a connection be closed.
func PeerOf(w http.ResponseWriter, r *http.Request, now time.Time) (Peer, error) {
	c, ok := r.Context().Value(connectionKey{}).(*connection)
	if ok && r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		c.once.Do(func() {
			leaf := r.TLS.PeerCertificates[0]
			if id, err := x509svid.IDFromCert(leaf); err == nil {
				c.peer, c.notAfter = Peer{id, RoleOf(id), id == c.self}, leaf.NotAfter
			}
		})
		if !now.After(c.notAfter) {
			return c.peer, nil
		}
	}
	w.Header().Set("Connection", "close")
	return Peer{}, problem.New(problem.CallerUnknown, "this connection has no current SVID: connect again with one")
}
