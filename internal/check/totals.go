package check

import (
	"github.com/prometheus/client_golang/prometheus"
)

// ByClass returns the counters of decisions and refusals by class, apart from all other metrics.
func (h *Handler) ByClass() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(h.metrics.classDecisions, h.metrics.classRefusals)
	return registry
}
