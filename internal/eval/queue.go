package eval

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// How work is shared out.
//
// A tenant has up to as many lanes as it may have cases under way. A job of the
// queue is one turn of a lane: it runs the tenant's cases, one after another,
// until another tenant is waiting, and then queues the lane's next turn. Every
// tenant's first lane comes before anyone's second. So a worker is never held
// for longer than one case, and while nobody waits the queue costs nothing.
//
// A tenant's records and lanes change only in its exclusive transaction, but for a lane's beat and rescue.
//
// The lanes are the truth, and a job only wakes one. A turn that goes silent is
// replaced within seconds, where the queue's own rescue would have to outwait
// the longest case; and whatever it does afterwards is ignored.

const (
	beatInterval = 2 * time.Second
	// silence is how long a lane may go without a beat.
	silence = 8 * time.Second
	// longestTurn and the longest case stay well inside jobTimeout.
	longestTurn = 10 * time.Minute
	jobTimeout  = 4 * time.Hour

	queueName = "corbel"
)

// turnArgs is a job.
type turnArgs struct{ content.Lane }

func (turnArgs) Kind() string { return "corbel_turn" }

type queue struct {
	// wanted asks for the queue to be started, and started is closed once client is set.
	wanted, started chan struct{}
	client          *river.Client[*sql.Tx]

	mu       sync.Mutex
	underWay map[content.Lane]underWay
}

// underWay is a case that this server is running.
type underWay struct {
	runID string
	stop  context.CancelFunc
}

// track notes that a lane runs a case of a record, until done is called.
func (q *queue) track(ctx context.Context, lane content.Lane, runID string) (_ context.Context, done func()) {
	ctx, stop := context.WithCancel(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.underWay[lane] = underWay{runID, stop}
	return ctx, func() {
		stop()
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.underWay, lane)
	}
}

func (q *queue) tracked() map[content.Lane]underWay {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.underWay)
}

// interrupt stops the cases that match.
func (q *queue) interrupt(match func(lane content.Lane, runID string) bool) {
	for lane, u := range q.tracked() {
		if match(lane, u.runID) {
			u.stop()
		}
	}
}

// The least priority that a lane's turn may have: that of its number, or else the first.
const (
	inTurn = 4 // the queue has none less
	first  = 1
)

// enqueue queues lanes' turns. If that fails, they are found abandoned later.
func (s *Service) enqueue(ctx context.Context, least int, lanes ...content.Lane) {
	if len(lanes) == 0 {
		return
	}
	jobs := make([]river.InsertManyParams, len(lanes))
	for i, lane := range lanes {
		jobs[i] = river.InsertManyParams{Args: turnArgs{lane}, InsertOpts: &river.InsertOpts{Queue: queueName, Priority: min(lane.Number+1, least), MaxAttempts: 1}}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatInterval)
	defer cancel()
	select {
	case s.queue.wanted <- struct{}{}:
	default:
	}
	var err error
	select {
	case <-s.queue.started:
		_, err = s.queue.client.InsertMany(ctx, jobs)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.log.Warn("a turn was not queued, and will be in a few seconds", "reason", err)
	}
}

// Run runs cases until ctx ends. Until there are any, it leaves the database alone.
func (s *Service) Run(ctx context.Context) error {
	var latest problem.Latest
	for ticks, asked := time.Tick(beatInterval), false; ; {
		if err := s.tend(ctx, asked); latest.IsNew(err) && ctx.Err() == nil {
			s.log.Warn("this node could not look after its runs, and will try again", "reason", err.Error())
		}
		wanted := s.queue.wanted
		if s.queue.client != nil {
			wanted = nil
		}
		select {
		case <-ticks:
		case <-wanted:
			asked = true
		case <-ctx.Done():
			if s.queue.client != nil {
				<-s.queue.client.Stopped()
			}
			return nil
		}
	}
}

// tend starts the queue once there is work, and from then on keeps lanes alive.
func (s *Service) tend(ctx context.Context, asked bool) error {
	if !s.content.Shared() || s.content.Unused() {
		return nil
	}
	if s.queue.client == nil {
		if work, err := s.content.AnyLane(ctx); err != nil || !work && !asked {
			return err
		}
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	// A server that cannot beat would take its own lanes for abandoned.
	if err := s.beat(ctx); err != nil {
		return err
	}
	return s.rescue(ctx)
}

func (s *Service) start(ctx context.Context) error {
	quiet := slog.New(warnings{s.log.Handler()})
	migrator, err := rivermigrate.New(s.content.Queue(), &rivermigrate.Config{Logger: quiet})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[turnArgs]) error { return s.takeTurn(ctx, job.Args.Lane) }))
	client, err := river.NewClient(s.content.Queue(), &river.Config{
		Logger: quiet, Workers: workers, Queues: map[string]river.QueueConfig{queueName: {MaxWorkers: s.options.Slots}},
		PollOnly: true, FetchCooldown: time.Millisecond, FetchPollInterval: 250 * time.Millisecond,
		JobTimeout: jobTimeout, CompletedJobRetentionPeriod: time.Minute, DiscardedJobRetentionPeriod: time.Hour,
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err == nil {
		s.queue.client = client
		close(s.queue.started)
	}
	return err
}

// warnings drops what the queue says of its ordinary work.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

var beatLane = content.Scoped(`UPDATE corbel_lanes SET beat_at = $4 WHERE tenant = $1 AND lane = $2 AND turn = $3
	AND EXISTS (SELECT 1 FROM corbel_runs WHERE tenant = $1 AND kind = run_kind AND id = run_id AND finished_at = 0)`)

// beat shows that this server's cases are alive, and stops those that were
// cancelled, replaced or erased elsewhere.
func (s *Service) beat(ctx context.Context) error {
	for lane, u := range s.queue.tracked() {
		alive, err := s.content.Tenant(lane.Tenant).Exec(ctx, beatLane, lane.Number, lane.Turn, content.Time(iam.Now()))
		if err != nil {
			return err
		}
		if alive == 0 {
			u.stop()
		}
	}
	return nil
}

var reviveLane = content.Scoped(`UPDATE corbel_lanes SET turn = $4, running = 0, beat_at = $5, tries = tries + running
	WHERE tenant = $1 AND lane = $2 AND turn = $3 AND beat_at < $6`)

// rescue gives a new turn to each lane whose server has gone.
func (s *Service) rescue(ctx context.Context) error {
	since := iam.InstantOf(time.Now().Add(-silence))
	lanes, err := s.content.AbandonedLanes(ctx, since)
	for _, lane := range lanes {
		next := content.Lane{Tenant: lane.Tenant, Number: lane.Number, Turn: rand.Text()}
		revived, err := s.content.Tenant(lane.Tenant).Exec(ctx, reviveLane, lane.Number, lane.Turn, next.Turn, content.Time(iam.Now()), content.Time(since))
		if err != nil {
			return err
		}
		if revived > 0 {
			s.enqueue(ctx, first, next) // it may hold a case, which no other lane will take
		}
	}
	return err
}
