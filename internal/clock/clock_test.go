package clock

import (
	"path/filepath"
	"testing"
	"time"
)

func TestWhenAClockThatIsAheadIsBelieved(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for name, c := range map[string]struct {
		steady, offsetBefore time.Duration
		voters               map[string]time.Duration
		believed             bool
	}{
		"within the probation":      {steady: probation - time.Hour},
		"after it":                  {steady: probation + time.Hour, believed: true},
		"just after another step":   {steady: week, offsetBefore: -week},
		"though the voters agree":   {voters: map[string]time.Duration{"a": 0, "b": 0}},
		"while the voters disagree": {steady: week, voters: map[string]time.Duration{"a": -week, "b": -week}},
	} {
		w, now := Open(filepath.Join(t.TempDir(), "clock"), true), time.Now()
		w.change(func(k *knowledge) {
			k.settled, k.steadyAt, k.offset = k.settled.Add(-week), now.Add(-c.steady), c.offsetBefore
		})
		for voter, ahead := range c.voters {
			w.Hear(voter, now.Add(ahead))
		}
		w.advance(now)
		if trails := now.Sub(w.Settled()); (trails < time.Hour) != c.believed {
			t.Errorf("%s: the settled time trails by %v", name, trails)
		}
	}
}

func TestOneWrongVoterOfThreeStopsNoOtherNode(t *testing.T) {
	for _, voter := range []bool{true, false} {
		w := Open(filepath.Join(t.TempDir(), "clock"), voter)
		w.Hear("right", time.Now())
		w.Hear("wrong", time.Now().Add(-time.Hour))
		if err := w.Check(time.Now()); err != nil {
			t.Errorf("as a voter: %v: %v", voter, err)
		}
		if w.Hear("right", time.Now().Add(-time.Hour)); w.Check(time.Now()) == nil {
			t.Errorf("as a voter: %v: it goes on against two", voter)
		}
	}
}
