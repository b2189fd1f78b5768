package system

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// Postgres is a throwaway PostgreSQL for the peers.
type Postgres struct {
	addr     netip.AddrPort
	password string
}

// StartPostgres creates a cluster in dir, an empty folder that any account can reach, and starts it.
func StartPostgres(ctx context.Context, group *proc.Group, dir string) (*Postgres, error) {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	account, err := proc.Unprivileged()
	if err != nil {
		return nil, err
	}
	pg := &Postgres{addr: addrs[0], password: rand.Text()}
	data, passwordFile := filepath.Join(dir, "data"), filepath.Join(dir, "password")
	if err := os.WriteFile(passwordFile, []byte(pg.password), 0o600); err != nil {
		return nil, err
	}
	if account != nil {
		uid, gid := int(account.Uid), int(account.Gid)
		if err := errors.Join(os.Chown(passwordFile, uid, gid), os.Chown(dir, uid, gid)); err != nil {
			return nil, err
		}
	}
	if err := group.Run(ctx, proc.Command{Name: "initdb", Program: "initdb", As: account, Args: []string{
		"--pgdata", data, "--username", "bench", "--pwfile", passwordFile, "--auth", "scram-sha-256",
		"--encoding", "UTF8", "--locale", "C", "--no-sync",
	}}); err != nil {
		return nil, err
	}
	// Nothing is written once the peers are loaded, so durability would only slow the loading.
	_, err = group.Serve(ctx, proc.Command{Name: "postgres", Program: "postgres", As: account, StopSignal: syscall.SIGINT, Args: []string{
		"-D", data, "-h", pg.addr.Addr().String(), "-p", fmt.Sprint(pg.addr.Port()), "--unix_socket_directories=",
		"--shared_buffers=1GB", "--max_connections=200", "--max_wal_size=4GB", "--track_commit_timestamp=on",
		"--fsync=off", "--full_page_writes=off", "--autovacuum=off", "--wal_level=logical",
	}}, func(ctx context.Context) error { return pg.exec(ctx, "postgres", "SELECT 1") })
	return pg, err
}

func (pg *Postgres) uri(database string) string {
	return fmt.Sprintf("postgres://bench:%s@%s/%s?sslmode=disable", pg.password, pg.addr, database)
}

// create makes a database and returns its URI.
func (pg *Postgres) create(ctx context.Context, database string) (string, error) {
	return pg.uri(database), pg.exec(ctx, "postgres", "CREATE DATABASE "+database)
}

// settle gives the planner its statistics and leaves no background work for the timed rounds.
func (pg *Postgres) settle(ctx context.Context, database string) error {
	return errors.Join(pg.exec(ctx, database, "VACUUM ANALYZE"), pg.exec(ctx, database, "CHECKPOINT"))
}

func (pg *Postgres) exec(ctx context.Context, database, statement string) error {
	return pg.with(ctx, database, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statement)
		return err
	})
}

func (pg *Postgres) with(ctx context.Context, database string, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, pg.uri(database))
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(ctx))
}
