package client

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// probeInterval is how long a breaker stays open, and how often it is looked at.
const probeInterval = 500 * time.Millisecond

// replica is one node, with what is known of its health.
//
// Its breaker opens at the first failure. That is cheap, since a node that is
// set aside is still asked when no other answers. Only a probe closes it, so no
// check waits to find out whether a hung node is back.
type replica struct {
	address string
	source  func() Source
	pool    pool
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
	// busyUntil is the end of the node's last Retry-After.
	busyUntil atomic.Pointer[time.Time]
	// fault is the last failure that counted against it.
	fault atomic.Pointer[string]
}

// errNoVerdict and errFault are what a breaker is told of an attempt that failed.
var errNoVerdict, errFault = errors.New("no verdict"), errors.New("fault")

func newReplica(address string, source func() Source, log *slog.Logger) *replica {
	r := &replica{address: address, source: source}
	r.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     probeInterval,
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNoVerdict) },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if from == gobreaker.StateClosed {
				log.Warn("corbel replica set aside", "replica", address, "error", *r.fault.Load())
			} else if to == gobreaker.StateClosed {
				log.Info("corbel replica back", "replica", address)
			}
		},
	})
	return r
}

func (r *replica) healthy(now time.Time) bool {
	busyUntil := r.busyUntil.Load()
	return r.breaker.State() == gobreaker.StateClosed && (busyUntil == nil || now.After(*busyUntil))
}

// ask makes one attempt, whatever the breaker's state, and notes how it went.
func (r *replica) ask(ctx context.Context, body []byte, questions []Question, now, deadline time.Time) ([]Decision, *Refusal) {
	report, open := r.breaker.Allow()
	decisions, refusal := r.exchange(ctx, body, questions, now, deadline)
	var verdict error
	if refusal != nil {
		if ctx.Err() != nil {
			refusal = failure(Canceled, ctx.Err())
		}
		refusal.Replica = r.address
		verdict = r.judge(refusal)
	}
	if open == nil {
		report(verdict)
	}
	return decisions, refusal
}

// judge holds against the node only what would befall other requests too. A user
// can choose a version that no node has, and must not open breakers by it.
func (r *replica) judge(refusal *Refusal) error {
	if refusal.RetryAfter > 0 {
		r.busyUntil.Store(new(time.Now().Add(refusal.RetryAfter)))
	}
	switch {
	case refusal.Code == Canceled, refusal.Code == Behind, refusal.Code == ForeignVersion, refusal.Code == Shed:
		return errNoVerdict
	case !refusal.Retryable:
		return nil
	}
	r.fault.Store(new(refusal.attempt()))
	return errFault
}

// exchange uses an idle connection if there is one. That may have outlived the
// node's process or the service's SVID, which a new one has not.
func (r *replica) exchange(ctx context.Context, body []byte, questions []Question, now, deadline time.Time) ([]Decision, *Refusal) {
	if c := r.pool.take(now); c != nil {
		decisions, refusal := c.ask(ctx, body, questions, deadline)
		outlived := c.spent && refusal != nil && (refusal.Code == Unreachable || refusal.Code == CallerUnknown)
		if r.pool.put(c); !outlived || ctx.Err() != nil {
			return decisions, refusal
		}
		if r.pool.drain(); !time.Now().Before(deadline) {
			return nil, refusal
		}
	}
	c, err := dial(ctx, r.address, r.source(), deadline)
	if err != nil {
		return nil, failure(Unreachable, err)
	}
	defer r.pool.put(c)
	return c.ask(ctx, body, questions, deadline)
}

// tend retires idle connections, and probes the node while it is set aside, until ctx ends.
func (r *replica) tend(ctx context.Context, timeout time.Duration) {
	defer r.pool.close()
	body, _ := probe.appendBody(nil) // it has no question to be wrong
	for ticks := time.Tick(probeInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := time.Now()
		if r.pool.sweep(now); r.breaker.State() == gobreaker.StateHalfOpen {
			_, _ = r.ask(ctx, body, nil, now, now.Add(timeout)) // the breaker takes the outcome
		}
	}
}
