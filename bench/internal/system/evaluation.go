package system

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/proc"
	"github.com/corbel-iam/corbel/bench/internal/report"
)

const (
	// runSlots is also the large tenant's concurrency, so that it holds them all.
	runSlots = 4
	// repeatTask is a harness that does next to nothing.
	repeatTask = "printf %s {{task}}"

	timedCases      = 200
	backlogCases    = 10_000
	registeredCases = 100_000
	timedWaits      = 20
	slowCase        = 500 * time.Millisecond
)

// Evaluation is a one-voter Corbel on SQLite whose tenants run harnesses.
type Evaluation struct {
	*Corbel
	internalToken string
}

// StartEvaluation starts a server with no tenants.
func StartEvaluation(ctx context.Context, group *proc.Group, config CorbelConfig) (*Evaluation, error) {
	n, err := newNode(group, config.Name, config.Program, "serve", "--run-slots", strconv.Itoa(runSlots))
	if err != nil {
		return nil, err
	}
	e := &Evaluation{&Corbel{node: n, config: config}, rand.Text()}
	n.launch.Env = []string{"CORBEL_INTERNAL_TOKEN=" + e.internalToken}
	if _, err := e.start(ctx); err != nil {
		return nil, err
	}
	e.operator, err = e.endpointFor(ctx, operatorID)
	return e, err
}

// tenant makes a workspace with a harness and a dataset.
func (e *Evaluation) tenant(ctx context.Context, name string, concurrency int, command string, cases int) (checkapi.Tenant, error) {
	t, err := checkapi.NewTenant(ctx, e.public, e.internalToken, name, concurrency)
	if err == nil {
		err = t.RegisterHarness(ctx, command)
	}
	if err == nil {
		_, err = t.Send(ctx, http.MethodPost, "/datasets", checkapi.Dataset(0, cases))
	}
	return t, err
}

// pass queues work, and waits until it has passed.
func pass(ctx context.Context, t checkapi.Tenant, queue func(context.Context) (checkapi.Work, error)) (checkapi.Work, error) {
	w, err := queue(ctx)
	if err != nil {
		return w, err
	}
	return t.Await(ctx, w, checkapi.Work.Passed)
}

// TimeCases returns the milliseconds that a case takes, one at a time, in each of some scorecards.
func (e *Evaluation) TimeCases(ctx context.Context, rounds int) (perCase []float64, _ error) {
	t, err := e.tenant(ctx, "serial", 1, repeatTask, timedCases)
	if err == nil {
		_, err = pass(ctx, t, t.QueueRun) // it starts the queue
	}
	for len(perCase) < rounds && err == nil {
		var card checkapi.Work
		card, err = pass(ctx, t, t.QueueScorecard)
		perCase = append(perCase, report.Millis(card.FinishedAt.Sub(card.CreatedAt))/timedCases)
	}
	return perCase, err
}

// TimeWaits returns how many milliseconds one tenant's runs are queued while another's
// scorecard has every slot, and how many each case of that holds its slot.
func (e *Evaluation) TimeWaits(ctx context.Context) (waits []float64, slot float64, _ error) {
	small, err := e.tenant(ctx, "small", 1, repeatTask, 1)
	if err != nil {
		return nil, 0, err
	}
	large, err := e.tenant(ctx, "large", runSlots, fmt.Sprint("sleep ", slowCase.Seconds(), "; ", repeatTask), backlogCases)
	if err != nil {
		return nil, 0, err
	}
	card, err := large.QueueScorecard(ctx)
	// A slot's time is taken while the large tenant is alone.
	const turns = 4
	if err == nil {
		card, err = large.Await(ctx, card, func(w checkapi.Work) bool { return w.Summary.Passed >= turns*runSlots })
	}
	slot = report.Millis(time.Since(card.StartedAt)) / turns
	for len(waits) < timedWaits && err == nil {
		// Runs arrive at every stage of the slots' cases.
		time.Sleep(slowCase * time.Duration(len(waits)) / timedWaits)
		var run checkapi.Work
		run, err = pass(ctx, small, small.QueueRun)
		waits = append(waits, report.Millis(run.StartedAt.Sub(run.CreatedAt)))
	}
	if err == nil {
		// This is refused if the scorecard has ended, and so no longer held the slots.
		_, err = large.Send(ctx, http.MethodPost, card.Path+"/cancel", nil)
	}
	return waits, slot, err
}

// TimeRegistrations returns the milliseconds that each of some large datasets takes to register.
func (e *Evaluation) TimeRegistrations(ctx context.Context, rounds int) (took []float64, _ error) {
	t, err := e.tenant(ctx, "collector", 1, repeatTask, 1)
	for len(took) < rounds && err == nil {
		body := checkapi.Dataset(len(took)+1, registeredCases)
		start := time.Now()
		_, err = t.Send(ctx, http.MethodPost, "/datasets", body)
		took = append(took, report.Millis(time.Since(start)))
	}
	return took, err
}
