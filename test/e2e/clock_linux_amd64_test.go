package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/stepped"
)

const day = 24 * time.Hour

// startBy starts a node with a wall clock of its own.
func (s *server) startBy(ahead time.Duration) stepped.Clock {
	clock := stepped.New(s.t)
	clock.Set(ahead)
	s.command = clock.Wrap(s.command...)
	s.restart()
	return clock
}

// awaitSweep returns once the leader has swept the revocations anew.
func (c *client) awaitSweep() {
	c.t.Helper()
	c.awaitOK(post, api.ApplyPath, revocationOf("long-expired", -time.Hour))
	testkit.Eventually(c.t, "a revocation is swept", func() bool { return !strings.Contains(c.ok(get, api.ExportPath, "").body, "long-expired") })
}

func TestASoleVotersClockSteps(t *testing.T) {
	t.Parallel()
	s := newServer(t, "corbel", "serve")
	clock := s.startBy(0)
	s.apply(string(examples.Cloud))
	issuer, ops, nova := s.trust(), s.as("/corbel/operator/ops"), s.as("/service/nova")
	live, revoked := issuer.Token(sub("ada")), issuer.Token(`{"sub":"ada","jti":"revoked"}`)
	s.apply(revocationOf("revoked", 10*time.Minute))
	sound := func() {
		t.Helper()
		nova.eventually(true, live, "system")
		nova.expect("credential_invalid", revoked, "system", list)
		contains(t, s.run("", "token", "rhea"), ".")
	}

	// Nothing is deleted by a clock that has run ahead, even if the node starts by it.
	browser := s.signedIn("ana")
	clock.Set(40 * day)
	ops.awaitSweep()
	s.stop()
	s.restart()
	ops.awaitSweep()
	clock.Set(0)
	sound()
	same(t, "a console session has ended", browser.signedOut(), false)

	// Past its own SVID's life, and back.
	clock.Set(400 * day)
	s.awaitOwn("it has signed another", func(m *svid.Material) bool { return m.CheckDates(time.Now()) != nil })
	clock.Set(0)
	s.awaitOwn("it has signed a third", func(m *svid.Material) bool { return m.CheckDates(time.Now()) == nil })
	sound()

	// By a clock that has gone back this token would be good again.
	now := time.Now().Unix()
	expired := question(issuer.Token(fmt.Sprintf(`{"sub":"ada","iat":%d,"exp":%d}`, now-600, now-60)), "system", list)
	clock.Set(-4 * time.Minute)
	for range 2 {
		contains(t, nova.refused(post, check.CheckPath, expired, 503, problem.Unavailable).Detail, "clock has gone back")
		ops.refused(post, api.ApplyPath, rheaOnLab, 503, problem.Unavailable)
		s.outside().refused(get, "/readyz", "", 503, problem.Unavailable)
		s.stop()
		s.start()
	}
	clock.Set(0)
	sound()
}

func TestANodeWhoseClockDisagreesWithTheVotersRefuses(t *testing.T) {
	t.Parallel()
	a, issuer := example(t)
	nova, token := a.issue("/service/nova"), issuer.Token(sub("ada"))
	b, replica := a.newVoter("b", a.internal), a.newReplica("r", a.internal, "--max-staleness", "10m")
	clocks := map[*server]stepped.Clock{b: b.startBy(0), replica: replica.startBy(0)}
	for node, clock := range clocks {
		c := node.with(nova)
		for ahead, says := range map[time.Duration]string{time.Hour: "ahead of the voters'", -4 * time.Minute: "this node's clock"} {
			clock.Set(ahead)
			c.awaitUnavailable(check.CheckPath, question(token, "system", list), says)
			a.apply(fmt.Sprintf(`{"kind":"domain","id":"d","name":%q}`, node.internal+ahead.String()))
			a.with(nova).expect("allowed", token, "system", list)
			clock.Set(0)
			c.eventually(true, token, "system")
		}
	}

	// A step too small to refuse for does not make a replica's state seem younger.
	b.kill()
	a.kill()
	since := time.Now()
	replica.stop()
	clocks[replica].Set(-20 * time.Second)
	replica.restart()
	if age, lag := time.Since(since), replica.with(nova).check(question(token, "system", list)).LagMS; lag < age.Milliseconds() {
		t.Errorf("the lag is %d ms, %v into the outage", lag, age)
	}
}

func TestTheFeedForgetsAfterADay(t *testing.T) {
	t.Parallel()
	s := newServer(t, "corbel", "serve")
	clock := s.startBy(-day - time.Hour)
	s.trust()
	dir := s.issue("/service/nova")
	nova, early, late := s.with(dir), newFeedReader(dir), newFeedReader(dir)
	moveTo := func(ahead time.Duration) {
		s.stop()
		clock.Set(ahead)
		testkit.OK(t, os.Remove(datadir.Dir(s.dir).Clock()))
		s.restart()
	}
	early.expect(nova, 1, "")
	s.apply(revocationOf("25-hours-old", day))
	late.expect(nova, 1, "25-hours-old")
	moveTo(-day + time.Hour)
	s.apply(revocationOf("23-hours-old", day))
	moveTo(0)
	s.as("/corbel/operator/ops").awaitSweep()

	late.expect(nova, 1, "23-hours-old 25-hours-old")
	early.expect(nova, 2, "23-hours-old 25-hours-old")
}
