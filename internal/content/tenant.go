package content

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// Tenant is the content of one tenant.
type Tenant struct {
	store *Store
	key   string
	tx    *sql.Tx
}

// Tenant returns the content under a key, such as iam.Domain.Tenant gives.
func (s *Store) Tenant(key string) Tenant { return Tenant{store: s, key: key} }

// Key returns the tenant's key.
func (t Tenant) Key() string { return t.key }

// Beside returns another tenant's content, in the same transaction if t is in one.
func (t Tenant) Beside(key string) Tenant { return Tenant{t.store, key, t.tx} }

// runner is a pool or a transaction.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// errNotText refuses what SQLite would store, and neither PostgreSQL nor a backup could then take.
var errNotText = errors.New("content holds a NUL, or is not UTF-8")

func notText(arg any) bool {
	value := reflect.ValueOf(arg)
	return value.Kind() == reflect.String && (strings.Contains(value.String(), "\x00") || !utf8.ValidString(value.String()))
}

func (t Tenant) runner(ctx context.Context, statement Statement, args []any) (runner, error) {
	reads := strings.HasPrefix(statement.text[sqlite], "SELECT")
	switch {
	case t.key == "":
		return nil, errors.New("content was asked for with no tenant")
	case !reads && slices.ContainsFunc(args, notText):
		return nil, errNotText
	case t.tx != nil:
		return t.tx, nil
	case reads:
		return t.store.reads, t.store.Ready(ctx)
	}
	return t.store.writes, t.store.Ready(ctx)
}

// Exec runs a statement with args as $2 and on, and returns how many rows it changed.
func (t Tenant) Exec(ctx context.Context, statement Statement, args ...any) (int64, error) {
	on, err := t.runner(ctx, statement, args)
	if err != nil {
		return 0, err
	}
	result, err := on.ExecContext(ctx, statement.text[t.store.dialect], append([]any{t.key}, args...)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Rows runs a statement with args as $2 and on. columns says where in a T each column goes.
func (t Tenant) Rows[T any](ctx context.Context, statement Statement, columns func(*T) []any, args ...any) ([]T, error) {
	on, err := t.runner(ctx, statement, args)
	if err != nil {
		return nil, err
	}
	return collect(columns)(on.QueryContext(ctx, statement.text[t.store.dialect], append([]any{t.key}, args...)...))
}

// Column is Rows for a statement with one column.
func (t Tenant) Column[T any](ctx context.Context, statement Statement, args ...any) ([]T, error) {
	return t.Rows(ctx, statement, func(value *T) []any { return []any{value} }, args...)
}

// Pairs is Rows for a statement whose first column is a key, and whose second is its value.
func (t Tenant) Pairs[T any](ctx context.Context, statement Statement, args ...any) (map[string]T, error) {
	type pair struct {
		key   string
		value T
	}
	rows, err := t.Rows(ctx, statement, func(p *pair) []any { return []any{&p.key, &p.value} }, args...)
	found := make(map[string]T, len(rows))
	for _, row := range rows {
		found[row.key] = row.value
	}
	return found, err
}

func collect[T any](columns func(*T) []any) func(*sql.Rows, error) ([]T, error) {
	return func(rows *sql.Rows, err error) ([]T, error) {
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		var all []T
		for rows.Next() {
			var row T
			if err := rows.Scan(columns(&row)...); err != nil {
				return nil, err
			}
			all = append(all, row)
		}
		return all, rows.Err()
	}
}

// Atomically commits all that do does to its Tenant, or none of it. do must use
// no other: SQLite has one writer, and would wait for itself. Nor may it wait for
// anything but the database: PostgreSQL ends it after five quiet seconds, or else a
// host that lost power would keep its locks until its connection timed out.
func (t Tenant) Atomically(ctx context.Context, do func(Tenant) error) error {
	if t.tx != nil {
		return do(t)
	}
	if err := t.store.Ready(ctx); err != nil {
		return err
	}
	return transact(ctx, t.store.writes, nil, func(tx *sql.Tx) error {
		if t.store.dialect == postgres {
			if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'`); err != nil {
				return err
			}
		}
		return do(Tenant{t.store, t.key, tx})
	})
}

var count = Scoped(`INSERT INTO corbel_counters AS c (tenant, name, value) VALUES ($1, $2, $3)
	ON CONFLICT (tenant, name) DO UPDATE SET value = c.value + excluded.value RETURNING value`)

// Add adds to one of the tenant's counters, and returns the sum. In a
// transaction, others who add to it wait for the commit.
func (t Tenant) Add(ctx context.Context, counter string, n int64) (int64, error) {
	sum, err := t.Column[int64](ctx, count, counter, n)
	if err != nil {
		return 0, err
	}
	return sum[0], nil
}

// eraseBatch bounds the rows that one statement deletes, so that other writes get their turn.
const eraseBatch = 2000

// Erase deletes all of a tenant's content but its events, which stay in the operator's feed.
func (s *Store) Erase(ctx context.Context, tenant string) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	tables, err := s.tables(ctx, s.reads)
	row := [...]string{sqlite: "rowid", postgres: "ctid"}[s.dialect]
	// With the plus, SQLite finds each row by its id, and does not walk all of the tenant's for each batch.
	unindexed := [...]string{sqlite: "+", postgres: ""}[s.dialect]
	for _, table := range slices.DeleteFunc(tables, func(name string) bool { return name == "corbel_events" }) {
		some := Scoped(fmt.Sprintf(`DELETE FROM %[1]s WHERE %[4]stenant = $1 AND %[2]s IN (SELECT %[2]s FROM %[1]s WHERE tenant = $1 LIMIT %[3]d)`, table, row, eraseBatch, unindexed))
		for deleted := int64(1); deleted > 0 && err == nil; {
			deleted, err = s.Tenant(tenant).Exec(ctx, some)
		}
	}
	return err
}
