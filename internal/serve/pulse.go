package serve

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corbel-iam/corbel/internal/pulse"
	"github.com/corbel-iam/corbel/internal/route"
)

const pulsePath = "pulse"

// SharePulses has this node tell each voter how it is. A voter keeps what it is told on board; a replica has none.
func (s *Server) SharePulses(board *pulse.Board) {
	if board != nil {
		s.Mesh.Route(s.Internal, http.MethodPost, pulsePath, route.JSON(func(c *route.Call, p pulse.Pulse) (route.None, error) {
			if s.Node.Status().Membership.Includes(c.By.ID.String()) {
				board.Add(c.By.ID.String(), p, time.Now())
			}
			return route.None{}, nil
		}))
	}
	counters := s.checks.ByClass()
	s.Go(func(ctx context.Context) error {
		for ticks := time.Tick(pulse.Interval); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-ticks:
				s.sendPulse(ctx, board, counters)
			}
		}
	})
}

func (s *Server) sendPulse(ctx context.Context, board *pulse.Board, counters prometheus.Gatherer) {
	families, _ := counters.Gather() // counters that were registered always gather
	status := s.Node.Status()
	p := pulse.Pulse{Release: pulse.Release(), Applied: status.Applied, Classes: pulse.ByClass(families)}
	if lag, ok := s.Node.Lag(time.Now()); ok {
		p.LagMS = new(lag.Seconds() * 1000)
	}
	ctx, cancel := context.WithTimeout(ctx, pulse.Interval/2)
	defer cancel()
	var calls sync.WaitGroup
	for _, m := range status.Membership.Members {
		if m.ID == status.ID && board != nil {
			board.Add(m.SpiffeID, p, time.Now())
		} else if m.Voter {
			// One that is missed shows as a gap, which is the news.
			calls.Go(func() { _, _ = s.Client.Call[route.None](ctx, m.Address, s.Mesh.Path(pulsePath), p) })
		}
	}
	calls.Wait()
}
