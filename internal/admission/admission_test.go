package admission

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

// These tests run on synctest's clock: a pause costs nothing, and only the order of ties varies.

const (
	small     = 500
	batch     = 1000
	batchSize = 95_000
)

// load is what one caller got.
type load struct {
	mu        sync.Mutex
	decisions int
	shed      map[Limit]int
}

// drive has a caller send requests on some connections for ten seconds. Each takes
// work to answer, and is followed by a rest. The caller ignores Retry-After.
func drive(t *testing.T, running *sync.WaitGroup, c *Caller, connections, decisions int, work, rest time.Duration) *load {
	l, end := &load{shed: make(map[Limit]int)}, time.Now().Add(10*time.Second)
	for range connections {
		running.Go(func() {
			for time.Now().Before(end) {
				ticket, refusal := c.Enter(t.Context(), time.Now(), max(small, decisions*batchSize/batch))
				if refusal == nil {
					pause(t.Context(), work)
					ticket.Done(time.Now(), decisions)
				}
				l.mu.Lock()
				if refusal == nil {
					l.decisions += decisions
				} else {
					l.shed[refusal.Limit]++
				}
				l.mu.Unlock()
				pause(t.Context(), rest)
			}
		})
	}
	return l
}

func (l *load) expect(t *testing.T, who string, least, most int, shedFor Limit) {
	t.Helper()
	if l.decisions < least || l.decisions > most || (shedFor == "") != (len(l.shed) == 0) || shedFor != "" && l.shed[shedFor] == 0 {
		t.Errorf("%s got %d decisions and was shed for %v; want %d to %d, and %q", who, l.decisions, l.shed, least, most, shedFor)
	}
}

func TestALoneCallerHasTheWholeNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		flood := drive(t, &running, New(Options{}, 2).Of(iam.ClassIntegration).NewCaller(), 4, batch, 10*time.Millisecond, 0)
		running.Wait()
		flood.expect(t, "it", 4_000_000, 4_000_000, "")
	})
}

func TestFloodsSplitTheShareAndSpareEveryoneElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		classes := New(Options{}, 2)
		lower := classes.Of(iam.ClassIntegration)
		core := drive(t, &running, classes.Of(iam.ClassCore).NewCaller(), 8, batch, 100*time.Millisecond, 0)
		synctest.Wait()
		wide := drive(t, &running, lower.NewCaller(), 64, batch, time.Millisecond, 0)
		narrow := drive(t, &running, lower.NewCaller(), 2, batch, time.Millisecond, 0)
		modest := drive(t, &running, lower.NewCaller(), 1, 1, 0, 10*time.Millisecond)
		running.Wait()
		core.expect(t, "core", 800_000, 800_000, "")
		wide.expect(t, "the flood on 64 connections", 95_000, 130_000, Share)
		narrow.expect(t, "the flood on 2", 95_000, 130_000, Share)
		modest.expect(t, "the modest caller", 950, 1000, "")
		if refusals := wide.shed[Share]; refusals > 64*25 {
			t.Errorf("the flood was refused %d times, so its refusals were not held", refusals)
		}

		pause(t.Context(), 2*time.Second)
		alone := drive(t, &running, lower.NewCaller(), 4, batch, 10*time.Millisecond, 0)
		running.Wait()
		alone.expect(t, "a caller that comes after core has left", 4_000_000, 4_000_000, "")
	})
}

func TestABudgetCountsDecisionsNotRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		class := New(Options{ClassBudget: map[string]int{iam.ClassCore: 500}}, 2).Of(iam.ClassCore)
		singles := drive(t, &running, class.NewCaller(), 1, 1, 0, time.Microsecond)
		batches := drive(t, &running, class.NewCaller(), 1, 100, 0, time.Millisecond)
		running.Wait()
		singles.expect(t, "single checks", 5490, 5510, "")
		batches.expect(t, "batches", 5400, 5600, Budget)

		c := class.NewCaller()
		ticket, _ := c.Enter(t.Context(), time.Now(), small)
		ticket.Done(time.Now(), 4200)
		_, refusal := c.Enter(t.Context(), time.Now(), small)
		if refusal == nil || *refusal != (Refusal{Budget, 8}) {
			t.Fatalf("7.4 s in debt, the refusal is %+v", refusal)
		}
		pause(t.Context(), 8*time.Second)
		if _, refusal := c.Enter(t.Context(), time.Now(), small); refusal != nil {
			t.Errorf("after Retry-After, the refusal is %+v", refusal)
		}
	})
}

func TestCallersTakeTurnsAtAClassesSeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		class := New(Options{ClassConcurrency: map[string]int{iam.ClassCore: 2}}, 2).Of(iam.ClassCore)
		wide := drive(t, &running, class.NewCaller(), 100, 1, 10*time.Millisecond, 0)
		narrow := drive(t, &running, class.NewCaller(), 3, 1, 10*time.Millisecond, 0)
		running.Wait()
		wide.expect(t, "the caller on 100 connections", 700, 1300, Concurrency)
		narrow.expect(t, "the caller on 3", 700, 1300, "")
	})
}

func TestClassesYieldInTheirOrder(t *testing.T) {
	ranks := []string{iam.ClassCore, "gold", iam.ClassIntegration, "bulk"}
	for i, asking := range ranks {
		classes, now := New(Options{CallerClasses: ranks[1:]}, 2), time.Now()
		classes.Of(asking).NewCaller().Enter(t.Context(), now, small)
		for j, name := range ranks {
			if yields := classes.Of(name).outranked(instantOf(now)); yields != (j > i) {
				t.Errorf("while %s asks, %s yields: %v", asking, name, yields)
			}
		}
		if classes.Of("untold") != classes.Of(iam.ClassIntegration) {
			t.Error("an unknown class is not integration")
		}
	}
}

func TestARequestWithinItsLimitsAllocatesNothing(t *testing.T) {
	classes := New(Options{ClassBudget: map[string]int{iam.ClassCore: maxSetting}}, 2)
	callers := []*Caller{classes.Of(iam.ClassCore).NewCaller(), classes.Of(iam.ClassIntegration).NewCaller()}
	if n := testing.AllocsPerRun(100, func() {
		for _, c := range callers {
			ticket, _ := c.Enter(t.Context(), time.Now(), small)
			ticket.Done(time.Now(), 1)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		`--class-budget: unknown class "gold"`:      {ClassBudget: map[string]int{"gold": 1}},
		"--class-concurrency: gold must be from 1 ": {CallerClasses: []string{"gold"}, ClassConcurrency: map[string]int{"gold": 0}},
		"--class-share: no class is higher":         {ClassShare: map[string]int{iam.ClassCore: 1}},
	} {
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
