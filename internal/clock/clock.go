// Package clock says how far a node may rely on its wall clock.
//
// Grants and tokens expire by that clock. One that is behind would allow what
// has expired, and one that is ahead would have revocations deleted early.
package clock

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// tolerance is how far apart two clocks may be, and still agree.
	tolerance = 30 * time.Second
	// probation is how long a step forward must last before anything is deleted by it.
	probation = 24 * time.Hour
	// memory is how long a voter's word counts.
	memory       = 5 * time.Minute
	saveInterval = 10 * time.Second
	stamp        = "1 "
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
	// offset is the wall clock's, which has not stepped since steadyAt.
	offset   time.Duration
	steadyAt time.Time
	voters   []reading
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
	settled, err := time.Parse(time.RFC3339, strings.TrimPrefix(strings.TrimSpace(string(text)), stamp))
	if err != nil {
		settled = w.start.Round(0)
	}
	w.known.Store(&knowledge{settled: settled, movedAt: w.start, steadyAt: w.start})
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
	case margin < 0 || ahead > 0 && step > tolerance: // in a tie, the one that stepped gives way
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
// It trails the clock for a day after a step forward, or after the node was down.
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
		if offset := w.offset(now, now); (offset - k.offset).Abs() > tolerance {
			k.offset, k.steadyAt = offset, now
		}
		margin, _ := w.poll(k, now)
		switch wall, reach := now.Round(0), k.settled.Add(now.Sub(k.movedAt)); {
		case wall.Before(k.settled) && margin <= 0: // it waits for the clock
		case !wall.After(reach) || now.Sub(k.steadyAt) > probation && margin >= 0:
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

func (w *Watch) keepSaved(ctx context.Context) {
	for ticks, last := time.Tick(saveInterval), false; ; {
		// If this fails the file says less than it could, which errs the safe way.
		_ = renameio.WriteFile(w.file, []byte(stamp+w.known.Load().settled.UTC().Format(time.RFC3339)+"\n"), 0o600, renameio.WithTempDir(filepath.Dir(w.file)))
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
