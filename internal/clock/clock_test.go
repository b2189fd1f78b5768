package clock

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestWhenAClockThatIsAheadIsBelieved(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for name, c := range map[string]struct {
		steady, stepSince time.Duration
		voters            map[string]time.Duration
		believed          bool
	}{
		"within the probation":      {steady: probation - time.Hour},
		"after it":                  {steady: probation + time.Hour, believed: true},
		"just after another step":   {steady: week, stepSince: week / 2},
		"once it has gone back":     {steady: week, stepSince: -week},
		"though the voters agree":   {voters: map[string]time.Duration{"a": 0, "b": 0}},
		"while the voters disagree": {steady: week, voters: map[string]time.Duration{"a": -week, "b": -week}},
	} {
		w, now := Open(filepath.Join(t.TempDir(), "clock"), true), time.Now()
		w.change(func(k *knowledge) {
			k.settled, k.pending, k.served = k.settled.Add(-week), k.pending.Add(-c.stepSince), c.steady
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

func TestAProbationIsServedAcrossRestarts(t *testing.T) {
	file := filepath.Join(t.TempDir(), "clock")
	w := Open(file, true)
	w.change(func(k *knowledge) { k.settled = k.settled.Add(-30 * probation) })
	for day := range 3 {
		if trails := time.Since(w.Settled()); trails < probation {
			t.Fatalf("on day %d the settled time trails by only %v", day, trails)
		}
		// It runs for nine hours, up to now.
		w.change(func(k *knowledge) { k.movedAt, k.pending = k.movedAt.Add(-9*time.Hour), k.pending.Add(-9*time.Hour) })
		w.advance(time.Now())
		testkit.OK(t, w.save())
		w = Open(file, true)
	}
	if trails := time.Since(w.Settled()); trails > time.Hour {
		t.Errorf("the settled time trails by %v", trails)
	}
}

func TestInATieAVoterThatWasDownGivesWay(t *testing.T) {
	for _, other := range []time.Duration{time.Hour, -time.Hour} {
		w := Open(filepath.Join(t.TempDir(), "clock"), true)
		w.Hear("other", time.Now().Add(other))
		testkit.OK(t, w.Check(time.Now()))
		if w.change(func(k *knowledge) { k.settled = k.settled.Add(-2 * time.Hour) }); w.Check(time.Now()) == nil {
			t.Errorf("it goes on against one that is %v ahead", other)
		}
	}
}
