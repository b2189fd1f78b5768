// Package serve is what every node runs: the listeners, the check API with its
// logs, health and metrics.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/adapter/authzen"
	"github.com/corbel-iam/corbel/internal/adapter/forwardauth"
	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/mesh"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Server is a node being put together, and then run.
type Server struct {
	Options
	Log              *slog.Logger
	Metrics          *prometheus.Registry
	Clock            *clock.Watch
	Public, Internal route.Mux
	// URL is where clients reach the public listener.
	URL string
	// PublicAddr and InternalAddr are the addresses as bound.
	PublicAddr, InternalAddr net.Addr

	// These are set by Follow.
	Node   *cluster.Node
	Mesh   *mesh.Mesh
	Client *svid.Client
	Guard  authority.Guard
	// Paced is Internal, for routes that keep to their callers' traffic classes.
	Paced route.Mux

	// Unready may give a reason, beyond those of the check API, not to be ready.
	Unready func() error
	// Primary, on a voter, returns the present position of Keystone's primary.
	// SlotWanted tells it that a standby waits to make a replication slot.
	Primary    func(context.Context) (keystone.Position, error)
	SlotWanted func(context.Context)
	// Examine may add to the findings of corbel doctor.
	Examine func(context.Context) []keystone.Finding
	// BeforeStop may hand work over, once no more requests are taken.
	BeforeStop func(context.Context)

	given            func() (svid.Files, error)
	lastGiven        svid.Files
	decisions        *journal.Journal
	markSource       int // which other node is asked for marks first
	checks           *check.Handler
	public, internal net.Listener
	publicTLS        *tls.Config
	listeners        []func(context.Context) error
	jobs             []func(context.Context) error
	closers          []func() error
	// handling is held shared by each request, so that nothing is closed under one.
	handling sync.RWMutex
}

// Open claims the data folder and the ports. The caller must Close the server.
func Open(ctx context.Context, kind datadir.Kind, options Options, log *slog.Logger) (_ *Server, err error) {
	s := &Server{
		Options: options, Log: log, Metrics: prometheus.NewRegistry(),
		Public: route.Mux{ServeMux: http.NewServeMux(), Log: log, Public: true}, Internal: route.Mux{ServeMux: http.NewServeMux(), Log: log},
		Unready: func() error { return nil }, BeforeStop: func(context.Context) {},
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if err := limitMemory(); err != nil {
		return nil, err
	}
	release, err := s.Data.Claim(kind)
	if err != nil {
		return nil, err
	}
	s.OnClose(release)
	s.Clock = clock.Open(s.Data.Clock(), kind == datadir.Voter)
	s.Go(func(ctx context.Context) error { s.Clock.Run(ctx, log); return nil })
	if s.public, err = s.bind(ctx, "--listen", s.Listen); err != nil {
		return nil, err
	}
	if s.internal, err = s.bind(ctx, "--internal-listen", s.InternalListen); err != nil {
		return nil, err
	}
	s.PublicAddr, s.InternalAddr = s.public.Addr(), s.internal.Addr()
	if s.TLSCert != "" {
		if err := s.openCertificate(); err != nil {
			return nil, err
		}
	}
	if s.URL, err = s.publicURL(); err != nil {
		return nil, err
	}
	if s.decisions, err = s.OpenJournal("decisions", s.DecisionLogSize, s.DecisionLogAge); err != nil {
		return nil, err
	}
	if s.Guard.Audit, err = s.OpenJournal("audit", s.AuditLogSize, s.AuditLogAge); err != nil {
		return nil, err
	}
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})
	s.Internal.Route("GET /metrics", func(c *route.Call) error { metrics.ServeHTTP(c.W, c.R); return nil })
	s.Public.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	s.Public.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Ready(); err != nil {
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

// OpenJournal opens one of the node's logs.
func (s *Server) OpenJournal(name string, size flags.Bytes, age time.Duration) (*journal.Journal, error) {
	counter := func(metric, help string) prometheus.Counter {
		return promauto.With(s.Metrics).NewCounter(prometheus.CounterOpts{Name: metric, Help: help, ConstLabels: prometheus.Labels{"log": name}})
	}
	files := counter("corbel_log_removed_files_total", "Log files that retention removed.")
	bytes := counter("corbel_log_removed_bytes_total", "Size of the log files that retention removed.")
	j, err := journal.Open(journal.Config{
		Dir: s.Data.Logs(), Name: name, MaxBytes: int64(size), MaxAge: age, Now: s.Clock.Settled, Log: s.Log,
		OnRemove: func(n int64) { files.Inc(); bytes.Add(float64(n)) },
	})
	if err != nil {
		return nil, fmt.Errorf("open the %s log: %w", name, err)
	}
	s.OnClose(j.Close)
	s.Go(func(ctx context.Context) error { j.Maintain(ctx); return nil })
	return j, nil
}

// OpenStore opens one group's store. On a full disk it waits for space, until ctx ends.
func (s *Server) OpenStore(ctx context.Context, dir string) (*store.Store, error) {
	st, err := store.Open(dir, s.Log, schema.LaterRecords)
	if err != nil {
		return nil, err
	}
	st.WaitForSpace(true)
	forget := context.AfterFunc(ctx, func() { st.WaitForSpace(false) })
	s.OnClose(func() error {
		defer forget()
		return st.Close()
	})
	return st, nil
}

// OpenNode loads one group's node, to be run with the server.
func (s *Server) OpenNode(group string, st *store.Store, replica bool) (*cluster.Node, error) {
	node, err := cluster.Open(cluster.Config{Store: st, Replica: replica, KeptEntries: s.KeptEntries, Clock: s.Clock, Log: s.Log.With("group", group)})
	if err == nil {
		s.Go(node.Run)
		s.measureGroup(group, node)
	}
	return node, err
}

// Follow makes the server answer checks from node's state, as identity. address
// is where a voter is reached, and renew renews an SVID of the built-in CA. The
// caller must run s.Mesh.
func (s *Server) Follow(node *cluster.Node, identity *svid.Identity, address string, renew func(context.Context) error) error {
	s.Node, s.Client, s.Guard.Source = node, svid.NewClient(identity), raftsource.New(node)
	s.Guard.Verifier = credential.NewVerifier()
	s.OnClose(func() error { s.Client.Close(); return nil })
	if err := s.Guard.Source.SetIndexed(!s.NoIndex); err != nil {
		return fmt.Errorf("build the index: %w", err)
	}
	debug.FreeOSMemory() // reading the state leaves as much garbage as index
	s.Mesh = mesh.New(mesh.Config{
		Group: mesh.Authz, Node: node, Client: s.Client, Address: address, Log: s.Log,
		Join: func() []string { return s.Join }, Barred: func() []string { return node.Status().Membership.Barred },
	})
	s.keepIdentity(renew)
	if err := s.openStores(); err != nil {
		return err
	}
	classes := admission.New(s.Options.Options, runtime.GOMAXPROCS(0))
	s.checks = check.New(check.Config{
		Stores: s.Guard.Stores,
		Source: s.Guard.Source, Verifier: s.Guard.Verifier, Decisions: s.decisions, Audit: s.Guard.Audit, Forward: s.forward,
		MaxStaleness: s.MaxStaleness, MinVersionWait: s.MinVersionWait, Metrics: s.Metrics, Log: s.Log,
		Trust: s.Guard.Source.Trust, OpenWalk: s.Guard.Source.OpenWalk, Classes: classes,
		Public: admission.NewPublic(s.Options.Options, classes, runtime.GOMAXPROCS(0)),
	})
	s.OnClose(s.checks.Close)
	s.Mesh.Register(s.Internal)
	s.Mesh.Route(s.Internal, http.MethodPost, forwardPath, s.serveForwarded)
	s.Mesh.Route(s.Internal, http.MethodPost, queryPath, s.serveForwarded)
	for _, path := range []string{check.CheckPath, check.InspectPath, check.WhoPath, check.WherePath} {
		s.Internal.Handle("POST "+path, s.checks)
	}
	authzen.Register(s.Internal, s.checks)
	forwardauth.Register(s.Internal, s.checks)
	publisher := &publish.Publisher{Guard: s.Guard, Store: node.Store(), Identity: identity, MaxStaleness: s.MaxStaleness, PublicURL: s.URL}
	s.Paced = s.Internal
	s.Public.Admit, s.Paced.Admit = s.checks.Pace, s.checks.Pace
	publisher.Register(s.Public, s.Paced)
	s.Internal.Route("GET "+NodePath, route.JSON(s.status))
	s.Internal.Route("PUT "+IndexPath, route.JSON(s.setIndex))
	s.Internal.Route("GET /debug/pprof/{name}", s.profile)

	// The admin socket serves all that the internal listener does.
	socket, err := s.Data.ListenAdmin()
	if err != nil {
		return err
	}
	s.OnClose(s.Data.RemoveAdmin)
	s.closeListener(socket)
	clients := &watched{server: s, clients: make(map[string]int64)}
	s.Metrics.MustRegister(clients)
	for _, l := range []net.Listener{s.internal, socket} {
		server := &mtlsServer{Listener: l, identity: identity, admin: l == socket, http: s.newHTTPServer(s.Internal.ServeMux), checks: s.checks, connected: clients.connected, log: s.Log}
		s.listeners = append(s.listeners, server.serve)
	}
	s.listeners = append(s.listeners, s.servePublic)
	return nil
}

// Ready returns why the node is not ready, or nil.
func (s *Server) Ready() error { return cmp.Or(s.identityReady(), s.checks.Ready(), s.Unready()) }

// Go adds a job that runs for as long as requests may need it. If it fails,
// the server stops.
func (s *Server) Go(job func(context.Context) error) { s.jobs = append(s.jobs, job) }

// Keep adds a job that is done again and again. Each new reason for its failure is logged once.
func (s *Server) Keep(warning string, every time.Duration, do func(context.Context) error) {
	s.Go(func(ctx context.Context) error {
		var latest problem.Latest
		for ticks := time.Tick(every); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-ticks:
			}
			if err := do(ctx); latest.IsNew(err) && ctx.Err() == nil {
				s.Log.Warn(warning, "reason", err.Error())
			}
		}
	})
}

// OnClose adds something to release. The last added is released first.
func (s *Server) OnClose(release func() error) { s.closers = append(s.closers, release) }

// Run serves until ctx ends or a job fails.
func (s *Server) Run(ctx context.Context) error {
	// The jobs outlive ctx, until the requests in flight have finished.
	lifetime, stopJobs := context.WithCancel(context.WithoutCancel(ctx))
	jobs, lifetime := errgroup.WithContext(lifetime)
	for _, job := range s.jobs {
		jobs.Go(func() error { return job(lifetime) })
	}
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	context.AfterFunc(lifetime, stopServing)

	s.Log.Info("serving", "listen", s.PublicAddr.String(), "internal_listen", s.InternalAddr.String(), "data", string(s.Data), "spiffe_id", s.Client.ID().String())
	listeners, serving := errgroup.WithContext(serving)
	for _, serve := range s.listeners {
		listeners.Go(func() error { return serve(serving) })
	}
	err := listeners.Wait()
	s.BeforeStop(lifetime)
	stopJobs()
	err = errors.Join(err, jobs.Wait())
	s.handling.Lock() // for good
	if err == nil {
		s.Log.Info("stopped")
	}
	return err
}

// Close releases all that the server holds.
func (s *Server) Close() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	s.closers = nil
	return err
}
