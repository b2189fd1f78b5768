package client

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"
)

// replicas takes each request to the nodes in turn, until one answers.
type replicas struct {
	all     []*replica
	timeout time.Duration
	turn    atomic.Uint32
	bodies  bytebufferpool.Pool

	life    context.Context
	end     context.CancelFunc
	tending sync.WaitGroup
}

var errClosed = errors.New("the client is closed")

func newReplicas(addresses []string, source func() Source, timeout time.Duration, log *slog.Logger) *replicas {
	rs := &replicas{timeout: timeout}
	rs.turn.Store(rand.Uint32()) // so that short-lived processes spread out too
	rs.life, rs.end = context.WithCancel(context.Background())
	for _, address := range addresses {
		r := newReplica(address, source, log)
		rs.all = append(rs.all, r)
		rs.tending.Go(func() { r.tend(rs.life, timeout) })
	}
	return rs
}

func (rs *replicas) close() {
	rs.end()
	rs.tending.Wait()
}

// order appends the healthy nodes, from the one whose turn it is, and then the others.
func (rs *replicas) order(to []*replica, now time.Time) (_ []*replica, healthy int) {
	for _, r := range rs.all {
		if to = append(to, r); r.healthy(now) {
			to[healthy], to[len(to)-1] = r, to[healthy]
			healthy++
		}
	}
	turn := rs.turn.Add(1)
	for _, group := range [...][]*replica{to[:healthy], to[healthy:]} {
		if len(group) > 1 {
			first := turn % uint32(len(group))
			group[0], group[first] = group[first], group[0]
		}
	}
	return to, healthy
}

// ask tries each node at most once. A healthy one has the timeout to itself, and
// those that are set aside share one, so that an outage of all costs no more.
func (rs *replicas) ask(ctx context.Context, req request) (_ []Decision, refusal *Refusal) {
	if rs.life.Err() != nil {
		return nil, failure(Canceled, errClosed)
	}
	body := rs.bodies.Get()
	defer rs.bodies.Put(body)
	if body.B, refusal = req.appendBody(body.B); refusal != nil {
		return nil, refusal
	}
	now := time.Now()
	order, healthy := rs.order(make([]*replica, 0, 8), now)
	for i, r := range order {
		if ctx.Err() != nil {
			return nil, failure(Canceled, ctx.Err()).after(refusal)
		}
		patience := rs.timeout
		if i >= healthy {
			patience /= time.Duration(len(order) - healthy)
		}
		// Under a tight deadline, a hung node must leave time for the next.
		if deadline, ok := ctx.Deadline(); ok && i < len(order)-1 {
			patience = min(patience, deadline.Sub(now)/2)
		}
		decisions, failed := r.ask(ctx, body.B, req.questions, now, now.Add(patience))
		if failed == nil {
			return decisions, nil
		}
		if refusal, now = failed.after(refusal), time.Now(); !failed.Retryable {
			break
		}
	}
	return nil, refusal
}
