// Package proxy is a sandbox's one way out: an HTTP proxy to the hosts that the operator named.
package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"golang.org/x/net/netutil"
)

// maxConnections bounds the server's descriptors that one job can hold.
const maxConnections = 64

var (
	dialer = net.Dialer{Timeout: 10 * time.Second}
	// What goes wrong with a job's requests is told to the job: its addresses may hold secrets.
	unlogged = log.New(io.Discard, "", 0)
)

// Serve proxies one job's requests until ctx ends, and then closes the listener and every connection.
func (h Hosts) Serve(ctx context.Context, listener net.Listener) {
	transport := &http.Transport{DialContext: dialer.DialContext, DisableCompression: true}
	defer transport.CloseIdleConnections()
	forward := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      unlogged,
		ErrorHandler:  unreachable,
	}
	server := &http.Server{
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       unlogged,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodConnect && h.has(r.URL.Hostname(), r.URL.Port()):
				tunnel(ctx, w, r)
			case r.URL.Scheme == "http" && h.has(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")),
				r.URL.Scheme == "https" && h.has(r.URL.Hostname(), cmp.Or(r.URL.Port(), "443")):
				forward.ServeHTTP(w, r)
			default:
				http.Error(w, fmt.Sprintf("corbel: the operator has not named %q in --sandbox-hosts", r.URL.Host), http.StatusForbidden)
			}
		}),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	_ = server.Serve(netutil.LimitListener(listener, maxConnections)) // it ends by being closed
}

func unreachable(w http.ResponseWriter, r *http.Request, _ error) {
	http.Error(w, fmt.Sprintf("corbel: %s did not answer", r.URL.Host), http.StatusBadGateway)
}

// tunnel joins the job's connection to the host, until the host closes it or ctx ends.
func tunnel(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	host, err := dialer.DialContext(ctx, "tcp", r.URL.Host)
	if err != nil {
		unreachable(w, r, err)
		return
	}
	defer host.Close()
	defer context.AfterFunc(ctx, func() { host.Close() })()
	job, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer job.Close()
	if _, err := io.WriteString(job, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	// Either side learns of an error from its connection's end.
	go func() {
		_, _ = io.Copy(host, buffered.Reader)
		_ = host.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(job, host)
}
