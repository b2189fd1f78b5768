package cloud

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/keystone"
)

// assignSQL leaves a grant with the rows whose inherited is among $5. It returns how
// many it had, and how many changed. Rows of the type $6 are read as part of the same grant.
const assignSQL = `WITH had AS (
		SELECT type, inherited FROM assignment WHERE actor_id = $2 AND target_id = $3 AND role_id = $4 AND type IN ($1, $6)
	), removed AS (
		DELETE FROM assignment WHERE actor_id = $2 AND target_id = $3 AND role_id = $4 AND type IN ($1, $6) AND (type <> $1 OR inherited <> ALL($5::bool[])) RETURNING 1
	), added AS (
		INSERT INTO assignment (type, actor_id, target_id, role_id, inherited) SELECT $1, $2::text, $3::text, $4::text, unnest($5::bool[]) ON CONFLICT DO NOTHING RETURNING 1
	) SELECT (SELECT count(*) FROM had), (SELECT count(*) FROM removed) + (SELECT count(*) FROM added)`

var inherited = map[iam.Reach][]bool{0: {}, iam.Self: {false}, iam.Below: {true}, iam.Subtree: {false, true}}

// Assign writes grants into Keystone's assignment table in one transaction, or with
// dryRun only counts them, and returns a position that includes the commit.
func (k *Keystone) Assign(ctx context.Context, grants []iam.Change, dryRun bool) (counts apply.Counts, at keystone.Position, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	batch := new(pgx.Batch)
	// Otherwise the flush position could fall short of the commit.
	batch.Queue(`SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`)
	for _, c := range grants {
		g, _ := c.Record.(*iam.Grant)
		onProject := keystone.AssignmentType(&iam.Grant{Actor: g.Actor, Target: iam.Target{Kind: iam.ProjectTarget}})
		batch.Queue(assignSQL, keystone.AssignmentType(g), g.Actor.ID, g.Target.ID, g.RoleID, inherited[g.Reach], onProject).QueryRow(func(row pgx.Row) error {
			var had, changed int
			err := row.Scan(&had, &changed)
			switch {
			case changed == 0:
				counts.Unchanged++
			case c.Delete:
				counts.Deleted++
			case had == 0:
				counts.Created++
			default:
				counts.Updated++
			}
			return err
		})
	}
	tx, err := k.primary.BeginTx(ctx, pgx.TxOptions{AccessMode: pgx.ReadWrite})
	if err == nil {
		defer tx.Rollback(ctx) //nolint:errcheck // it fails only once the transaction has ended
		err = tx.SendBatch(ctx, batch).Close()
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return counts, at, problem.Newf(problem.Conflict, "Keystone's database refused the write, and nothing was changed: %s; see corbel doctor", failure.Message)
	} else if err != nil {
		return counts, at, errPrimaryDown
	} else if dryRun {
		return counts, at, nil
	}
	if err = tx.Commit(ctx); err == nil {
		at, err = k.Position(ctx)
	}
	if err != nil {
		k.log.Warn("a write to Keystone's database has no known outcome", "reason", err.Error())
		return counts, at, problem.New(problem.Unavailable, "Keystone's primary was lost as the write ended, which may have taken effect: repeat it")
	}
	return counts, at, nil
}
