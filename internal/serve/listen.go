package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Limits that cut off slow clients.
const (
	headerTimeout  = 5 * time.Second // covers the TLS handshake too
	requestTimeout = 10 * time.Second
	replyTimeout   = 30 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is how long requests in flight get at shutdown.
	drainTimeout = 10 * time.Second
)

// Listener is one address with what is served there.
type Listener struct {
	net.Listener
	Handler http.Handler
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Self is the node's identity on its admin socket, and zero elsewhere.
	Self spiffeid.ID
}

// serve runs until ctx ends, and then lets the requests in flight finish.
func (l Listener) serve(ctx context.Context, log *slog.Logger) error {
	server := &http.Server{
		Handler: l.Handler, TLSConfig: l.TLS,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: replyTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelInfo),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return svid.WithConnection(ctx, l.Self) },
	}
	failed := make(chan error, 1)
	go func() {
		if l.TLS == nil {
			failed <- server.Serve(l.Listener)
		} else {
			failed <- server.ServeTLS(l.Listener, "", "")
		}
	}()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		log.Warn("requests still in flight were cut off", "address", l.Addr().String())
		return server.Close()
	}
	return nil
}

// withProblems makes the mux's own 404 and 405 problem documents, like every other error.
func withProblems(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{w}
		}
		mux.ServeHTTP(w, r)
	})
}

type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(status int) {
	if status == http.StatusMethodNotAllowed {
		problem.New(problem.MethodNotAllowed, "this route takes "+u.Header().Get("Allow")).Write(u.ResponseWriter)
	} else {
		problem.New(problem.NotFound, "there is no such route on this listener").Write(u.ResponseWriter)
	}
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }
