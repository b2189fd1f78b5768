package check

import (
	"strconv"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

const (
	// publicClass stands in the metrics for the clients that have no SVID.
	publicClass = "public"
	// maxPricedBytes keeps one upload, which waits for room of its own, from shedding what follows it.
	maxPricedBytes = 128 << 10
)

// Pace keeps a request that is no check to its sender's limits, so that a flood of
// them cannot slow a higher class's checks. It is charged at once and keeps no
// seat, since it may wait on Raft or on its client.
func (h *Handler) Pace(c *route.Call) error {
	now := time.Now()
	var own *account
	caller := h.Public.Of(route.Network(route.Address(c.R)))
	if !c.By.ID.IsZero() {
		own = h.accountOf(c.By, nil, now)
		caller = own.Caller
	}
	ticket, shed := caller.Enter(c.R.Context(), now, int(min(c.R.ContentLength, maxPricedBytes)))
	if shed == nil {
		if c.R.URL.RawQuery != "" {
			items, _ := strconv.Atoi(c.R.URL.Query().Get("limit")) // the route refuses a bad one
			ticket.Weigh(min(items, route.MaxPage))
		}
		ticket.Done(time.Now(), 0)
		return nil
	}
	labels := []string{publicClass, "", otherCallers, string(shed.Limit)}
	if own != nil {
		labels = []string{own.class, own.trustDomain, own.caller, string(shed.Limit)}
	}
	h.metrics.shed.WithLabelValues(labels...).Inc()
	c.W.Header().Set("Retry-After", strconv.Itoa(shed.RetryAfter))
	return problem.New(problem.Shed, sheddingDetail[shed.Limit])
}
