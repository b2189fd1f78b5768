package journal

import (
	"context"
	"fmt"
	"time"
)

// A turn at the file that lasts for stallLooks looks has stalled. They are
// counted, not timed, so that a process which was paused does not see a stall.
const (
	lookInterval = time.Second / 2
	stallLooks   = 6
)

func (j *Journal) stallError() error {
	return fmt.Errorf("write the %s log: the disk does not answer", j.cfg.Name)
}

func (j *Journal) watchForStalls(ctx context.Context) {
	var turn uint64
	for ticks, looks := time.Tick(lookInterval), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		j.mu.Lock()
		if looks++; !j.busy || j.turns != turn {
			turn, looks = j.turns, 0
		}
		began := looks == stallLooks && !j.failing.Swap(true)
		if looks == stallLooks {
			// The lines that wait are dropped, as their requests are refused.
			j.next.written, j.next.err = true, j.stallError()
			j.next, j.stalled = new(group), true
			j.changed.Broadcast()
		}
		if j.stalled && j.scribe != nil {
			j.scribe.dismiss(func() {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.scribe = nil
				j.endTurn()
			})
		}
		j.mu.Unlock()
		if began {
			go j.logChange(j.stallError()) // the node's own log may be on the same disk
		}
	}
}
