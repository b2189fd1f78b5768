// Package serve is what every node runs: the listeners, the check API with its
// logs, health and metrics.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Server is a node being put together, and then run.
type Server struct {
	Options
	Log      *slog.Logger
	Metrics  *prometheus.Registry
	Audit    *journal.Journal
	Source   *raftsource.Source
	Public   *http.ServeMux
	Internal *http.ServeMux
	// PublicAddr and InternalAddr are the addresses as bound.
	PublicAddr, InternalAddr net.Addr

	decisions        *journal.Journal
	checks           *check.Handler
	public, internal net.Listener
	publicTLS        *tls.Config
	listeners        []func(context.Context) error
	jobs             []func(context.Context) error
	closers          []func() error
}

// Open claims the data folder and the ports. The caller must Close the server.
func Open(ctx context.Context, options Options, log *slog.Logger) (_ *Server, err error) {
	s := &Server{Options: options, Log: log, Metrics: prometheus.NewRegistry(), Public: http.NewServeMux(), Internal: http.NewServeMux()}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	release, err := s.Data.Claim()
	if err != nil {
		return nil, err
	}
	s.OnClose(release)
	if s.public, err = s.bind(ctx, "--listen", s.Listen); err != nil {
		return nil, err
	}
	if s.internal, err = s.bind(ctx, "--internal-listen", s.InternalListen); err != nil {
		return nil, err
	}
	s.PublicAddr, s.InternalAddr = s.public.Addr(), s.internal.Addr()
	if s.TLSCert != "" {
		cert, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("read --tls-cert and --tls-key: %w", err)
		}
		s.publicTLS = &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: protocols, MinVersion: tls.VersionTLS12}
	}
	if s.decisions, err = s.openJournal("decisions", s.DecisionLogSize, s.DecisionLogAge); err != nil {
		return nil, err
	}
	if s.Audit, err = s.openJournal("audit", s.AuditLogSize, s.AuditLogAge); err != nil {
		return nil, err
	}
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.Internal.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	s.Public.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	s.Public.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.checks.Ready(); err != nil {
			problem.From(err, log).Write(w)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	return s, nil
}

func (s *Server) bind(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	s.closeListener(listener)
	return listener, nil
}

func (s *Server) closeListener(l net.Listener) {
	s.OnClose(func() error {
		_ = l.Close() // serving has closed it already, if it got that far
		return nil
	})
}

func (s *Server) openJournal(name string, size flags.Bytes, age time.Duration) (*journal.Journal, error) {
	counter := func(metric, help string) prometheus.Counter {
		return promauto.With(s.Metrics).NewCounter(prometheus.CounterOpts{Name: metric, Help: help, ConstLabels: prometheus.Labels{"log": name}})
	}
	files := counter("corbel_log_removed_files_total", "Log files that retention removed.")
	bytes := counter("corbel_log_removed_bytes_total", "Size of the log files that retention removed.")
	j, err := journal.Open(journal.Config{
		Dir: s.Data.Logs(), Name: name, MaxBytes: int64(size), MaxAge: age, Log: s.Log,
		OnRemove: func(n int64) { files.Inc(); bytes.Add(float64(n)) },
	})
	if err != nil {
		return nil, fmt.Errorf("open the %s log: %w", name, err)
	}
	s.OnClose(j.Close)
	s.Go(func(ctx context.Context) error { j.Maintain(ctx); return nil })
	return j, nil
}

// Follow makes the server answer checks from node's state, as identity.
func (s *Server) Follow(node *cluster.Node, identity *svid.Identity) (err error) {
	if s.Source, err = raftsource.New(node); err != nil {
		return err
	}
	if err := s.Source.SetIndexed(!s.NoIndex); err != nil {
		return fmt.Errorf("build the index: %w", err)
	}
	debug.FreeOSMemory() // reading the state leaves as much garbage as index
	s.Go(func(ctx context.Context) error { return node.Run(ctx, s.Source.Follow) })
	s.checks = check.New(check.Config{
		Source: s.Source, Decisions: s.decisions, Audit: s.Audit,
		MaxStaleness: s.MaxStaleness, MinVersionWait: s.MinVersionWait, Metrics: s.Metrics, Log: s.Log,
	})
	s.Internal.Handle("POST "+check.CheckPath, s.checks)
	s.Internal.Handle("POST "+check.InspectPath, s.checks)
	s.serveMTLS(s.internal, identity, spiffeid.ID{})
	s.listeners = append(s.listeners, func(ctx context.Context) error { return servePublic(ctx, s.public, s.Public, s.publicTLS, s.Log) })
	return nil
}

// ServeAdmin serves all that the internal listener does on the admin socket too.
func (s *Server) ServeAdmin(identity *svid.Identity) error {
	socket, err := s.Data.ListenAdmin()
	if err != nil {
		return err
	}
	s.OnClose(s.Data.RemoveAdmin)
	s.closeListener(socket)
	s.serveMTLS(socket, identity, identity.ID())
	return nil
}

func (s *Server) serveMTLS(l net.Listener, identity *svid.Identity, self spiffeid.ID) {
	server := &mtlsServer{Listener: l, config: identity.ServerTLS(), self: self, mux: s.Internal, checks: s.checks, log: s.Log}
	s.listeners = append(s.listeners, server.serve)
}

// Go adds a job that runs for as long as requests may need it. If it fails,
// the server stops.
func (s *Server) Go(job func(context.Context) error) { s.jobs = append(s.jobs, job) }

// OnClose adds something to release. The last added is released first.
func (s *Server) OnClose(release func() error) { s.closers = append(s.closers, release) }

// Run starts the jobs, calls prepare, and then serves until ctx ends or a job fails.
func (s *Server) Run(ctx context.Context, prepare func(context.Context) error) error {
	// The jobs outlive ctx, until the requests in flight have finished.
	lifetime, stopJobs := context.WithCancel(context.WithoutCancel(ctx))
	jobs, lifetime := errgroup.WithContext(lifetime)
	for _, job := range s.jobs {
		jobs.Go(func() error { return job(lifetime) })
	}
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	context.AfterFunc(lifetime, stopServing)

	err := prepare(serving)
	if serving.Err() != nil {
		err = nil // stopped, or a job has the reason
	} else if err == nil {
		s.Log.Info("serving", "listen", s.PublicAddr.String(), "internal_listen", s.InternalAddr.String(), "data", string(s.Data))
		listeners, serving := errgroup.WithContext(serving)
		for _, serve := range s.listeners {
			listeners.Go(func() error { return serve(serving) })
		}
		err = listeners.Wait()
	}
	stopJobs()
	return errors.Join(err, jobs.Wait())
}

// Close releases all that the server holds.
func (s *Server) Close() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	s.closers = nil
	return err
}
