// Package load sends prepared requests over kept-open connections and times them.
// Each connection has one request in flight.
package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Conn is one client's connection. Ending the context that it was dialled with closes it.
type Conn interface {
	// Do sends the workload's i-th request, and fails unless the reply is right.
	Do(i int) error
}

// ErrShed is what Do returns for a request that the server was free to turn away.
// It is counted, and does not fail the run.
var ErrShed = errors.New("shed")

// Workload is a list of prepared requests to one server. Runs go round the list, each
// starting where the one before stopped.
type Workload struct {
	Dial     func(context.Context) (Conn, error)
	Requests int
	// Once ends a run early rather than send any request a second time.
	Once bool
	// ServerCPU reads the processor time that the server has used.
	ServerCPU func() (time.Duration, error)

	sent atomic.Int64
}

// Result is the measurement of one run.
type Result struct {
	// Shed counts those of Requests that were turned away.
	Requests, Shed int
	Elapsed        time.Duration
	ServerCPU      time.Duration
	P50, P99       time.Duration
}

// Rate returns answered requests a second.
func (r Result) Rate() float64 { return float64(r.Requests-r.Shed) / r.Elapsed.Seconds() }

// Pool is a set of open connections for one workload.
type Pool struct {
	workload *Workload
	conns    []Conn
}

// Connect opens n connections, which stay open until ctx ends.
func (w *Workload) Connect(ctx context.Context, n int) (*Pool, error) {
	pool := &Pool{workload: w}
	for range n {
		conn, err := w.Dial(ctx)
		if err != nil {
			return nil, err
		}
		pool.conns = append(pool.conns, conn)
	}
	return pool, nil
}

// SendAll sends every request once, over n connections of its own.
func (w *Workload) SendAll(ctx context.Context, n int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pass := Workload{Dial: w.Dial, Requests: w.Requests, Once: true, ServerCPU: w.ServerCPU}
	pool, err := pass.Connect(ctx, n)
	if err != nil {
		return err
	}
	_, err = pool.Run(ctx, math.MaxInt64)
	return err
}

// Run sends requests as fast as they are answered for d, then waits for those in flight.
func (p *Pool) Run(ctx context.Context, d time.Duration) (Result, error) {
	return p.run(ctx, func(start time.Time) bool { return time.Since(start) < d })
}

// Pace is Run on a schedule of perSecond requests a second. After a stall it catches up as
// far as its connections allow; the result's rate tells whether it did.
func (p *Pool) Pace(ctx context.Context, d time.Duration, perSecond int) (Result, error) {
	var turns atomic.Int64
	return p.run(ctx, func(start time.Time) bool {
		due := time.Duration(turns.Add(1)-1) * time.Second / time.Duration(perSecond)
		if due >= d {
			return false
		}
		time.Sleep(due - time.Since(start))
		return time.Since(start) < d
	})
}

// run sends a request on a free connection each time that proceed returns true.
func (p *Pool) run(ctx context.Context, proceed func(start time.Time) bool) (Result, error) {
	w := p.workload
	cpuBefore, err := w.ServerCPU()
	if err != nil {
		return Result{}, err
	}
	latencies := make([][]time.Duration, len(p.conns))
	var shed atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	start := time.Now()
	for c, conn := range p.conns {
		group.Go(func() error {
			var own []time.Duration
			defer func() { latencies[c] = own }()
			for groupCtx.Err() == nil && proceed(start) {
				n := int(w.sent.Add(1) - 1)
				if w.Once && n >= w.Requests {
					break
				}
				sentAt := time.Now()
				if err := conn.Do(n % w.Requests); errors.Is(err, ErrShed) {
					shed.Add(1)
				} else if err != nil {
					return fmt.Errorf("request %d: %w", n%w.Requests, err)
				}
				own = append(own, time.Since(sentAt))
			}
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return Result{}, err
	}
	elapsed := time.Since(start)
	cpuAfter, err := w.ServerCPU()
	if err != nil {
		return Result{}, err
	}
	all := slices.Concat(latencies...)
	if len(all) == 0 {
		return Result{}, errors.New("no request was sent")
	}
	slices.Sort(all)
	return Result{
		Requests: len(all), Shed: int(shed.Load()), Elapsed: elapsed, ServerCPU: cpuAfter - cpuBefore,
		P50: all[len(all)/2], P99: all[len(all)*99/100],
	}, nil
}
