package content

import (
	"context"
	"database/sql"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Queue returns the driver of the job queue, whose tables lie beside the content.
// They hold nothing that cannot be made again from it, so no dump has them.
func (s *Store) Queue() riverdriver.Driver[*sql.Tx] {
	if s.dialect == postgres {
		return riverdatabasesql.New(s.writes)
	}
	return unannounced{riversqlite.New(s.writes)}
}

// unannounced makes a client wake its own workers when it adds a job. One process has
// the SQLite database, and would otherwise wait to poll for its own announcement.
type unannounced struct{ *riversqlite.Driver }

func (unannounced) SupportsListener() bool     { return false }
func (unannounced) SupportsListenNotify() bool { return false }

// Exclusively is Atomically, while no other such transaction of the tenant's runs.
func (t Tenant) Exclusively(ctx context.Context, do func(Tenant) error) error {
	return t.Atomically(ctx, func(t Tenant) error {
		if t.store.dialect == sqlite { // which has one writer
			return do(t)
		}
		if _, err := t.Add(ctx, "schedule", 1); err != nil {
			return err
		}
		return do(t)
	})
}

// Lane is one of the cases that a tenant may have under way.
type Lane struct {
	Tenant string `json:"tenant"`
	Number int    `json:"lane"`
	// Turn names the job that has the lane now. Any earlier one can change nothing.
	Turn string `json:"turn"`
}

func laneColumns(l *Lane) []any { return []any{&l.Tenant, &l.Number, &l.Turn} }

// These are the scheduler's views across tenants. They show lanes and ids, and no content.

// AnyLane reports whether any tenant has work.
func (s *Store) AnyLane(ctx context.Context) (bool, error) {
	if err := s.Ready(ctx); err != nil {
		return false, err
	}
	lanes, err := collect(laneColumns)(s.reads.QueryContext(ctx, `SELECT tenant, lane, turn FROM corbel_lanes LIMIT 1`))
	return len(lanes) > 0, err
}

// AbandonedLanes returns the lanes that have been silent since a time, and have no job waiting for them.
func (s *Store) AbandonedLanes(ctx context.Context, since iam.Instant) ([]Lane, error) {
	return collect(laneColumns)(s.reads.QueryContext(ctx, `SELECT tenant, lane, turn FROM corbel_lanes WHERE beat_at < $1
		AND turn NOT IN (SELECT coalesce(args ->> 'turn', '') FROM river_job WHERE state = 'available')`, Time(since)))
}

// Run names a run or a scorecard, and says how many of its cases were started.
type Run struct {
	Tenant, Kind, ID string
	Claimed          int
}

// RunsFinished returns up to limit of the runs and scorecards that had finished by a time.
func (s *Store) RunsFinished(ctx context.Context, by iam.Instant, limit int) ([]Run, error) {
	if err := s.Ready(ctx); err != nil {
		return nil, err
	}
	return collect(func(r *Run) []any { return []any{&r.Tenant, &r.Kind, &r.ID, &r.Claimed} })(s.reads.QueryContext(ctx,
		`SELECT tenant, kind, id, claimed FROM corbel_runs WHERE finished_at BETWEEN 1 AND $1 LIMIT $2`, Time(by), limit))
}

// OthersWait reports whether another tenant has a lane, of this number or a lower one, that waits for a worker.
// t must be in a transaction.
func (t Tenant) OthersWait(ctx context.Context, number int) (wait bool, err error) {
	err = t.tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM corbel_lanes WHERE running = 0 AND lane <= $1 AND tenant <> $2)`, number, t.key).Scan(&wait)
	return wait, err
}
