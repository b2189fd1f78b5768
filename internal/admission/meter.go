package admission

import (
	"sync/atomic"
	"time"
)

// instant is a monotonic time. It is always well above zero.
type instant time.Duration

var origin = time.Now()

func instantOf(t time.Time) instant { return instant(t.Sub(origin) + 1<<60) }

// burst is how far ahead of its rate a meter lets a caller run.
const burst = time.Second

// meter is a token bucket that is charged after the work, since nobody knows how
// many decisions a body holds until it is parsed. It keeps only the time at which
// all that was charged will have been earned.
type meter struct{ earnedAt atomic.Int64 }

// debt returns how long until the caller may go on; not positive if it may now.
func (m *meter) debt(now instant) time.Duration {
	return time.Duration(instant(m.earnedAt.Load())-now) - burst + 1
}

func (m *meter) charge(now instant, decisions, perSecond int) {
	cost := int64(decisions) * int64(time.Second) / int64(perSecond)
	for {
		if old := m.earnedAt.Load(); m.earnedAt.CompareAndSwap(old, max(old, int64(now))+cost) {
			return
		}
	}
}

// census counts the callers that did something in this second or the last.
type census struct {
	// Each holds a second and, in its low bits, the count for it.
	seconds [2]atomic.Int64
}

const countBits = 24

// mark is the last second in which a census counted a caller.
type mark struct{ second atomic.Int64 }

func (c *census) add(m *mark, now instant) {
	second := int64(now) / int64(time.Second)
	if last := m.second.Load(); last >= second || !m.second.CompareAndSwap(last, second) {
		return
	}
	for slot := &c.seconds[second%2]; ; {
		if old := slot.Load(); slot.CompareAndSwap(old, max(old, second<<countBits)+1) {
			return
		}
	}
}

func (c *census) count(now instant) (callers int) {
	for i := range c.seconds {
		if slot := c.seconds[i].Load(); slot>>countBits >= int64(now)/int64(time.Second)-1 {
			callers = max(callers, int(slot&(1<<countBits-1)))
		}
	}
	return callers
}
