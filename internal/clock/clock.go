// Package clock says how far a node may rely on its wall clock.
//
// Grants and tokens expire by that clock. One that is behind would allow what
// has expired, and one that is ahead would have revocations deleted early.
package clock

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// tolerance is how far apart two clocks may be, and still agree.
	tolerance = 30 * time.Second
	// probation is how long the node must run with a step forward before anything is deleted by it.
	probation = 24 * time.Hour
	// memory is how long a voter's word counts.
	memory       = 5 * time.Minute
	saveInterval = 10 * time.Second
	// saved is the file: its version, and then settled, pending and served, in seconds.
	saved = "1 %d %d %d\n"
)

// Watch compares the wall clock with its own past, and with the voters' clocks.
// It is safe for concurrent use.
type Watch struct {
	file  string
	voter bool
	start time.Time

	mu    sync.Mutex // held to change known
	known atomic.Pointer[knowledge]
}

// knowledge is immutable once it is published.
type knowledge struct {
	// settled follows the wall clock, but no faster than the monotonic one, and
	// not backward. It was last moved at movedAt.
	settled, movedAt time.Time
	// pending does the same from a later reading of the wall clock, which has stood while the node
	// ran for served. Both outlast a restart, or a node that is stopped each night would never catch up.
	pending time.Time
	served  time.Duration
	voters  []reading
}

// reading is what another voter's clock showed.
type reading struct {
	voter   string
	offset  time.Duration
	heardAt time.Time
}

// Open returns a Watch that keeps its settled time in a file. Without one that
// it can read, it believes the clock.
func Open(file string, voter bool) *Watch {
	w := &Watch{file: file, voter: voter, start: time.Now()}
	text, _ := os.ReadFile(file)
	var settled, pending, served int64
	if _, err := fmt.Sscanf(string(text), saved, &settled, &pending, &served); err != nil {
		settled, pending, served = w.start.Unix(), w.start.Unix(), 0
	}
	w.known.Store(&knowledge{settled: time.Unix(settled, 0), movedAt: w.start, pending: time.Unix(pending, 0), served: time.Duration(served) * time.Second})
	return w
}

// offset sets a clock that shows wall at now against the monotonic one. It
// stays the same until that clock steps.
func (w *Watch) offset(wall, now time.Time) time.Duration {
	return wall.Round(0).Sub(w.start) - now.Sub(w.start)
}

func (w *Watch) change(do func(*knowledge)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	k := *w.known.Load()
	k.voters = slices.Clone(k.voters)
	do(&k)
	w.known.Store(&k)
}

// Tell returns the time to give other nodes. It does not pass on a step back.
func (w *Watch) Tell() time.Time {
	now := time.Now()
	if settled := w.known.Load().settled; settled.After(now) {
		return settled
	}
	return now
}

// Hear notes what another voter has just told.
func (w *Watch) Hear(voter string, told time.Time) {
	now := time.Now()
	w.change(func(k *knowledge) {
		k.voters = append(slices.DeleteFunc(k.voters, func(r reading) bool { return r.voter == voter }), reading{voter, w.offset(told, now), now})
	})
}

// poll returns by how many voters, this one included, the clock is carried, and
// how far it is ahead of one that disagrees, if any does.
func (w *Watch) poll(k *knowledge, now time.Time) (margin int, ahead time.Duration) {
	if len(k.voters) == 0 {
		return 0, 0
	}
	if w.voter {
		margin++
	}
	own := w.offset(now, now)
	for _, r := range k.voters {
		if gap := own - r.offset; gap.Abs() > tolerance {
			margin, ahead = margin-1, gap
		} else {
			margin++
		}
	}
	return margin, ahead
}

// Check returns a refusal if nothing may be decided by now, a reading of the
// clock. A nil Watch never refuses.
func (w *Watch) Check(now time.Time) error {
	if w == nil {
		return nil
	}
	k := w.known.Load()
	margin, ahead := w.poll(k, now)
	if margin > 0 {
		return nil
	}
	switch step := now.Sub(k.settled); {
	case margin < 0 || ahead != 0 && step > tolerance: // in a tie, one that has stepped or been down gives way
		way := "ahead of"
		if ahead < 0 {
			way = "behind"
		}
		return problem.Newf(problem.Unavailable, "this node's clock is %s %s the voters': set it right", ahead.Abs().Round(time.Second), way)
	case step < -tolerance:
		return problem.Newf(problem.Unavailable, "this node's clock has gone back, and is %s short of where it was: set it right, or wait", (-step).Round(time.Second))
	}
	return nil
}

// Settled returns a time that has surely passed, for deleting what has expired.
// It trails the clock for a day or two after a step forward, or after the node was down.
func (w *Watch) Settled() time.Time {
	now := time.Now()
	if settled := w.known.Load().settled; settled.Before(now) {
		return settled
	}
	return now
}

func (w *Watch) advance(now time.Time) {
	w.change(func(k *knowledge) {
		k.voters = slices.DeleteFunc(k.voters, func(r reading) bool { return now.Sub(r.heardAt) > memory })
		margin, _ := w.poll(k, now)
		wall, ran := now.Round(0), now.Sub(k.movedAt)
		reach := k.settled.Add(ran)
		k.pending, k.served = k.pending.Add(ran), k.served+ran
		refuted := margin < 0 || k.pending.Sub(wall) > tolerance
		if !refuted && k.served > probation && k.pending.After(reach) {
			reach = k.pending
		}
		// A step cuts short the probation of mere drift, but waits for that of another step.
		if refuted || !k.pending.After(reach) || k.pending.Sub(reach) < tolerance && wall.Sub(k.pending) > tolerance {
			k.pending, k.served = wall, 0
		}
		switch {
		case wall.Before(k.settled) && margin <= 0: // it waits for the clock
		case wall.Before(reach):
			k.settled = wall
		default:
			k.settled = reach
		}
		k.movedAt = now
	})
}

// Run keeps the settled time, and logs each change of Check's verdict, until ctx ends.
func (w *Watch) Run(ctx context.Context, log *slog.Logger) {
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { w.keepSaved(ctx) }) // apart, since the disk may stall
	for ticks, refusing := time.Tick(time.Second/4), false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := time.Now()
		w.advance(now)
		if err := w.Check(now); refusing != (err != nil) {
			refusing = !refusing
			log.Warn("the clock changed state", "trusted", !refusing, "reason", err)
		}
	}
}

func (w *Watch) save() error {
	k := w.known.Load()
	text := fmt.Appendf(nil, saved, k.settled.Unix(), k.pending.Unix(), k.served/time.Second)
	return renameio.WriteFile(w.file, text, 0o600, renameio.WithTempDir(filepath.Dir(w.file)))
}

func (w *Watch) keepSaved(ctx context.Context) {
	for ticks, last := time.Tick(saveInterval), false; ; {
		// If this fails the file says less than it could, which errs the safe way.
		_ = w.save()
		if last {
			return
		}
		select {
		case <-ctx.Done():
			last = true
		case <-ticks:
		}
	}
}
