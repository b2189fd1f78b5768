package serve

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/svid"
)

func (s *Server) measureGroup(group string, node *cluster.Node) {
	gauge := func(name, help string, value func(cluster.Status) uint64) {
		promauto.With(s.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"group": group}},
			func() float64 { return float64(value(node.Status())) })
	}
	gauge("corbel_raft_commit_index", "Highest index that this node knows to be committed.", func(s cluster.Status) uint64 { return s.Committed })
	gauge("corbel_raft_applied_index", "Highest index that this node has applied.", func(s cluster.Status) uint64 { return s.Applied })
	gauge("corbel_raft_unapplied_entries", "Commit index less applied index.", func(s cluster.Status) uint64 { return s.Committed - s.Applied })
	gauge("corbel_raft_term", "Present term; it rises with each election.", func(s cluster.Status) uint64 { return s.Term })
	gauge("corbel_raft_leader", "1 if this node leads.", func(s cluster.Status) uint64 { return map[bool]uint64{true: 1}[s.Leads()] })
}

// maxWatchedClients bounds the identities whose expiry is exported.
const maxWatchedClients = 1000

var (
	memberBehind = prometheus.NewDesc("corbel_raft_member_behind_entries", "On the leader: committed entries that a member has not acknowledged.", []string{"member"}, nil)
	svidExpiry   = prometheus.NewDesc("corbel_svid_expiry_timestamp_seconds", "When this node's SVID expires.", nil, nil)
	rootExpiry   = prometheus.NewDesc("corbel_ca_expiry_timestamp_seconds", "When each root of the trust bundle expires.", []string{"serial"}, nil)
	clientExpiry = prometheus.NewDesc("corbel_client_svid_expiry_timestamp_seconds", "When the SVID that a client last connected with expires.", []string{"spiffe_id"}, nil)
)

// watched collects the metrics whose labels come and go.
type watched struct {
	server  *Server
	mu      sync.Mutex
	clients map[string]int64
}

func (w *watched) connected(client svid.Peer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.clients[client.ID.String()]; known || len(w.clients) < maxWatchedClients {
		w.clients[client.ID.String()] = client.Leaf.NotAfter.Unix()
	}
}

func (*watched) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{memberBehind, svidExpiry, rootExpiry, clientExpiry} {
		descs <- desc
	}
}

func (w *watched) Collect(metrics chan<- prometheus.Metric) {
	each := func(desc *prometheus.Desc, values map[string]int64) {
		for label, value := range values {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), label)
		}
	}
	material, status, matched := w.server.Client.Current(), w.server.Node.Status(), w.server.Node.Matched()
	metrics <- prometheus.MustNewConstMetric(svidExpiry, prometheus.GaugeValue, float64(material.Leaf().NotAfter.Unix()))
	roots, behind := make(map[string]int64), make(map[string]int64)
	for _, root := range material.Roots.X509Authorities() {
		roots[root.SerialNumber.Text(16)] = root.NotAfter.Unix()
	}
	for _, member := range status.Membership.Members {
		if index, known := matched[member.ID]; known {
			behind[member.SpiffeID] = max(behind[member.SpiffeID], int64(status.Committed)-int64(index))
		}
	}
	each(rootExpiry, roots)
	each(memberBehind, behind)
	w.mu.Lock()
	defer w.mu.Unlock()
	each(clientExpiry, w.clients)
}
