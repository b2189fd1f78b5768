package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// heldAt makes a workspace with the harness "held", and the dataset "d" of n cases named after the workspace.
func (s saas) heldAt(gate *turnstile, workspace string, n int) visitor {
	v := s.tenantKey(workspace)
	v.registers("harnesses", "held", postsTo(gate.URL))
	v.registers("datasets", "d", numberedCases(workspace, n))
	return v
}

func (v visitor) queuesHeld() string { return v.queues("/scorecards", "held", using("dataset", "d")) }

func TestAKilledServerFinishesItsScorecard(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		gate, s := newTurnstile(t), serveTenants(t, append(database, toMocks)...)
		acme := s.heldAt(gate, "acme", 150)
		card := acme.queuesHeld()
		gate.holds("acme0", "acme1", "acme2", "acme3")
		gate.lets("acme1")
		gate.holds("acme0", "acme2", "acme3", "acme4")
		contains(t, acme.ok("GET "+card, "").body, `"status":"running"`, `"done":1`)

		s.stop()
		gate.holds()
		s.restart()
		gate.holds("acme0", "acme2", "acme3", "acme4")
		gate.lets("acme2")
		gate.holds("acme0", "acme3", "acme4", "acme5")
		s.kill()
		gate.holds()
		s.restart()
		gate.lets("")
		acme.countedOnce(card, "acme", 150)
		same(t, "the cases sent, with four again after each restart", len(gate.seen()), 150+4+4)
		same(t, "the cases charged", answer[eval.Usage](acme, "GET /usage", "").Cases, 150)
	})
}

func TestVotersShareTheWorkAndTakeOverFromOneThatDies(t *testing.T) {
	t.Parallel()
	gate, flags := newTurnstile(t), []string{"--database-url", postgres.Start(t).URL("postgres"), toMocks, "--run-slots", "1"}
	a := serveTenants(t, flags...)
	b, c := a.another("b", flags...), a.another("c", flags...)
	acme := a.heldAt(gate, "acme", 60)

	// With one slot each, three cases at once are on three voters.
	card := acme.queuesHeld()
	gate.holds("acme0", "acme1", "acme2")
	acme.on(b.server).ok("POST "+card+"/cancel", "")
	gate.holds()

	card = acme.on(c.server).queuesHeld()
	gate.holds("acme0", "acme1", "acme2")
	c.kill()
	gate.lets("")
	acme.on(b.server).countedOnce(card, "acme", 60)
	same(t, "the cases sent", len(gate.seen()), 3+60+1)
}

// silenceLanes spares a test the wait until lanes are found abandoned.
const silenceLanes = `UPDATE corbel_lanes SET beat_at = 0`

func TestAVoterThatFreezesInACommitHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	gate, url := newTurnstile(t), postgres.Start(t).URL("postgres")
	flags := func(name string) []string {
		return []string{"--database-url", url + "&application_name=" + name, toMocks, "--tenant-concurrency", "1"}
	}
	a := serveTenants(t, flags("a")...)
	voters := map[string]saas{"a": a, "b": a.another("b", flags("b")...), "c": a.another("c", flags("c")...)}
	acme := a.heldAt(gate, "acme", 5)
	card := acme.queuesHeld()
	gate.holds("acme0")

	blocker := testkit.Must(pgx.Connect(t.Context(), url))
	defer blocker.Close(t.Context())
	testkit.Must(blocker.Exec(t.Context(), `BEGIN; LOCK TABLE corbel_results`))
	gate.lets("acme0")
	var name string
	testkit.Eventually(t, "a voter is storing the result", func() bool {
		testkit.Must(blocker.Exec(t.Context(), `SELECT pg_stat_clear_snapshot()`))
		return blocker.QueryRow(t.Context(), `SELECT application_name FROM pg_stat_activity WHERE wait_event = 'relation' AND query LIKE 'INSERT INTO corbel_results%'`).Scan(&name) == nil
	})
	frozen := voters[name]
	testkit.OK(t, frozen.cmd.Process.Signal(syscall.SIGSTOP))
	testkit.Must(blocker.Exec(t.Context(), `COMMIT`))

	gate.holds("acme0")
	testkit.OK(t, frozen.cmd.Process.Signal(syscall.SIGCONT))
	frozen.awaitLine("a case was put back")
	gate.lets("")
	a.awaitReady()
	acme.countedOnce(card, "acme", 5)
	same(t, "the cases sent", len(gate.seen()), 5+1)
}

func TestACaseThatKeepsKillingItsServerIsAnError(t *testing.T) {
	t.Parallel()
	gate, url := newTurnstile(t), postgres.Start(t).URL("postgres")
	s := serveTenants(t, "--database-url", url, toMocks, "--tenant-concurrency", "1")
	acme := s.heldAt(gate, "acme", 2)
	card := acme.queuesHeld()
	for range 3 {
		gate.holds("acme0")
		s.kill()
		gate.holds()
		postgres.Exec(t, url, silenceLanes)
		s.restart()
	}
	gate.holds("acme1")
	gate.lets("")
	same(t, "the summary", finished[eval.Scorecard](acme, card).Summary, eval.Summary{Total: 2, Passed: 1, Errored: 1})
	contains(t, acme.ok("GET "+card+"/cases", "").body, "stopped under it 3 times")
}

func TestWorkOutlastsARestartOfPostgres(t *testing.T) {
	t.Parallel()
	gate, database := newTurnstile(t), postgres.Start(t)
	s := serveTenants(t, "--database-url", database.URL("postgres"), toMocks)
	acme := s.heldAt(gate, "acme", 20)
	card := acme.queuesHeld()
	gate.holds("acme0", "acme1", "acme2", "acme3")
	database.Stop()
	gate.lets("")
	s.awaitLine("a case was put back")
	database.Start()
	postgres.Exec(t, database.URL("postgres"), silenceLanes)
	testkit.Eventually(t, "the content is back", func() bool { return acme.send("GET "+card, "").status == http.StatusOK })
	acme.countedOnce(card, "acme", 20)
}

func TestWorkspacesTakeTurns(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		gate, s := newTurnstile(t), serveTenants(t, append(database, toMocks, "--run-slots", "3", "--tenant-concurrency", "1")...)
		big, small := s.heldAt(gate, "big", 200), s.heldAt(gate, "small", 1)
		card := big.queuesHeld()
		gate.holds("big0")

		// Its own run waits for a turn of the scorecard's, and not for its end.
		own := big.queues("/runs", "held", onTask("own"))
		gate.lets("big0")
		testkit.Eventually(t, "its own run has had a turn", func() bool {
			gate.lets("big1")
			return answer[eval.Run](big, "GET "+own, "").Status == eval.Running
		})
		gate.holds("own")
		s.run("", "tenants", "allow", "big", "--concurrency", "8")
		testkit.Eventually(t, "it has every slot", func() bool { return len(gate.seen()) == 3+answer[eval.Scorecard](big, "GET "+card, "").Done })

		// One case's end lets another workspace in, ahead of five more lanes.
		run := small.queues("/runs", "held", onTask("small"))
		same(t, "with no slot free", answer[eval.Run](small, "GET "+run, "").Status, eval.Queued)
		sent := len(gate.seen())
		gate.lets("own")
		testkit.Eventually(t, "the slot is taken", func() bool { return len(gate.seen()) > sent })
		same(t, "the next case", taskIn(gate.last().body), "small")
		gate.lets("")
		big.countedOnce(card, "big", 200)
		same(t, "the small run", finished[eval.Run](small, run).Status, eval.Succeeded)

		manyRacingRequestsAllFinish(s)
	})
}

func manyRacingRequestsAllFinish(s saas) {
	var racing sync.WaitGroup
	var visitors []visitor
	for i := range 5 {
		v := s.tenantKey(fmt.Sprint("racer", i))
		v.registers("harnesses", "h", echoes)
		v.registers("datasets", "d", numberedCases("c", 6))
		s.asOperator().ok(fmt.Sprintf("PUT /internal/workspaces/racer%d/allowance", i), fmt.Sprintf(`{"concurrency":%d}`, i+1))
		visitors = append(visitors, v)
	}
	for _, v := range slices.Repeat(visitors, 4) {
		racing.Go(func() { _, _ = v.try("POST /scorecards", objectOf(using("harness", "h"), using("dataset", "d"))) })
	}
	racing.Wait()
	for _, v := range visitors {
		cards := allPages[eval.Scorecard](v, "/scorecards")
		same(s.t, "the scorecards", len(cards), 4)
		for _, card := range cards {
			v.countedOnce("/scorecards/"+card.ID, "c", 6)
		}
	}
}

func TestLimitsCancellingAndTimeouts(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		gate := newTurnstile(t)
		s := serveTenants(t, append(database, toMocks, "--tenant-concurrency", "2", "--tenant-queue", "2", "--tenant-monthly-cases", "15")...)
		acme, beta := s.heldAt(gate, "acme", 10), s.heldAt(gate, "beta", 10)
		oneRun, wholeDataset := objectOf(using("harness", "held"), onTask("x")), objectOf(using("harness", "held"), using("dataset", "d"))
		card := acme.queuesHeld()
		gate.holds("acme0", "acme1")
		gate.lets("acme0")
		gate.holds("acme1", "acme2")
		acme.turnedAway(http.StatusPaymentRequired, problem.OverBudget, "POST /scorecards", wholeDataset)
		run := acme.queues("/runs", "held", onTask("never"))
		acme.turnedAway(http.StatusTooManyRequests, problem.QueueFull, "POST /runs", oneRun)

		for _, path := range []string{run, card} {
			beta.refused(problem.NotFound, "GET "+path, "")
			beta.refused(problem.NotFound, "POST "+path+"/cancel", "")
			for range 2 {
				contains(t, acme.ok("POST "+path+"/cancel", "").body, `"status":"cancelled"`)
			}
		}
		gate.holds()
		same(t, "the cases sent", len(gate.seen()), 3)
		same(t, "a cancelled scorecard", finished[eval.Scorecard](acme, card).Summary, eval.Summary{Total: 10, Passed: 1})
		contains(t, acme.ok("GET /usage", "").body, `"cases":3,`, `"unfinished":0`)

		// Its first two cases use up its one second.
		s.run("", "tenants", "allow", "beta", "--monthly-seconds", "1")
		card = beta.queues("/scorecards", "held", using("dataset", "d"), `"timeoutSeconds":1`)
		slow := acme.runs("held", onTask("slow"), `"timeoutSeconds":1`)
		erred(t, slow, "no reply within 1s")
		acme.refused(problem.Conflict, "POST /runs/"+slow.ID+"/cancel", "")
		spent := finished[eval.Scorecard](beta, card)
		same(t, "out of time", spent.Status, eval.Failed)
		contains(t, spent.Error, "run seconds")
		beta.turnedAway(http.StatusPaymentRequired, problem.OverBudget, "POST /runs", oneRun)
		s.run("", "tenants", "allow", "beta")
		gate.lets("")
		same(t, "with the server's allowance again", beta.runs("held", onTask("x")).Status, eval.Succeeded)

		for query, want := range map[string]int{"?limit=1": 2, "?status=failed": 1, "?harness=held&status=cancelled": 1, "?harness=other": 0} {
			same(t, "the runs "+query, len(allPages[eval.Run](acme, "/runs"+query)), want)
		}
		same(t, "the latest run", allPages[eval.Run](acme, "/runs")[0].ID, slow.ID)
	})
}
