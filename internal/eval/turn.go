package eval

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// maxTries is how often a case is started, if its server keeps dying under it.
const maxTries = 3

var (
	laneNumbers = content.Scoped(`SELECT lane FROM corbel_lanes WHERE tenant = $1`)
	insertLane  = content.Scoped(`INSERT INTO corbel_lanes (tenant, lane, turn, beat_at) VALUES ($1, $2, $3, $4)`)
	deleteLane  = content.Scoped(`DELETE FROM corbel_lanes WHERE tenant = $1 AND lane = $2`)
	// It locks the lane against a rescue, if this turn still has it.
	holdLane = content.Scoped(`UPDATE corbel_lanes SET running = 1, beat_at = $4 WHERE tenant = $1 AND lane = $2 AND turn = $3 RETURNING run_kind, run_id, place, tries`)
	loadLane = content.Scoped(`UPDATE corbel_lanes SET run_kind = $3, run_id = $4, place = $5, tries = 0 WHERE tenant = $1 AND lane = $2`)
	passLane = content.Scoped(`UPDATE corbel_lanes SET turn = $3, running = 0, run_kind = '', run_id = '' WHERE tenant = $1 AND lane = $2`)
	dropLane = content.Scoped(`UPDATE corbel_lanes SET running = 0, beat_at = 0 WHERE tenant = $1 AND lane = $2 AND turn = $3`)

	// A tenant's own records take turns too, so that its run need not wait for its scorecard.
	nextRecord = content.Scoped(`SELECT ` + recordColumns + ` FROM corbel_runs WHERE tenant = $1 AND status IN ('queued', 'running') AND claimed < total
		ORDER BY served_at, id LIMIT 1`)
	claimCase    = content.Scoped(`UPDATE corbel_runs SET claimed = claimed + 1, served_at = $4 WHERE tenant = $1 AND kind = $2 AND id = $3`)
	startRecord  = content.Scoped(`UPDATE corbel_runs SET status = 'running', started_at = $4 WHERE tenant = $1 AND kind = $2 AND id = $3`)
	insertResult = content.Scoped(`INSERT INTO corbel_results (tenant, run_id, place, case_id, verdict, body) VALUES ($1, $2, $3, $4, $5, $6)`)
	countResult  = content.Scoped(`UPDATE corbel_runs SET passed = $4, failed = $5, errored = $6, unscored = $7 WHERE tenant = $1 AND kind = $2 AND id = $3`)
)

// openLanes adds lanes for so many more cases, as far as the tenant may have them. Each needs its turn queued.
func openLanes(ctx context.Context, t content.Tenant, cases, concurrency int) (opened []content.Lane, _ error) {
	existing, err := t.Column[int](ctx, laneNumbers)
	for number := 0; number < concurrency && len(opened) < cases && err == nil; number++ {
		if !slices.Contains(existing, number) {
			opened = append(opened, content.Lane{Tenant: t.Key(), Number: number, Turn: rand.Text()})
			_, err = t.Exec(ctx, insertLane, number, opened[len(opened)-1].Turn, content.Time(iam.Now()))
		}
	}
	return opened, err
}

// turn is one worker's hold on a lane.
type turn struct {
	*Service
	lane  content.Lane
	began time.Time

	// The case in hand: its record is nil if there is none, and its result until it has been run.
	record       *record
	place, tries int
	result       *CaseResult

	// work is that of the record with the id workID.
	work   *work
	workID string
	// next, unless blank, is the lane's next turn.
	next content.Lane
}

// takeTurn is the queue's worker. Each step stores one case's result and claims
// the next in one transaction, so a case is counted once, whatever crashes.
func (s *Service) takeTurn(ctx context.Context, lane content.Lane) (err error) {
	u, t := &turn{Service: s, lane: lane, began: time.Now()}, s.content.Tenant(lane.Tenant)
	for err == nil {
		if err = t.Exclusively(ctx, func(t content.Tenant) error { return u.step(ctx, t) }); err != nil || u.record == nil {
			break
		}
		err = u.runCase(ctx, t)
	}
	if err == nil && u.next.Turn != "" {
		s.enqueue(ctx, inTurn, u.next)
	}
	if err != nil {
		stopping := ctx.Err() != nil
		// It is no fault of the case's, and the next server need not wait for silence.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatInterval)
		defer cancel()
		if _, _ = t.Exec(ctx, dropLane, lane.Number, lane.Turn); !stopping {
			s.log.Warn("a case was put back, and will be tried again", "reason", err)
		}
	}
	return nil
}

// step stores the result in hand, and takes up another case if the turn goes on.
func (u *turn) step(ctx context.Context, t content.Tenant) error {
	type held struct {
		kind, id     string
		place, tries int
	}
	ran, result := u.record != nil, u.result
	u.record, u.result = nil, nil
	lanes, err := t.Rows(ctx, holdLane, func(h *held) []any { return []any{&h.kind, &h.id, &h.place, &h.tries} }, u.lane.Number, u.lane.Turn, content.Time(iam.Now()))
	if err != nil || lanes == nil {
		return err
	}
	var spent int64
	if result != nil {
		spent = max(1, result.DurationMS)
	}
	used, err := t.Add(ctx, timeCounter(iam.Now()), spent)
	if err != nil {
		return err
	}
	if h := lanes[0]; h.id != "" {
		switch r, err := recordIn(ctx, t, h.kind, h.id); {
		case problem.Is(err, problem.NotFound) || err == nil && r.Status.Finished():
		case err != nil:
			return err
		case result == nil:
			u.record, u.place, u.tries = r, h.place, h.tries
			return nil
		default:
			if err := r.add(ctx, t, h.place, result); err != nil {
				return err
			}
		}
	}
	return u.claim(ctx, t, ran, used)
}

// add stores a case's result, and finishes the record with the last.
func (r *record) add(ctx context.Context, t content.Tenant, place int, result *CaseResult) error {
	if _, err := t.Exec(ctx, insertResult, r.ID, place, result.CaseID, string(result.Verdict), encode(result)); err != nil {
		return err
	}
	s := &r.summary
	*s.byVerdict()[result.Verdict]++
	if _, err := t.Exec(ctx, countResult, r.kind, r.ID, s.Passed, s.Failed, s.Errored, s.Unscored); err != nil || s.Done() < s.Total {
		return err
	}
	if r.kind == runKind && result.Verdict == attempt.Errored {
		return r.end(ctx, t, Failed, result.Error)
	}
	return r.end(ctx, t, Succeeded, "")
}

// claim takes the tenant's next case, or closes the lane, or passes it on. used is this month's milliseconds.
func (u *turn) claim(ctx context.Context, t content.Tenant, ran bool, used int64) error {
	allowance, err := u.allowance(ctx, t)
	var waiting []record
	for err == nil {
		if waiting, err = t.Rows(ctx, nextRecord, (*record).columns); err != nil || waiting == nil || used/1000 < allowance.MonthlySeconds {
			break
		}
		err = waiting[0].end(ctx, t, Failed, allowance.errOutOfTime().Error())
	}
	if err != nil {
		return err
	}
	if waiting == nil || u.lane.Number >= allowance.Concurrency && u.hasLowerLane(ctx, t) {
		_, err := t.Exec(ctx, deleteLane, u.lane.Number)
		return err
	}
	if others, err := t.OthersWait(ctx, u.lane.Number); err != nil {
		return err
	} else if ran && (others || time.Since(u.began) > longestTurn) {
		u.next = content.Lane{Tenant: u.lane.Tenant, Number: u.lane.Number, Turn: rand.Text()}
		_, err := t.Exec(ctx, passLane, u.lane.Number, u.next.Turn)
		return err
	}
	r := &waiting[0]
	u.record, u.place, u.tries = r, r.claimed, 0
	if r.Status == Queued {
		_, err = t.Exec(ctx, startRecord, r.kind, r.ID, content.Time(iam.Now()))
	}
	if err == nil {
		_, err = t.Exec(ctx, claimCase, r.kind, r.ID, content.Time(iam.Now()))
	}
	if err == nil {
		_, err = t.Exec(ctx, loadLane, u.lane.Number, r.kind, r.ID, u.place)
	}
	return err
}

// hasLowerLane reports whether the tenant's work goes on without this lane.
func (u *turn) hasLowerLane(ctx context.Context, t content.Tenant) bool {
	numbers, err := t.Column[int](ctx, laneNumbers)
	return err == nil && slices.Min(numbers) < u.lane.Number
}

// runCase runs the case in hand. An error is this server's, and no verdict on the case.
func (u *turn) runCase(ctx context.Context, t content.Tenant) error {
	running, done := u.queue.track(ctx, u.lane, u.record.ID)
	defer done()
	c, err := u.caseInHand(ctx, t)
	if err != nil {
		return err
	}
	var outcome attempt.Outcome
	secrets, err := u.secretsFor(ctx, t, &u.work.Plan)
	switch refusal, ok := errors.AsType[*problem.Problem](err); {
	case ok && !refusal.Retryable:
		outcome = attempt.Outcome{Verdict: attempt.Errored, Error: refusal.Detail}
	case err != nil:
		return err
	case u.tries >= maxTries:
		outcome = attempt.Outcome{Verdict: attempt.Errored, Error: fmt.Sprintf("its server stopped under it %d times", u.tries)}
	default:
		outcome = u.runner.Run(running, &u.work.Plan, secrets, c)
	}
	// A case that was interrupted has no verdict. If it is still wanted, the next step takes it up again.
	if running.Err() == nil {
		u.result = new(resultOf(u.record, c, outcome))
	} else if _, err := t.Add(ctx, timeCounter(iam.Now()), outcome.DurationMS); err != nil {
		return err
	}
	return ctx.Err()
}

func (u *turn) caseInHand(ctx context.Context, t content.Tenant) (_ spec.Case, err error) {
	if u.workID != u.record.ID {
		if u.work, err = workOf(ctx, t, u.record.Order); err != nil {
			return spec.Case{}, err
		}
		u.workID = u.record.ID
	}
	var cases []spec.Case
	if dataset := u.work.dataset; u.record.kind == scorecardKind {
		cases, err = casesIn(ctx, dataset.owner.Tenant, dataset.pin.Digest, u.place, u.place+1)
	} else {
		cases, err = inputOf(ctx, t, u.record.ID)
	}
	if err != nil || cases == nil {
		return spec.Case{}, cmp.Or(err, errors.New("its run has been erased"))
	}
	return cases[0], nil
}
