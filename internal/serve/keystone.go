package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/svid"
)

// DoctorPath is where a node examines its stores.
const DoctorPath = "/v4/node/doctor"

const marksPath = "keystone-marks"

// openStores connects the node to what it reads beside Raft. Nothing here waits
// for a store, so one that is down keeps no node from starting.
func (s *Server) openStores() error {
	s.Guard.Stores = &join.Stores{MaxStaleness: s.MaxStaleness, MinVersionWait: s.MinVersionWait, Timeout: s.StoreTimeout, Log: s.Log}
	s.OnClose(s.Guard.Stores.Close)
	for _, text := range s.StoreURL {
		id, address, ok := strings.Cut(text, "=")
		if !ok || strings.Contains(id, "://") {
			return errors.New("--store-url must be of the form ID=URL")
		}
		if err := s.Guard.Stores.Connect(iam.Home(id), address); err != nil {
			return fmt.Errorf("--store-url of %q: %w", id, err)
		}
	}
	s.Internal.Route("GET "+DoctorPath, route.JSON(s.doctor))
	s.Metrics.MustRegister(storeLags{s})
	if s.KeystoneDatabase == "" {
		return nil
	}
	pool, err := keystone.NewPool(s.KeystoneDatabase)
	if err != nil {
		return fmt.Errorf("--keystone-database %w", err)
	}
	s.OnClose(func() error { pool.Close(); return nil })
	db := &keystone.Database{Pool: pool, Timeout: s.StoreTimeout, Log: s.Log}
	s.Guard.Stores.Keystone = db
	s.Go(func(ctx context.Context) error { db.Watch(ctx, s.marks); return nil })
	s.Mesh.Route(s.Internal, http.MethodPost, marksPath, route.JSON(func(c *route.Call, probe keystone.Probe) ([]keystone.Mark, error) {
		if probe.WantsSlot && s.SlotWanted != nil {
			s.SlotWanted(c.R.Context())
		}
		return db.Marks(probe), nil
	}))
	if s.KeystoneStream == "" {
		return nil
	}
	stream, err := keystone.StreamConfig(s.KeystoneStream)
	if err != nil {
		return fmt.Errorf("--keystone-stream %w", err)
	}
	s.Go(func(ctx context.Context) error { db.Follow(ctx, stream, s.indexSettings); return nil })
	return nil
}

// routing returns the present routing, or nil.
func (s *Server) routing() (routing *source.Routing) {
	_ = source.Read(s.Guard.Source, func(view source.View) error { // a state that cannot be read routes nothing
		routing = view.Routing()
		return nil
	})
	return routing
}

// indexSettings returns nil unless Keystone's rows are wanted in memory.
func (s *Server) indexSettings() *iam.Store {
	if routing := s.routing(); routing.Live() && s.Guard.Source.Indexed() {
		return routing.Store
	}
	return nil
}

// marks asks the primary, if this node is a voter that reaches it. Otherwise it
// asks the voters and the peers that the operator named, until one has recent word.
func (s *Server) marks(ctx context.Context, probe keystone.Probe) (marks []keystone.Mark) {
	ctx, cancel := context.WithTimeout(ctx, 4*keystone.ProbeTimeout)
	defer cancel()
	if s.Primary != nil {
		if probe.WantsSlot {
			s.SlotWanted(ctx)
		}
		if at, err := s.Primary(ctx); err == nil {
			return []keystone.Mark{{Position: at}}
		}
	}
	addresses := s.Mesh.Addresses()
	body, _ := json.Marshal(probe) // a Probe always encodes
	for range addresses {
		theirs := s.marksOf(ctx, addresses[s.markSource%len(addresses)], body)
		if marks = append(marks, theirs...); slices.ContainsFunc(theirs, func(m keystone.Mark) bool { return m.AgeMS < recentMS }) {
			break
		}
		s.markSource++
	}
	return marks
}

// recentMS is the age of a mark that is about as young as any can be.
const recentMS = 300

func (s *Server) marksOf(ctx context.Context, address string, probe []byte) (marks []keystone.Mark) {
	ctx, cancel := context.WithTimeout(ctx, keystone.ProbeTimeout)
	defer cancel()
	reply, err := s.Client.Do(ctx, http.MethodPost, address, s.Mesh.Path(marksPath), nil, probe, !slices.Contains(s.Join, address))
	if err == nil {
		marks, err = svid.Decode[[]keystone.Mark](reply)
	}
	if err != nil || !reply.Peer.Role.IsNode() {
		return nil // the lag shows it
	}
	return marks
}

// KeystoneStatus describes a node's replica of Keystone's database.
type KeystoneStatus struct {
	// Position is absent until the database has answered, and LagMS while its age is unknown.
	Position iam.Positions `json:"position,omitzero"`
	LagMS    *int64        `json:"lag_ms,omitzero"`
	Index    bool          `json:"index"`
}

func (s *Server) keystoneStatus() *KeystoneStatus {
	db := s.Guard.Stores.Keystone
	if db == nil {
		return nil
	}
	at, status := db.Reached(), &KeystoneStatus{Index: db.Indexed(s.indexSettings(), nil, time.Now()) != nil}
	if at.History != "" {
		status.Position = iam.Positions{at.Public()}
	}
	if asOf := db.AsOf(at); !asOf.IsZero() {
		status.LagMS = new(check.LagMS(time.Since(asOf)))
	}
	return status
}

// storeLags implements prometheus.Collector.
type storeLags struct{ *Server }

var (
	storeLag = prometheus.NewDesc("corbel_store_lag_seconds", "Upper bound on the age of a store beside Raft; absent while unknown.", []string{"store"}, nil)
	indexed  = prometheus.NewDesc("corbel_keystone_indexed", "1 while Keystone's domains are answered from the index.", nil, nil)
)

func (storeLags) Describe(out chan<- *prometheus.Desc) { out <- storeLag; out <- indexed }

func (s storeLags) Collect(out chan<- prometheus.Metric) {
	if status := s.keystoneStatus(); status != nil {
		out <- prometheus.MustNewConstMetric(indexed, prometheus.GaugeValue, map[bool]float64{true: 1}[status.Index])
		if status.LagMS != nil {
			out <- prometheus.MustNewConstMetric(storeLag, prometheus.GaugeValue, float64(*status.LagMS)/1000, "keystone")
		}
	}
	if routing := s.routing(); routing != nil && routing.Mirror != nil {
		out <- prometheus.MustNewConstMetric(storeLag, prometheus.GaugeValue, time.Since(routing.Mirror.AsOf.Time()).Seconds(), "mirror")
	}
}
