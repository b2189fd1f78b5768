// Package admission decides whose request a node works on when it cannot serve
// everyone at full speed.
//
// Classes are ranked. The highest has no limits unless it is given some. A lower
// one runs free while it has the node to itself, and keeps to a share of
// decisions a second, and to a few cores, while a higher one is asking. The share
// protects the higher class's tail latency by making it rare to meet a batch, and
// a batch gives way between its steps.
//
// A request within its limits touches a few atomic counters, and takes no lock.
package admission

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// MaxWait is how long a request may wait for its turn before it is shed.
	MaxWait = 250 * time.Millisecond
	// MaxDebt is the longest debt that a request waits out. Past it, another node
	// would answer sooner.
	MaxDebt = 25 * time.Millisecond
	// MaxHold is how long the refusal of a caller that keeps coming back may be held.
	MaxHold = 500 * time.Millisecond

	// RequestCost is what a request costs the node before its first decision, in decisions.
	RequestCost = 25
	// bytesPerDecision prices a body that holds few decisions for its size, or none.
	bytesPerDecision = 128
	// refusalsPerSecond is in decisions, as a refused body's size would price it.
	refusalsPerSecond = 10_000
)

// Limit names what a request was shed for.
type Limit string

// The limits.
const (
	Concurrency Limit = "concurrency"
	Budget      Limit = "budget"
	Share       Limit = "share"
)

// Refusal says that a request was shed.
type Refusal struct {
	Limit Limit
	// RetryAfter is in whole seconds, and at least one.
	RetryAfter int
}

// Caller is one caller's standing in its class. It is safe for concurrent use.
type Caller struct {
	class                   *Class
	budget, share, refusals meter
	asked, starved          mark
	// A caller's waiting requests pass its turnstile one at a time, so the class's
	// line holds one of each caller, however many connections it has opened.
	turnstile turnstile
	waiting   atomic.Int32
}

// NewCaller opens an account in the class.
func (c *Class) NewCaller() *Caller { return &Caller{class: c, turnstile: newTurnstile()} }

// Ticket is an admitted request. The zero Ticket is one that is done.
type Ticket struct {
	// Waited means that time passed in Enter.
	Waited bool

	caller *Caller
	// least is the request's cost, however few decisions it holds.
	least    int
	seated   bool
	yielding bool
}

// Enter admits a request whose body has size bytes, or sheds it. It may wait
// for MaxWait, and hold a refusal for MaxHold more.
func (c *Caller) Enter(ctx context.Context, at time.Time, size int) (Ticket, *Refusal) {
	class, now := c.class, instantOf(at)
	class.asking.add(&c.asked, now)
	t := Ticket{caller: c, least: max(RequestCost, size/bytesPerDecision), yielding: class.outranked(now)}
	seats := class.seats(now, t.yielding, t.least > RequestCost)
	t.seated = seats > 0
	if wait, _ := c.debt(now, t.yielding); wait <= 0 && (!t.seated || c.waiting.Load() == 0 && class.room.tryTake(seats)) {
		return t, nil
	}
	limit := c.wait(ctx, t.yielding, seats)
	if t.Waited = true; limit == "" {
		return t, nil
	}
	return Ticket{}, c.refuse(ctx, limit, t)
}

// debt returns how long the caller must wait to be within its limits, and for which.
func (c *Caller) debt(now instant, yielding bool) (time.Duration, Limit) {
	budget := c.budget.debt(now)
	if share := c.share.debt(now); yielding && share > 0 {
		if c.class.starving.add(&c.starved, now); share > budget {
			return share, Share
		}
	}
	return budget, Budget
}

// wait takes the request through its caller's debt and to a seat, or returns the limit that stopped it.
func (c *Caller) wait(ctx context.Context, yielding bool, seats int32) Limit {
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	first := c.turnstile.enter(ctx)
	if first {
		defer c.turnstile.leave()
	}
	switch wait, limit := c.debt(instantOf(time.Now()), yielding); {
	case wait > 0 && (!first || wait > MaxDebt || !pause(ctx, wait)):
		return limit
	case !first || seats > 0 && !c.class.room.take(ctx, seats):
		return Concurrency
	}
	return ""
}

// refuse holds back the refusals of a caller that ignores them. Taking in a
// batch only to refuse it costs a fifth of deciding it, so a flood that was
// refused at once would take the node's cores just the same.
func (c *Caller) refuse(ctx context.Context, limit Limit, t Ticket) *Refusal {
	now := instantOf(time.Now())
	hold := min(c.refusals.debt(now), MaxHold)
	if hold < MaxHold {
		c.refusals.charge(now, t.least, refusalsPerSecond)
	}
	pause(ctx, hold)
	wait, _ := c.debt(instantOf(time.Now()), t.yielding)
	return &Refusal{limit, max(1, int((wait+time.Second-1)/time.Second))}
}

// GivesWay reports that the request is a batch, and a higher class is asking.
func (t *Ticket) GivesWay() bool { return t.yielding && t.least > RequestCost }

// GiveWay is called between a request's steps. If it GivesWay, any thread that waits
// for this core runs first: the kernel often queues one there while another core is idle.
func (t *Ticket) GiveWay() {
	if t.GivesWay() {
		yieldCore()
	}
}

// Weigh says that the request took at least as much work as some plain decisions.
// It counts toward the share, and not toward a budget.
func (t *Ticket) Weigh(decisions int) { t.least = max(t.least, decisions) }

// Done gives up the request's seat, and charges its decisions to the caller.
func (t *Ticket) Done(at time.Time, decisions int) {
	c := t.caller
	if c == nil {
		return
	}
	class, now := c.class, instantOf(at)
	if class.budget > 0 {
		c.budget.charge(now, max(1, decisions), class.budget)
	}
	if t.yielding {
		// The callers that want more than they get split the share.
		c.share.charge(now, max(decisions, t.least)*max(1, class.starving.count(now)), class.share)
	}
	if t.seated {
		class.room.release()
	}
	*t = Ticket{}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
