package suite

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/report"
)

// A turn's warm-up is this fraction of its length.
const warmUpDivisor = 10

type profiler interface {
	Profile(ctx context.Context, seconds int) ([]byte, error)
}

// trial is one system under one scenario, with the rounds measured so far.
type trial struct {
	report.Series
	workload *load.Workload
	// prime sends every request once before each turn.
	prime bool
	// substitute, if set, makes the workload for one turn of a given length. It may push
	// the usual workload out of the server's memory, so that is sent once afterwards.
	substitute func(time.Duration) (*load.Workload, error)
	// pace, unless zero, is the requests to send a second.
	pace int
	// beside, if set, goes on from before the warm-up to the end of the turn.
	beside *background
	// profiler is nil for a system that has none.
	profiler profiler
}

// background is the load beside a trial's own.
type background struct {
	workload    *load.Workload
	conns, pace int
}

type outcome struct{ own, beside load.Result }

func (t *trial) record(o outcome) {
	t.Rounds = append(t.Rounds, o.own)
	if t.beside != nil {
		t.Beside = append(t.Beside, o.beside)
	}
}

// turn connects, warms up and measures for d. If watch is set, it runs during the measurement.
func (t *trial) turn(ctx context.Context, d time.Duration, watch func(context.Context) error) (o outcome, err error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer func() {
		disconnect()
		if err != nil {
			err = fmt.Errorf("%s, %s: %w", t.System, t.Scenario, err)
		}
	}()
	warmUp := d / warmUpDivisor
	// Where one request outlasts the warm-up, repeating it each round would only double the turn.
	if len(t.Rounds) > 0 && t.Rounds[0].P50 >= warmUp {
		warmUp = 0
	}
	workload, err := t.ready(ctx, warmUp+d)
	if err != nil {
		return o, err
	}
	own, err := workload.Connect(ctx, t.Conns)
	if err != nil {
		return o, err
	}
	group, running := errgroup.WithContext(ctx)
	if t.beside != nil {
		beside, err := t.beside.workload.Connect(ctx, t.beside.conns)
		if err != nil {
			return o, err
		}
		group.Go(func() (err error) {
			o.beside, err = drive(running, beside, warmUp+d, t.beside.pace)
			return err
		})
	}
	group.Go(func() (err error) {
		if warmUp > 0 {
			if _, err := drive(running, own, warmUp, t.pace); err != nil {
				return err
			}
		}
		if watch != nil {
			group.Go(func() error { return watch(running) })
		}
		o.own, err = drive(running, own, d, t.pace)
		return err
	})
	if err := group.Wait(); err != nil || t.substitute == nil {
		return o, err
	}
	return o, t.workload.SendAll(ctx, t.Conns)
}

// ready returns the workload for a turn that lasts d in all.
func (t *trial) ready(ctx context.Context, d time.Duration) (*load.Workload, error) {
	switch {
	case t.substitute != nil:
		defer runtime.GC() // Now, and not while the clock runs.
		return t.substitute(d)
	case t.prime:
		return t.workload, t.workload.SendAll(ctx, t.Conns)
	default:
		return t.workload, nil
	}
}

// drive sends requests for d: so many a second or, with zero, as fast as they are answered.
func drive(ctx context.Context, pool *load.Pool, d time.Duration, pace int) (load.Result, error) {
	if pace == 0 {
		return pool.Run(ctx, d)
	}
	return pool.Pace(ctx, d, pace)
}
