package content

import (
	"context"
	"encoding/json/v2"

	"github.com/corbel-iam/corbel/internal/iam"
)

// deployment is the tenant of what belongs to no workspace.
const deployment = "_corbel"

// Entry is an event with its place among all tenants' events.
type Entry struct {
	Seq int64
	iam.Event
}

var (
	appendEvent = Scoped(`INSERT INTO corbel_events (tenant, seq, id, at, action, body) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO NOTHING`)
	trail       = Scoped(`SELECT seq, body FROM corbel_events WHERE tenant = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3`)
	trailOf     = Scoped(`SELECT seq, body FROM corbel_events WHERE tenant = $1 AND seq < $2 AND action = $4 ORDER BY seq DESC LIMIT $3`)
)

// Append adds an event to the tenant's trail, unless its id is there already.
//
// Events commit in the order of their numbers, so a reader of the feed never
// passes one that is yet to appear. That makes appenders take turns: in a
// transaction, append last.
func (t Tenant) Append(ctx context.Context, event iam.Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return t.Atomically(ctx, func(t Tenant) error {
		seq, err := t.Beside(deployment).Add(ctx, "events", 1)
		if err == nil {
			_, err = t.Exec(ctx, appendEvent, seq, event.ID, Time(event.At), event.Action, string(body))
		}
		return err
	})
}

// Trail returns the tenant's events before one, the latest first. An empty action stands for all.
func (t Tenant) Trail(ctx context.Context, action string, before int64, limit int) ([]Entry, error) {
	if action == "" {
		return t.Rows(ctx, trail, entryColumns, before, limit)
	}
	return t.Rows(ctx, trailOf, entryColumns, before, limit, action)
}

func entryColumns(e *Entry) []any { return []any{&e.Seq, JSON(&e.Event)} }

// Feed returns all tenants' events from one on, the earliest first. It is for the operator.
func (s *Store) Feed(ctx context.Context, from int64, limit int) ([]Entry, error) {
	if err := s.Ready(ctx); err != nil {
		return nil, err
	}
	return collect(entryColumns)(s.reads.QueryContext(ctx, `SELECT seq, body FROM corbel_events WHERE seq >= $1 ORDER BY seq LIMIT $2`, from, limit))
}

// ForgetEvents deletes some of the earliest events, if they happened before a time.
// The latest always stays, so that a reader who is up to date keeps a good cursor.
func (s *Store) ForgetEvents(ctx context.Context, before iam.Instant) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	_, err := s.writes.ExecContext(ctx, `DELETE FROM corbel_events WHERE at < $1 AND seq < (SELECT max(seq) FROM corbel_events)
		AND seq IN (SELECT seq FROM corbel_events ORDER BY seq LIMIT $2)`, Time(before), 10*eraseBatch)
	return err
}
