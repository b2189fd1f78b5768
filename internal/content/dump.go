package content

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A dump is a run of JSON values: a dumpHead, and then for each table a tableHead,
// an array for each row, and null. It is the same from either database.
type dumpHead struct {
	Schema int64 `json:"corbel_content"`
	Tables int   `json:"tables"`
}

type tableHead struct {
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
}

// Dump writes all the content, as it stood at one moment.
func (s *Store) Dump(ctx context.Context, w io.Writer) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	return s.dump(ctx, w)
}

func (db *database) dump(ctx context.Context, w io.Writer) error {
	options := &sql.TxOptions{ReadOnly: true}
	if db.dialect == postgres {
		options.Isolation = sql.LevelRepeatableRead
	}
	out := bufio.NewWriter(w)
	enc := jsontext.NewEncoder(out)
	return transact(ctx, db.reads, options, func(tx *sql.Tx) error {
		tables, err := db.tables(ctx, tx)
		head := dumpHead{Tables: len(tables)}
		err = cmp.Or(err, tx.QueryRowContext(ctx, `SELECT max(version_id) FROM corbel_schema`).Scan(&head.Schema), json.MarshalEncode(enc, &head))
		for i := 0; i < len(tables) && err == nil; i++ {
			err = dumpTable(ctx, tx, tables[i], enc)
		}
		return cmp.Or(err, out.Flush())
	})
}

func dumpTable(ctx context.Context, tx *sql.Tx, table string, enc *jsontext.Encoder) error {
	rows, err := tx.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err := cmp.Or(err, json.MarshalEncode(enc, tableHead{table, columns})); err != nil {
		return err
	}
	// Every column is a string or a whole number, and both databases take either as a string.
	row, into := make([]string, len(columns)), make([]any, len(columns))
	for i := range row {
		into[i] = &row[i]
	}
	for rows.Next() {
		if err := cmp.Or(rows.Scan(into...), json.MarshalEncode(enc, row)); err != nil {
			return err
		}
	}
	return cmp.Or(rows.Err(), enc.WriteToken(jsontext.Null))
}

// Load makes a new SQLite database from a dump.
func Load(ctx context.Context, file string, r io.Reader) (err error) {
	if err := createPrivate(file); err != nil {
		return err
	}
	db, err := openSQLite(file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.load(ctx, r)
}

var errOccupied = errors.New("the database holds content already")

// load fills a database that has no content, whole or not at all.
func (db *database) load(ctx context.Context, r io.Reader) error {
	dec := jsontext.NewDecoder(r)
	var head dumpHead
	provider, err := db.provider()
	if err := cmp.Or(err, json.UnmarshalDecode(dec, &head)); err != nil {
		return err
	}
	if sources := provider.ListSources(); head.Schema > sources[len(sources)-1].Version {
		return newerError(head.Schema, sources[len(sources)-1].Version)
	}
	// Its rows fit the schema of their day, and are migrated from there at the first use.
	if err := db.migrate(ctx, head.Schema); err != nil {
		return err
	}
	return transact(ctx, db.writes, nil, func(tx *sql.Tx) (err error) {
		for i := 0; i < head.Tables && err == nil; i++ {
			err = loadTable(ctx, tx, dec)
		}
		return err
	})
}

var columnName = regexp.MustCompile(`^[a-z_]+$`)

func loadTable(ctx context.Context, tx *sql.Tx, dec *jsontext.Decoder) error {
	var head tableHead
	if err := json.UnmarshalDecode(dec, &head); err != nil {
		return err
	}
	if !tableName.MatchString(head.Table) || slices.ContainsFunc(head.Columns, func(name string) bool { return !columnName.MatchString(name) }) {
		return errors.New("a table or a column has a name that Corbel never gives")
	}
	var occupied bool
	if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM `+head.Table+`)`).Scan(&occupied); err != nil || occupied {
		return cmp.Or(err, errOccupied)
	}
	insert := inserter{tx: tx, into: head.Table + " (" + strings.Join(head.Columns, ", ") + ")", width: len(head.Columns)}
	for {
		var row []string
		switch err := json.UnmarshalDecode(dec, &row); {
		case err != nil:
			return err
		case row == nil:
			return insert.flush(ctx)
		case len(row) != insert.width:
			return fmt.Errorf("a row of %s has %d columns", head.Table, len(row))
		}
		if err := insert.add(ctx, row); err != nil {
			return err
		}
	}
}

// inserter adds many rows with each statement.
type inserter struct {
	tx          *sql.Tx
	into        string
	width, size int
	args        []any
}

func (in *inserter) add(ctx context.Context, row []string) error {
	for _, value := range row {
		in.args, in.size = append(in.args, value), in.size+len(value)
	}
	if len(in.args) < 200 && in.size < 4<<20 {
		return nil
	}
	return in.flush(ctx)
}

func (in *inserter) flush(ctx context.Context) error {
	if len(in.args) == 0 {
		return nil
	}
	var values strings.Builder
	for i := range in.args {
		switch {
		case i%in.width > 0:
			values.WriteString(",")
		case i > 0:
			values.WriteString("),(")
		}
		values.WriteString("$" + strconv.Itoa(i+1))
	}
	_, err := in.tx.ExecContext(ctx, "INSERT INTO "+in.into+" VALUES ("+values.String()+")", in.args...)
	in.args, in.size = in.args[:0], 0
	return err
}

// moveIn moves this node's SQLite content to PostgreSQL. If that has content of
// its own, the two are never mixed, and neither is lost.
func (s *Store) moveIn(ctx context.Context) error {
	local, err := openSQLite(s.File)
	if err != nil {
		return err
	}
	if err = local.migrate(ctx, latest); err == nil {
		r, w := io.Pipe()
		var dumping sync.WaitGroup
		dumping.Go(func() { w.CloseWithError(local.dump(ctx, w)) })
		err = s.load(ctx, r)
		r.Close()
		dumping.Wait()
	}
	switch closeErr := local.Close(); {
	case errors.Is(err, errOccupied):
		s.Log.Warn("the content in this file is not in use, as PostgreSQL has content of its own: to move it there, empty that database and restart; otherwise delete the file", "file", s.File)
		return nil
	case err != nil || closeErr != nil:
		return fmt.Errorf("move %s to PostgreSQL: %w", s.File, cmp.Or(err, closeErr))
	}
	s.Log.Info("moved the content to PostgreSQL", "copy", s.File+".moved")
	return os.Rename(s.File, s.File+".moved")
}
