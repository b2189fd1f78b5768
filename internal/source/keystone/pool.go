package keystone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Position is a place in a PostgreSQL cluster's log. Its History is the
// cluster's identifier and its timeline, so a promotion begins another.
type Position struct {
	LSN     pglogrepl.LSN `json:"lsn"`
	History string        `json:"history"`
}

// Public returns p as a version has it.
func (p Position) Public() iam.Position {
	return iam.Position{Store: iam.PostgresStore, At: p.LSN.String(), History: p.History}
}

// ParsePosition is the inverse of Public.
func ParsePosition(p iam.Position) (_ Position, ok bool) {
	lsn, err := pglogrepl.ParseLSN(p.At)
	return Position{lsn, p.History}, err == nil && p.Store == iam.PostgresStore
}

// Pool is connections to Keystone's database, on which nothing is written unless a transaction says so.
type Pool struct{ *pgxpool.Pool }

// ErrURL quotes nothing, since a URL may hold a password.
var ErrURL = errors.New("is not a connection URL, such as postgres://USER:PASSWORD@HOST/keystone")

// NewPool connects when it is first used. The caller must Close it.
func NewPool(url string) (*Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, ErrURL
	}
	maps.Copy(config.ConnConfig.RuntimeParams, map[string]string{
		"application_name": "corbel", "DateStyle": "ISO", "client_encoding": "UTF8", "default_transaction_read_only": "on",
		// Each statement then takes its snapshot after the one before has read the position.
		"default_transaction_isolation": "read committed",
		// A policy that would hide rows is then an error.
		"row_security": "off",
		// Planning would take longer than running.
		"plan_cache_mode": "force_generic_plan", "jit": "off", "max_parallel_workers_per_gather": "0",
	})
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return &Pool{pool}, err
}

// The flush position is the furthest that a standby can come.
const lsnSQL = `CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END::text`

const positionSQL = `SELECT ` + lsnSQL + `, pg_is_in_recovery(), to_hex((pg_control_system()).system_identifier) || '-' ||
	CASE WHEN pg_is_in_recovery()
	THEN greatest((pg_control_checkpoint()).timeline_id, (pg_control_recovery()).min_recovery_end_timeline, (SELECT received_tli FROM pg_stat_wal_receiver))
	ELSE ('x' || left(pg_walfile_name(pg_current_wal_flush_lsn()), 8))::bit(32)::int END`

// Position returns how far the server has come, and whether it is a standby.
func (p *Pool) Position(ctx context.Context) (at Position, standby bool, err error) {
	err = p.QueryRow(ctx, positionSQL).Scan(&at.LSN, &standby, &at.History)
	return at, standby, err
}

// Need is what a request asks about.
type Need struct {
	Users, Groups []string
	// Places is the ids of projects and domains.
	Places []string
	// TokenIDs and IssuedAt say which revocations could matter.
	TokenIDs []string
	IssuedAt iam.Instant
}

// needSQL is one statement, and so one snapshot. Each list is worked out once
// and then looked up by an index, however stale the tables' statistics are.
var needSQL = `WITH RECURSIVE groups AS (
		SELECT group_id::text FROM user_group_membership WHERE user_id = ANY($1::text[])
		UNION ALL SELECT group_id FROM expiring_user_group_membership WHERE user_id = ANY($1::text[])
		UNION ALL SELECT unnest($2::text[])
	), places(id) AS (
		(SELECT unnest($3::text[]) UNION ALL SELECT domain_id FROM "user" WHERE id = ANY($1::text[]))
		UNION SELECT above FROM places, LATERAL (
			SELECT coalesce(parent_id, domain_id)::text AS above FROM project WHERE id = places.id AND NOT is_domain OFFSET 0) AS parent
	) ` + strings.Join([]string{
	Projects.tagged(`WHERE id = ANY(ARRAY(TABLE places))`),
	UserOptions.tagged(`WHERE user_id = ANY($1::text[])`),
	Users.tagged(`WHERE id = ANY($1::text[])`),
	Groups.tagged(`WHERE id = ANY(ARRAY(TABLE groups))`),
	Providers.tagged(`WHERE id IN (SELECT idp_id FROM expiring_user_group_membership WHERE user_id = ANY($1::text[]))`),
	Memberships.tagged(`WHERE user_id = ANY($1::text[])`),
	ExpiringMemberships.tagged(`WHERE user_id = ANY($1::text[])`),
	Roles.tagged(``),
	ImpliedRoles.tagged(``),
	Assignments.tagged(`WHERE actor_id = ANY($1::text[] || ARRAY(TABLE groups)) AND (target_id IN (TABLE places)) IS TRUE`),
	SystemAssignments.tagged(`WHERE actor_id = ANY($1::text[] || ARRAY(TABLE groups))`),
	Revocations.tagged(`WHERE issued_before >= $5::timestamp AND (user_id = ANY($1::text[])
		OR ARRAY[audit_id, audit_chain_id, trust_id, access_token_id, consumer_id]::text[] && $4::text[])`),
}, " UNION ALL ")

// storable leaves out the ids that no row can have, and that PostgreSQL would not take.
func storable(ids []string) []string {
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool { return iam.CheckID(id) != nil || strings.ToValidUTF8(id, "") != id })
}

// Read returns, in one round trip, the rows that a need rests on, in the order of
// their tables, and a position that they all include. That is read first: read
// inside the snapshot, it could be past it.
func (p *Pool) Read(ctx context.Context, need Need) (rows []Row, lsn pglogrepl.LSN, err error) {
	var selectors []string
	for _, id := range need.TokenIDs {
		for _, prefix := range revokedPrefixes {
			if selector, ok := strings.CutPrefix(id, prefix); ok {
				selectors = append(selectors, selector)
			}
		}
	}
	since := max(need.IssuedAt, iam.InstantOfMicros(0)).Time().Add(-time.Second)
	batch := new(pgx.Batch)
	batch.Queue("SELECT " + lsnSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&lsn) })
	batch.Queue(needSQL, storable(need.Users), storable(need.Groups), storable(need.Places), storable(selectors), since).Query(func(found pgx.Rows) error {
		for found.Next() {
			// Text is the same in either of the protocol's formats.
			values := found.RawValues()
			table, err := strconv.Atoi(string(values[0]))
			if err != nil {
				return err
			}
			rows = append(rows, rowOf(Table(table), values[1:]))
		}
		return found.Err()
	})
	err = p.SendBatch(ctx, batch).Close()
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Table, b.Table) })
	return rows, lsn, err
}

func rowOf(table Table, values [][]byte) Row {
	row := Row{Table: table}
	for i, value := range values {
		row.Values[i] = string(value)
	}
	return row
}

// Load calls take with every row of some tables, all from one snapshot: the
// exported one that is named, or else the present.
func (p *Pool) Load(ctx context.Context, snapshot string, list []Table, take func(Row)) error {
	return pgx.BeginTxFunc(ctx, p, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		if snapshot != "" {
			if _, err := tx.Exec(ctx, "SET TRANSACTION SNAPSHOT $1", pgx.QueryExecModeSimpleProtocol, snapshot); err != nil {
				return err
			}
		}
		for _, table := range list {
			result := tx.Conn().PgConn().ExecParams(ctx, table.Select(), nil, nil, nil, nil)
			for result.NextRow() {
				take(rowOf(table, result.Values()))
			}
			if _, err := result.Close(); err != nil {
				return fmt.Errorf("read %s: %w", table, err)
			}
		}
		return nil
	})
}

// NoSuchTable reports whether PostgreSQL lacked a table that was read.
func NoSuchTable(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == "42P01"
}
