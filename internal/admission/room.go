package admission

import (
	"context"
	"sync/atomic"
)

// turnstile lets one request through at a time, in order of arrival.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, 1) }

// enter reports whether the turn came before ctx ended.
func (t turnstile) enter(ctx context.Context) bool {
	select {
	case t <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t turnstile) leave() { <-t }

// room is a semaphore that takes no lock while there is a free seat and no line,
// and whose size each request brings with it.
type room struct {
	taken, waiting atomic.Int32
	line           turnstile
	// freed wakes the head of the line.
	freed chan struct{}
}

func (r *room) tryTake(seats int32) bool { return r.waiting.Load() == 0 && r.sit(seats) }

func (r *room) sit(seats int32) bool {
	for {
		taken := r.taken.Load()
		if taken >= seats || r.taken.CompareAndSwap(taken, taken+1) {
			return taken < seats
		}
	}
}

// take reports whether a seat came free before ctx ended.
func (r *room) take(ctx context.Context, seats int32) bool {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	if !r.line.enter(ctx) {
		return false
	}
	defer r.line.leave()
	for !r.sit(seats) {
		select {
		case <-r.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (r *room) release() {
	if r.taken.Add(-1); r.waiting.Load() > 0 {
		select {
		case r.freed <- struct{}{}:
		default:
		}
	}
}
