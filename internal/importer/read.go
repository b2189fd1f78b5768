package importer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/maphash"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// database is Keystone's, on either kind of server.
type database interface {
	// position returns one that any later load includes, if the server has positions.
	// It fails on a replica, whose age cannot be told, if current is set.
	position(ctx context.Context, current bool) (iam.Positions, error)
	// load reads tables from one snapshot.
	load(ctx context.Context, tables []keystone.Table, take func(keystone.Row)) error
	Close() error
}

var (
	errFrom    = errors.New("--from must be a postgres:// or mysql:// URL that names a host and a database")
	errReplica = errors.New("--follow needs the primary, since a replica cannot tell how far behind it is")
)

// open takes the URLs of keystone.conf too, whose schemes name a Python driver.
func open(from string) (database, error) {
	u, err := url.Parse(from)
	if err != nil {
		return nil, errFrom
	}
	switch u.Scheme, _, _ = strings.Cut(u.Scheme, "+"); u.Scheme {
	case "postgres", "postgresql":
		pool, err := keystone.NewPool(u.String())
		if err != nil {
			return nil, errFrom
		}
		return postgres{pool}, nil
	case "mysql", "mariadb":
		return openMariaDB(u)
	}
	return nil, errFrom
}

type postgres struct{ pool *keystone.Pool }

func (p postgres) position(ctx context.Context, current bool) (iam.Positions, error) {
	at, standby, err := p.pool.Position(ctx)
	if err == nil && standby && current {
		err = errReplica
	}
	return iam.Positions{at.Public()}, err
}

func (p postgres) load(ctx context.Context, tables []keystone.Table, take func(keystone.Row)) error {
	return p.pool.Load(ctx, "", tables, take)
}

func (p postgres) Close() error { p.pool.Close(); return nil }

type mariaDB struct{ *sql.DB }

func openMariaDB(u *url.URL) (database, error) {
	config := mysql.NewConfig()
	config.User, config.DBName, config.Logger = u.User.Username(), strings.TrimPrefix(u.Path, "/"), &mysql.NopLogger{}
	config.Passwd, _ = u.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	config.TLSConfig, config.Params = "preferred", map[string]string{"sql_mode": "'ANSI_QUOTES'"}
	for name, values := range u.Query() {
		switch name {
		case "tls":
			config.TLSConfig = values[0]
		case "charset": // it is always UTF-8
		default:
			return nil, errors.New("--from has a parameter other than tls, which is all that a mysql:// URL takes") // it may be part of a password
		}
	}
	connector, err := mysql.NewConnector(config)
	if err != nil || u.Hostname() == "" || config.DBName == "" {
		return nil, errFrom
	}
	return mariaDB{sql.OpenDB(connector)}, nil
}

func (m mariaDB) position(ctx context.Context, current bool) (iam.Positions, error) {
	var readOnly bool
	if err := m.QueryRowContext(ctx, "SELECT @@global.read_only NOT IN ('0', 'OFF')").Scan(&readOnly); err != nil || !current {
		return nil, err
	}
	// A replica need not be read-only. Unlike SHOW REPLICA STATUS, this takes no privilege.
	var name string
	var sources int
	if err := m.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves_running'").Scan(&name, &sources); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	} else if readOnly || sources > 0 {
		return nil, errReplica
	}
	return nil, nil
}

func (m mariaDB) load(ctx context.Context, tables []keystone.Table, take func(keystone.Row)) error {
	tx, err := m.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it wrote nothing
	for _, table := range tables {
		if err := loadTable(ctx, tx, table, take); err != nil {
			return fmt.Errorf("read %s: %w", table, err)
		}
	}
	return nil
}

func loadTable(ctx context.Context, tx *sql.Tx, table keystone.Table, take func(keystone.Row)) error {
	rows, err := tx.QueryContext(ctx, table.Select())
	if err != nil {
		return err
	}
	defer rows.Close()
	values := make([]sql.NullString, len(table.Columns()))
	into := make([]any, len(values))
	for i := range values {
		into[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		row := keystone.Row{Table: table}
		for i, value := range values {
			row.Values[i] = value.String
		}
		take(row)
	}
	return rows.Err()
}

// reading is all of Keystone's database at one moment.
type reading struct {
	mirror  iam.Mirror
	records map[string]iam.Record // by key
	roles   []*iam.Role
	// digest is of the records, whatever their order.
	digest     uint64
	hasCatalog bool
}

var seed = maphash.MakeSeed()

func read(ctx context.Context, db database, settings iam.Store, current bool) (_ *reading, err error) {
	// The time is taken first, so that the mirror never seems younger than it is.
	now := time.Now()
	r := &reading{mirror: iam.Mirror{ID: iam.InKeystone, AsOf: iam.InstantOf(now)}, records: make(map[string]iam.Record)}
	if r.mirror.Position, err = db.position(ctx, current); err != nil {
		return nil, err
	}
	cloud := keystone.NewCloud(settings, now, func(c iam.Change) {
		if key := schema.Key(c.Record); c.Delete {
			delete(r.records, key)
		} else {
			r.records[key] = c.Record
		}
	})
	take := func(row keystone.Row) {
		if cloud.Put(row); slices.Contains(keystone.NameTables, row.Table) {
			if user, ok := r.records[schema.Key(&iam.User{ID: row.Values[0]})].(*iam.User); ok {
				user.Name = row.Values[1]
			}
		}
	}
	if err := db.load(ctx, slices.Concat(keystone.DecisionTables, keystone.NameTables), take); err != nil {
		return nil, err
	}
	err = db.load(ctx, keystone.CatalogTables, take)
	const noSuchTable = 1146
	if failure, ok := errors.AsType[*mysql.MySQLError](err); err != nil && !keystone.NoSuchTable(err) && (!ok || failure.Number != noSuchTable) {
		return nil, err
	}
	r.hasCatalog, r.roles = err == nil, cloud.Roles()
	for key, record := range r.records {
		r.digest += maphash.String(seed, key+value(record))
	}
	for _, role := range r.roles {
		r.digest += maphash.String(seed, value(role))
	}
	return r, cloud.Err()
}

// value returns a record as it would be stored, or "" if it cannot be.
func value(record iam.Record) string {
	text, _ := schema.Value(record) // the write then says what is wrong with it
	return text
}
