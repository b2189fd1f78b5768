package serve

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/iam"
)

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
		status.LagMS = new(clock.LagMS(time.Since(asOf)))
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
