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

const (
	// A turn's warm-up is this fraction of its length.
	warmUpDivisor = 10
	// writeConns lets the writes keep their pace while each waits for its commit.
	writeConns = 32
)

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
	// writes, if set, is paced beside the workload.
	writes *load.Workload
	// profiler is nil for a system that has none.
	profiler profiler
}

type outcome struct{ checks, writes load.Result }

func (t *trial) record(o outcome) {
	t.Rounds = append(t.Rounds, o.checks)
	if t.writes != nil {
		t.Writes = append(t.Writes, o.writes)
	}
}

// turn connects, warms up and measures for d. If beside is set, it runs during the measurement.
func (t *trial) turn(ctx context.Context, d time.Duration, beside func(context.Context) error) (o outcome, err error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer func() {
		disconnect()
		if err != nil {
			err = fmt.Errorf("%s, %s: %w", t.System, t.Scenario, err)
		}
	}()
	warmUp := d / warmUpDivisor
	workload, err := t.ready(ctx, warmUp+d)
	if err != nil {
		return o, err
	}
	checks, err := workload.Connect(ctx, t.Conns)
	if err != nil {
		return o, err
	}
	var writes *load.Pool
	if t.writes != nil {
		if writes, err = t.writes.Connect(ctx, writeConns); err != nil {
			return o, err
		}
	}
	// Where one request outlasts the warm-up, repeating it each round would only double the turn.
	if len(t.Rounds) == 0 || t.Rounds[0].P50 < warmUp {
		if _, err := drive(ctx, warmUp, checks, writes, nil); err != nil {
			return o, err
		}
	}
	if o, err = drive(ctx, d, checks, writes, beside); err != nil || t.substitute == nil {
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

// drive runs the checks for d, together with whichever of writes and beside is not nil.
func drive(ctx context.Context, d time.Duration, checks, writes *load.Pool, beside func(context.Context) error) (outcome, error) {
	var o outcome
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		o.checks, err = checks.Run(ctx, d)
		return err
	})
	if writes != nil {
		group.Go(func() (err error) {
			o.writes, err = writes.Pace(ctx, d, report.WritesPerSecond)
			return err
		})
	}
	if beside != nil {
		group.Go(func() error { return beside(ctx) })
	}
	err := group.Wait()
	return o, err
}
