package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	grantBilling  = `{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:billing"}`
	revokeBilling = `{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:billing","delete":true}`
)

// gameDay follows one question from node to node: may Rhea list billing's servers?
type gameDay struct {
	t                         *testing.T
	serviceSVID, operatorSVID string
	question                  string
}

func newGameDay(founder *server) *gameDay {
	founder.awaitReady()
	founder.apply(string(examples.Cloud))
	token := founder.trust().Token(sub("rhea"))
	return &gameDay{founder.t, founder.issue("/service/nova"), founder.issue("/corbel/operator/ops"), question(token, "project:billing", list)}
}

// write repeats a write until a voter acknowledges it, and returns its index.
func (g *gameDay) write(voter *server, record string) uint64 {
	g.t.Helper()
	ops := voter.with(g.operatorSVID)
	var r reply
	testkit.Eventually(g.t, "a write is accepted", func() bool {
		r = ops.do(post, api.ApplyPath, record)
		return r.status != http.StatusServiceUnavailable
	})
	if r.status != http.StatusOK {
		g.t.Fatalf("%s: %d %s", record, r.status, r.body)
	}
	return indexOf(parse[operator.Result](r.body).Version)
}

// ask returns false if the node refuses as stale. Any other refusal ends the test.
func (g *gameDay) ask(c *client) (admin.Answer, bool) {
	g.t.Helper()
	r := c.do(post, check.CheckPath, g.question)
	if r.status == http.StatusOK {
		return parse[admin.Answer](r.body), true
	}
	if !problem.Is(new(parse[problem.Problem](r.body)), problem.Stale) {
		g.t.Fatalf("%s: %d %s", c.base, r.status, r.body)
	}
	return admin.Answer{}, false
}

func (g *gameDay) expect(answer admin.Answer, index uint64, allowed bool) {
	g.t.Helper()
	if indexOf(answer.Version) < index || answer.Results[list].Allowed != allowed {
		g.t.Fatalf("got %+v, want allowed: %v at index %d or later", answer, allowed, index)
	}
}

// awaitWrite waits until each node answers from a state that has a write.
func (g *gameDay) awaitWrite(index uint64, allowed bool, nodes ...*server) {
	g.t.Helper()
	for _, node := range nodes {
		c := node.with(g.serviceSVID)
		var answer admin.Answer
		testkit.Eventually(g.t, fmt.Sprintf("%s answers at index %d", c.base, index), func() (ok bool) {
			answer, ok = g.ask(c)
			return ok && indexOf(answer.Version) >= index
		})
		g.expect(answer, index, allowed)
		node.awaitReady()
	}
}

// outage is what a node that has lost its leader knows: the grant, written at
// index, and nothing that happened after since.
type outage struct {
	*gameDay
	index uint64
	since time.Time
}

// ask expects any answer to be the last one known, and to own up to its age.
func (o outage) ask(c *client) (lag time.Duration, ok bool) {
	o.t.Helper()
	age := time.Since(o.since)
	answer, ok := o.gameDay.ask(c)
	if ok {
		o.expect(answer, o.index, true)
		if answer.LagMS < age.Milliseconds() {
			o.t.Fatalf("%s reports a lag of %d ms, %v into the outage", c.base, answer.LagMS, age)
		}
	}
	return time.Duration(answer.LagMS) * time.Millisecond, ok
}

// answersUntil expects an answer to every check, until the lag has climbed to least.
func (o outage) answersUntil(node *server, least time.Duration) (lag time.Duration) {
	o.t.Helper()
	c := node.with(o.serviceSVID)
	testkit.Eventually(o.t, "the lag climbs", func() (ok bool) {
		if lag, ok = o.ask(c); !ok {
			o.t.Fatalf("%s refuses within its max-staleness", c.base)
		}
		return lag >= least
	})
	if !node.ready() {
		o.t.Errorf("%s answers, and is not ready", c.base)
	}
	return lag
}

// refusesPast waits until a node refuses, and expects no answer older than limit.
func (o outage) refusesPast(node *server, limit time.Duration) {
	o.t.Helper()
	c := node.with(o.serviceSVID)
	testkit.Eventually(o.t, c.base+" refuses", func() bool {
		lag, ok := o.ask(c)
		if lag > limit {
			o.t.Fatalf("%s answers with a lag of %v, past its limit of %v", c.base, lag, limit)
		}
		return !ok
	})
	c.refused(post, check.CheckPath, o.question, http.StatusServiceUnavailable, problem.Stale)
	if node.ready() {
		o.t.Errorf("%s refuses, and is ready", c.base)
	}
	node.outside().ok(get, "/healthz", "")
}

func TestGameDayTheControlPlaneStops(t *testing.T) {
	t.Parallel()
	founder := serve(t)
	g := newGameDay(founder)
	voters := []*server{founder, founder.addVoter("two"), founder.addVoter("three")}
	replica := founder.addReplica("east", "--max-staleness", "1h")
	granted := g.write(voters[1], grantBilling)
	g.awaitWrite(granted, true, replica)

	for _, voter := range voters {
		voter.stop()
	}
	down := outage{g, granted, time.Now()}
	down.answersUntil(replica, 2*time.Second)

	replica.kill()
	replica.start()
	replica.awaitReady()
	lag := down.answersUntil(replica, 0)

	// Only now is the limit brought near, so that a slow machine cannot pass it early.
	limit := lag + 3*time.Second
	replica.stop()
	replica.command[slices.Index(replica.command, "1h")] = limit.String()
	replica.start()
	down.refusesPast(replica, limit)

	for _, voter := range voters {
		voter.start()
	}
	g.awaitWrite(granted, true, replica)
	g.awaitWrite(g.write(voters[2], revokeBilling), false, replica)
}

func TestGameDayARegionIsCutOff(t *testing.T) {
	t.Parallel()
	const limit = 5 * time.Second
	flag := "--max-staleness=" + limit.String()
	n := newNetwork(t, flag)
	g := newGameDay(n.voters[0].server)
	n.addVoter("two", flag)
	n.addVoter("three", flag)
	east, west := n.addReplica("east", flag), n.addReplica("west", flag)
	granted := g.write(n.voters[0].server, grantBilling)
	g.awaitWrite(granted, true, east.server, west.server, n.voters[0].server, n.voters[1].server, n.voters[2].server)

	// The east has the leader, which must not vouch for itself or for its replica.
	leader := n.leader(g.operatorSVID)
	var others []*server
	for _, h := range append(slices.Clone(n.voters), west) {
		if h != leader {
			others = append(others, h.server)
		}
	}
	n.partition(leader, east)
	cutOff := outage{g, granted, time.Now()}
	cutOff.ask(east.with(g.serviceSVID))
	revoked := g.write(others[0], revokeBilling)
	g.awaitWrite(revoked, false, others...)
	cutOff.refusesPast(east.server, limit)
	cutOff.refusesPast(leader.server, limit)
	// By now the others would be stale too, if the partition had touched them.
	g.awaitWrite(revoked, false, others...)

	n.heal()
	g.awaitWrite(revoked, false, east.server, leader.server)
	g.awaitWrite(g.write(leader.server, grantBilling), true, append(others, east.server, leader.server)...)
}

func TestGameDayAColdBootFromAPeer(t *testing.T) {
	t.Parallel()
	const limit = 2 * time.Second
	founder := serve(t)
	g := newGameDay(founder)
	peer := founder.addReplica("peer", "--max-staleness", "1h")
	cold := founder.newReplica("cold", peer.internal, "--max-staleness", "1h")
	strict := founder.newReplica("strict", founder.internal+","+peer.internal, "--max-staleness", limit.String())
	granted := g.write(founder, grantBilling)
	g.awaitWrite(granted, true, peer)

	founder.kill()
	down := outage{g, granted, time.Now()}
	down.answersUntil(peer, 2*limit)

	// A copy is as old as its source: good for one replica, and too old for the other.
	strict.start()
	cold.start()
	cold.awaitReady()
	down.answersUntil(cold, 0)
	down.refusesPast(strict, limit)

	// The new replica was told of no voter, and finds the leader without its peer.
	peer.stop()
	founder.start()
	g.awaitWrite(g.write(founder, revokeBilling), false, cold, strict)
}
