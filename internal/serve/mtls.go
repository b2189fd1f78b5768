package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/svid"
)

// mtlsServer serves the internal listener or the admin socket.
//
// It takes each connection through its handshake. One that speaks HTTP/1.1
// starts in the lane, and goes to net/http with its first request that is not a
// plain check; one that speaks HTTP/2 goes there at once. To net/http it is a
// net.Listener of those connections.
type mtlsServer struct {
	net.Listener
	identity *svid.Identity
	// admin marks the admin socket.
	admin     bool
	http      *http.Server
	checks    *check.Handler
	connected func(svid.Peer)
	log       *slog.Logger

	config  *tls.Config
	handed  chan accepted
	closing context.Context
	close   context.CancelFunc
	lanes   lanes
	open    sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

var protocols = []string{"h2", "http/1.1"}

func (m *mtlsServer) serve(ctx context.Context) error {
	m.config = m.identity.ServerTLS()
	m.config.NextProtos, m.config.DynamicRecordSizingDisabled = protocols, true
	m.handed = make(chan accepted)
	m.closing, m.close = context.WithCancel(context.WithoutCancel(ctx))
	defer m.close()
	m.http.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		secure, _ := conn.(interface{ ConnectionState() tls.ConnectionState })
		return svid.WithConnection(ctx, m.identity.Accept(secure.ConnectionState(), m.admin))
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	go m.lanes.watch(watching, m.closing)
	m.open.Go(m.accept)
	err := serveHTTP(ctx, m.http, m, m.log)
	m.open.Wait()
	return err
}

func (m *mtlsServer) accept() {
	for m.closing.Err() == nil {
		conn, err := m.Listener.Accept()
		if err != nil {
			m.hand(accepted{err: err}) // net/http knows which errors pass, and paces the retries
			continue
		}
		m.open.Go(func() {
			secure := tls.Server(&corkable{Conn: conn}, m.config)
			if rest := m.greet(secure); rest == nil || !m.hand(accepted{conn: rest}) {
				_ = secure.Close() // the client may have gone already
			}
		})
	}
}

// greet serves conn for as long as it can, and returns what is left for net/http, or nil.
func (m *mtlsServer) greet(conn *tls.Conn) net.Conn {
	handshake, cancel := context.WithTimeout(m.closing, headerTimeout)
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) { // a probe, or a caller that gave up
			m.log.Info("a client failed the mTLS handshake", "client", conn.RemoteAddr().String(), "error", err)
		}
		return nil
	}
	state := conn.ConnectionState()
	client := m.identity.Accept(state, m.admin)
	if peer, err := client.Peer(time.Now()); err == nil {
		m.connected(peer)
	}
	if state.NegotiatedProtocol == protocols[0] {
		return conn
	}
	l := newLane(conn, client, m.checks)
	l.allow(time.Now(), headerTimeout, true)
	m.lanes.Store(l, nil)
	defer m.lanes.Delete(l)
	return l.serve(m.closing, m.log)
}

func (m *mtlsServer) hand(a accepted) bool {
	select {
	case m.handed <- a:
		return true
	case <-m.closing.Done():
		return false
	}
}

// Accept implements net.Listener.
func (m *mtlsServer) Accept() (net.Conn, error) {
	select {
	case a := <-m.handed:
		return a.conn, a.err
	case <-m.closing.Done():
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (m *mtlsServer) Close() error {
	m.close()
	return m.Listener.Close()
}
