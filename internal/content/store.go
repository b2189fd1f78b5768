// Package content keeps what tenants store and no decision needs, in SQLite or
// in PostgreSQL. All of it is reached through a Tenant.
package content

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/singleflight"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	connectTimeout = 3 * time.Second
	maxConnections = 16
)

// Config says where the content is.
type Config struct {
	// URL is PostgreSQL's. With none, the content is in File.
	URL string
	// File is this node's SQLite database. Beside a URL, what it holds is moved there.
	File string
	// Alone reports whether this node is the only voter, and so may use File.
	Alone func() bool
	Log   *slog.Logger
}

// ErrUnshared refuses what needs content on a cluster that has nowhere to share it.
var ErrUnshared = problem.New(problem.Unavailable, "this needs tenant content, which several voters can share only through PostgreSQL: set CORBEL_DATABASE_URL")

// Store is the content. It connects at its first use, so that a database which
// is down holds up nothing else.
type Store struct {
	Config
	*database
	// emptied means that File was there at the start, with nothing in it.
	emptied bool
	ready   atomic.Bool
	opening singleflight.Group
}

// database is a connection to one of the two kinds of database.
type database struct {
	dialect dialect
	// SQLite takes one writer at a time, so there writes is a pool of one.
	reads, writes *sql.DB
}

// New returns a Store, which the caller must Close.
func New(config Config) (*Store, error) {
	open := func() (*database, error) { return openSQLite(config.File) }
	if config.URL != "" {
		open = func() (*database, error) { return openPostgres(config.URL) }
	}
	db, err := open()
	info, statErr := os.Stat(config.File)
	return &Store{Config: config, database: db, emptied: statErr == nil && info.Size() == 0}, err
}

func openSQLite(file string) (*database, error) {
	path, err := filepath.Abs(file)
	source := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=secure_delete(fast)"}
	reads, readsErr := sql.Open("sqlite", source.String())
	writes, writesErr := sql.Open("sqlite", source.String()+"&_txlock=immediate")
	if err := cmp.Or(err, readsErr, writesErr); err != nil {
		return nil, err
	}
	limit(reads, maxConnections)
	limit(writes, 1)
	return &database{sqlite, reads, writes}, nil
}

func openPostgres(address string) (*database, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // whose text may hold the password
		return nil, errors.New("CORBEL_DATABASE_URL or DATABASE_URL is not of the form postgres://USER:PASSWORD@HOST/DATABASE")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	pool := stdlib.OpenDB(*config)
	limit(pool, maxConnections)
	return &database{postgres, pool, pool}, nil
}

func limit(pool *sql.DB, connections int) {
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
}

// Close drops the connections.
func (db *database) Close() error { return errors.Join(db.reads.Close(), db.writes.Close()) }

// Shared reports whether every voter sees the same content.
func (s *Store) Shared() bool { return s.URL != "" || s.Alone() }

// Unused reports that the content is local, and nothing has ever been put there.
func (s *Store) Unused() bool { return s.URL == "" && !exists(s.File) }

func exists(file string) bool {
	_, err := os.Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

// createPrivate makes a file that only its owner can read, unless it exists. SQLite's others take its mode.
func createPrivate(file string) error {
	created, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return created.Close()
}

// Ready returns an error unless the content can be used.
func (s *Store) Ready(ctx context.Context) error {
	if !s.Shared() {
		return ErrUnshared
	}
	return s.open(ctx)
}

// open brings the database up to this release, once.
func (s *Store) open(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	opened := s.opening.DoChan("", func() (any, error) {
		ctx := context.WithoutCancel(ctx)
		var err error
		if s.URL == "" && s.emptied { // SQLite would take it for a new database
			err = fmt.Errorf("%s is empty: restore a backup or, to go on with no content, delete it and restart", s.File)
		} else if s.URL == "" {
			err = createPrivate(s.File)
		}
		if err == nil {
			err = s.migrate(ctx, latest)
		}
		if err == nil && s.URL != "" && exists(s.File) {
			err = s.moveIn(ctx)
		}
		s.ready.Store(err == nil)
		return nil, err
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-opened:
		if result.Err != nil {
			return fmt.Errorf("open the content store: %w", result.Err)
		}
		return nil
	}
}

// transact commits what do does, unless it fails.
func transact(ctx context.Context, pool *sql.DB, options *sql.TxOptions, do func(*sql.Tx) error) error {
	tx, err := pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after a commit
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}
