package keystone

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	probeInterval = 100 * time.Millisecond
	// ProbeTimeout bounds one look at a server's position.
	ProbeTimeout = 2 * time.Second
	replayPoll   = 2 * time.Millisecond
)

// Probe asks for marks.
type Probe struct {
	// Reached is where the asker's standby stands.
	Reached Position `json:"reached"`
	// WantsSlot means that the asker is making a replication slot on a standby,
	// which waits until the primary logs its running transactions.
	WantsSlot bool `json:"wants_slot,omitzero"`
}

// Database is one node's replica of Keystone's database.
type Database struct {
	*Pool
	// Timeout bounds a request's read.
	Timeout time.Duration
	Log     *slog.Logger

	marks   marks
	reached atomic.Pointer[Position]
	failing atomic.Bool
	roles   atomic.Pointer[compiledRoles]

	indexed   atomic.Pointer[Snapshot]
	wantsSlot atomic.Bool
	// floor is the furthest min_version that was met. No later answer goes back before it.
	floor atomic.Pointer[Position]
}

// Snapshot is rows at one position: all of them, or those of one Need.
type Snapshot struct {
	// Graph's policy has Keystone's roles, and no operations.
	*index.Graph
	Position Position
	// Public is Position as a version has it.
	Public iam.Position

	settings iam.Store
	day      time.Time
}

type compiledRoles struct {
	rows   []Row
	policy *decide.Policy
}

// Watch keeps the marks current until ctx ends. ask returns some from the control plane, or from a peer.
func (d *Database) Watch(ctx context.Context, ask func(context.Context, Probe) []Mark) {
	go every(ctx, probeInterval, func() {
		ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
		defer cancel()
		if at, _, err := d.Position(ctx); d.note(ctx, err) == nil {
			d.reached.Store(&at)
		}
	})
	every(ctx, probeInterval, func() {
		// Taken before the question, so that no mark seems younger than it is.
		asked := time.Now()
		for _, mark := range ask(ctx, Probe{d.Reached(), d.wantsSlot.Load()}) {
			d.marks.add(mark.Position, asked.Add(-time.Duration(max(0, mark.AgeMS))*time.Millisecond))
		}
	})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		do()
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// ErrUnavailable is the refusal of whatever needs a database that fails.
var ErrUnavailable = problem.New(problem.Unavailable, "this request needs Keystone's database, which failed or did not answer in time")

// note logs the first of a run of failures, and returns what the client is told.
func (d *Database) note(ctx context.Context, err error) error {
	if err == nil {
		if d.failing.Load() && d.failing.Swap(false) {
			d.Log.Info("Keystone's database answers again")
		}
		return nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) && !d.failing.Swap(true) {
		d.Log.Warn("Keystone's database fails, so the requests that need it are refused", "reason", err.Error())
	}
	return ErrUnavailable
}

// Reached returns where the server stood when it last answered.
func (d *Database) Reached() Position {
	if at := d.reached.Load(); at != nil {
		return *at
	}
	return Position{}
}

// Marks answers another node's probe.
func (d *Database) Marks(probe Probe) []Mark { return d.marks.share(probe.Reached) }

// AsOf returns a time at which a position was current, or zero if none is known.
func (d *Database) AsOf(at Position) time.Time { return d.marks.asOf(at) }

// Wanted returns the furthest of some positions, or a problem if one is of another history.
func Wanted(positions iam.Positions, history string) (lsn pglogrepl.LSN, _ error) {
	for _, p := range positions {
		if p.Store != iam.PostgresStore {
			continue
		}
		at, ok := ParsePosition(p)
		if !ok || at.History != history {
			return 0, problem.Newf(problem.ForeignVersion, "min_version %.80q is not of the history of Keystone's database, %s", p, history)
		}
		lsn = max(lsn, at.LSN)
	}
	return lsn, nil
}

// ErrBehind refuses a min_version that the database, or its mirror, has not reached.
var ErrBehind = problem.New(problem.Behind, "this node's copy of Keystone's database has not reached min_version")

// Query reads what a need rests on, at or past some positions, for which it waits until a deadline.
func (d *Database) Query(ctx context.Context, settings iam.Store, need Need, least iam.Positions, deadline time.Time) (*Snapshot, error) {
	at := d.Reached()
	if at.History == "" {
		return nil, ErrUnavailable
	}
	wanted, err := Wanted(least, at.History)
	if err != nil {
		return nil, err
	}
	for pause := replayPoll; ; pause *= 2 {
		var rows []Row
		if rows, at.LSN, err = d.read(ctx, need); err != nil {
			return nil, err
		}
		if at.LSN >= wanted {
			d.raiseFloor(Position{wanted, at.History})
			return d.snapshot(ctx, settings, rows, at)
		}
		if ctx.Err() != nil || !time.Now().Before(deadline) {
			return nil, ErrBehind
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

func (d *Database) read(ctx context.Context, need Need) ([]Row, pglogrepl.LSN, error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	rows, lsn, err := d.Read(ctx, need)
	// A standby cancels a query, or ends its connection, when that holds up replay.
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "40001" {
		rows, lsn, err = d.Read(ctx, need)
	}
	return rows, lsn, d.note(ctx, err)
}

func (d *Database) raiseFloor(to Position) {
	for to.LSN > 0 {
		if old := d.floor.Load(); old != nil && old.History == to.History && old.LSN >= to.LSN || d.floor.CompareAndSwap(old, &to) {
			return
		}
	}
}

func (d *Database) snapshot(ctx context.Context, settings iam.Store, rows []Row, at Position) (*Snapshot, error) {
	builder := index.NewBuilder()
	cloud := NewCloud(settings, time.Now(), builder.Apply)
	var roleRows []Row
	for _, row := range rows {
		if row.Table == Roles || row.Table == ImpliedRoles {
			roleRows = append(roleRows, row)
		} else {
			cloud.Put(row)
		}
	}
	// The roles were read afresh; only compiling the same rows again is spared.
	roles := d.roles.Load()
	if roles == nil || !slices.Equal(roles.rows, roleRows) {
		for _, row := range roleRows {
			cloud.Put(row)
		}
		roles = &compiledRoles{roleRows, decide.NewPolicy(nil, cloud.Roles())}
		d.roles.Store(roles)
	}
	return &Snapshot{Graph: builder.Publish(roles.policy), Position: at, Public: at.Public()}, d.note(ctx, cloud.Err())
}

// Catalog returns the services and endpoints, and a position that they include.
func (d *Database) Catalog(ctx context.Context) (records []iam.Record, at Position, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	cloud := NewCloud(iam.Store{}, time.Now(), func(c iam.Change) { records = append(records, c.Record) })
	if at, _, err = d.Position(ctx); err == nil {
		err = d.Load(ctx, "", CatalogTables, cloud.Put)
	}
	return records, at, d.note(ctx, err)
}
