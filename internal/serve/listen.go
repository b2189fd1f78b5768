package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// Limits that cut off slow clients.
const (
	headerTimeout  = 5 * time.Second // for the TLS handshake too
	requestTimeout = 10 * time.Second
	replyTimeout   = 30 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is how long requests in flight get at shutdown.
	drainTimeout = 10 * time.Second
)

func (s *Server) newHTTPServer(mux *http.ServeMux) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !s.handling.TryRLock() {
				route.Abort()
			}
			defer s.handling.RUnlock()
			if _, pattern := mux.Handler(r); pattern == "" {
				w = unrouted{w}
			}
			mux.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: replyTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelInfo),
	}
}

// Reachable returns an address at which others can reach a listener.
func Reachable(bound net.Addr) (string, error) {
	host, port, err := net.SplitHostPort(bound.String())
	if err == nil && net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}

func (s *Server) publicURL() (string, error) {
	if s.PublicURL != "" {
		return strings.TrimRight(s.PublicURL, "/"), nil
	}
	address, err := Reachable(s.PublicAddr)
	if s.publicTLS != nil {
		return "https://" + address, err
	}
	return "http://" + address, err
}

func (s *Server) servePublic(ctx context.Context) error {
	l := s.public
	if s.publicTLS != nil {
		l = tls.NewListener(l, s.publicTLS)
	}
	return serveHTTP(ctx, s.newHTTPServer(s.Public.ServeMux), l, s.Log)
}

// serveHTTP runs until ctx ends, and then lets the requests in flight finish.
func serveHTTP(ctx context.Context, server *http.Server, l net.Listener, log *slog.Logger) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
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

// unrouted makes the mux's own 404 and 405 problem documents, like every other error.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(status int) {
	if status == http.StatusMethodNotAllowed {
		problem.New(problem.MethodNotAllowed, "this route takes "+u.Header().Get("Allow")).Write(u.ResponseWriter)
	} else {
		problem.New(problem.NotFound, "there is no such route on this listener").Write(u.ResponseWriter)
	}
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }
