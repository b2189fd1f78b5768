package content

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"math"
	"regexp"
	"slices"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// latest stands for the newest version of the schema.
const latest = math.MaxInt64

// migrate brings the schema up to a version. It leaves a newer release's untouched.
func (db *database) migrate(ctx context.Context, to int64) error {
	provider, err := db.provider()
	if err != nil {
		return err
	}
	// GetVersions takes no lock, and voters that start together would all make its table.
	if _, err := provider.UpTo(ctx, to); err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err == nil && found > known {
		err = newerError(found, known)
	}
	return err
}

func newerError(found, known int64) error {
	return fmt.Errorf("the content has schema %d, and this release reads schemas up to %d: run a newer release", found, known)
}

func (db *database) provider() (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	locker, lockerErr := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err := cmp.Or(err, lockerErr); err != nil {
		return nil, err
	}
	// Ids have the type corbel_text, so that they sort by their bytes in both
	// databases, as they do in the graph. To SQLite any name with "text" in it is that.
	dialect, first := goose.DialectSQLite3, new(goose.GoFunc)
	options := []goose.ProviderOption{goose.WithTableName("corbel_schema"), goose.WithDisableGlobalRegistry(true)}
	if db.dialect == postgres {
		dialect, options = goose.DialectPostgres, append(options, goose.WithSessionLocker(locker))
		first.RunTx = func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `CREATE DOMAIN corbel_text AS TEXT COLLATE "C"`)
			return err
		}
	} else {
		first.Mode = goose.TransactionEnabled
	}
	return goose.NewProvider(dialect, db.writes, files, append(options, goose.WithGoMigrations(goose.NewGoMigration(1, first, nil)))...)
}

// tables returns the names of the tables of content that the schema has.
func (db *database) tables(ctx context.Context, tx runner) ([]string, error) {
	query := [...]string{
		sqlite:   `SELECT name FROM sqlite_schema WHERE type = 'table'`,
		postgres: `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`,
	}[db.dialect]
	names, err := collect(func(name *string) []any { return []any{name} })(tx.QueryContext(ctx, query))
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !tableName.MatchString(name) || name == "corbel_schema" }), err
}

var tableName = regexp.MustCompile(`^corbel_[a-z_]+$`)
