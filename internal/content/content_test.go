package content

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
	pgtest "github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// conformance is what either database must do. Each test gets the settings of an empty one.
var conformance = map[string]func(*testing.T, Config){
	"tenants are apart":                  tenantsAreApart,
	"every table has a tenant":           everyTableHasATenant,
	"text sorts and matches alike":       textSortsAndMatchesAlike,
	"a transaction is whole or nothing":  aTransactionIsWholeOrNothing,
	"the feed passes no event":           theFeedPassesNoEvent,
	"old events are forgotten":           oldEventsAreForgotten,
	"a dump loads into SQLite":           aDumpLoadsIntoSQLite,
	"a newer release's schema is intact": aNewerSchemaIsRefused,
}

func TestSQLite(t *testing.T) {
	for name, test := range conformance {
		t.Run(name, func(t *testing.T) { test(t, configOf(t, "")) })
	}
}

func TestPostgreSQL(t *testing.T) {
	server := pgtest.Start(t)
	for name, test := range conformance {
		t.Run(name, func(t *testing.T) { test(t, configOf(t, server.NewDatabase(t))) })
	}
	t.Run("voters migrate together", func(t *testing.T) {
		url := server.NewDatabase(t)
		var voters sync.WaitGroup
		for range 3 {
			s := open(t, configOf(t, url))
			voters.Go(func() { equal(t, s.Ready(t.Context()), nil) })
		}
		voters.Wait()
	})
	t.Run("SQLite's content moves in once", func(t *testing.T) {
		url := server.NewDatabase(t)
		for i, subject := range []string{"first", "second"} {
			config := configOf(t, "")
			local := open(t, config)
			put(t, local.Tenant("a"), subject, "x")
			testkit.OK(t, local.Close())
			config.URL = url
			equal(t, subjects(t, open(t, config).Tenant("a")), "first")
			equal(t, exists(config.File), i == 1)
		}
	})
}

func configOf(t *testing.T, url string) Config {
	return Config{URL: url, File: filepath.Join(t.TempDir(), "content.db"), Alone: func() bool { return true }, Log: testkit.Quiet}
}

func open(t *testing.T, config Config) *Store {
	s := testkit.Must(New(config))
	t.Cleanup(func() { s.Close() })
	return s
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

var (
	someTime    = iam.InstantOfMicros(1 << 50)
	putProfile  = Scoped(`INSERT INTO corbel_profiles (tenant, subject, email) VALUES ($1, $2, $3)`)
	allSubjects = Scoped(`SELECT subject FROM corbel_profiles WHERE tenant = $1 ORDER BY subject`)
)

func put(t *testing.T, in Tenant, subject, email string) {
	t.Helper()
	_, err := in.Exec(t.Context(), putProfile, subject, email)
	testkit.OK(t, err)
}

func subjects(t *testing.T, in Tenant) string {
	t.Helper()
	return strings.Join(testkit.Must(in.Column[string](t.Context(), allSubjects)), " ")
}

func idsOf(entries []Entry, err error) string {
	var ids []string
	for _, e := range testkit.Must(entries, err) {
		ids = append(ids, e.ID)
	}
	return strings.Join(ids, " ")
}

func tenantsAreApart(t *testing.T, config Config) {
	s, ctx := open(t, config), t.Context()
	a, b := s.Tenant("a"), s.Tenant("a%")
	put(t, a, "ana", "x")
	testkit.OK(t, b.Atomically(ctx, func(b Tenant) error {
		for i := range eraseBatch + 1 {
			put(t, b, fmt.Sprint(i), "x")
		}
		return b.Append(ctx, iam.Event{At: someTime, ID: "of-b"})
	}))
	equal(t, subjects(t, a), "ana")
	equal(t, idsOf(a.Trail(ctx, "", math.MaxInt64, 10)), "")
	equal(t, testkit.Must(a.Add(ctx, "n", 2))+testkit.Must(b.Add(ctx, "n", 5)), 7)
	if _, err := s.Tenant("").Column[string](ctx, allSubjects); err == nil {
		t.Error("a query ran with no tenant")
	}

	testkit.OK(t, s.Erase(ctx, b.Key()))
	equal(t, subjects(t, a)+"|"+subjects(t, b), "ana|")
	equal(t, testkit.Must(b.Add(ctx, "n", 1)), 1)
	equal(t, idsOf(s.Feed(ctx, 0, 10)), "of-b")
}

// Erase and Dump go by that column, and by the types of the rest.
func everyTableHasATenant(t *testing.T, config Config) {
	s := open(t, config)
	testkit.OK(t, s.Ready(t.Context()))
	tables := testkit.Must(s.tables(t.Context(), s.reads))
	equal(t, slices.Contains(tables, "corbel_events"), true)
	for _, table := range tables {
		rows := testkit.Must(s.reads.QueryContext(t.Context(), "SELECT * FROM "+table))
		equal(t, slices.Contains(testkit.Must(rows.Columns()), "tenant"), true)
		for _, column := range testkit.Must(rows.ColumnTypes()) {
			if kind := column.DatabaseTypeName(); !slices.Contains([]string{"TEXT", "CORBEL_TEXT", "BIGINT", "INT8"}, kind) {
				t.Errorf("%s.%s is %s, which a dump cannot carry", table, column.Name(), kind)
			}
		}
		testkit.OK(t, rows.Close())
	}
}

func textSortsAndMatchesAlike(t *testing.T, config Config) {
	a, ctx := open(t, config).Tenant("a"), t.Context()
	for subject, email := range map[string]string{"a": "A_b@x", "B": "aXb@x", "é": `100%\`, "_": `"quoted'`, "007": "1e3"} {
		put(t, a, subject, email)
	}
	for _, bad := range []string{"a\x00b", "\xff"} {
		_, err := a.Exec(ctx, putProfile, "bad", bad)
		equal(t, err, errNotText)
	}
	equal(t, subjects(t, a), "007 B _ a é")
	like := Scoped(`SELECT subject FROM corbel_profiles WHERE tenant = $1 AND lower(email) LIKE $2 ESCAPE '\'`)
	for text, want := range map[string]string{"a_B": "[a]", "%": "[é]", `\`: "[é]", "'": "[_]", "no\x00ne": "[]"} {
		equal(t, fmt.Sprint(testkit.Must(a.Column[string](ctx, like, Contains(text)))), want)
	}
	in := Scoped(`SELECT subject, email FROM corbel_profiles WHERE tenant = $1 AND subject IN (SELECT value FROM LIST($2))`)
	equal(t, fmt.Sprint(testkit.Must(a.Pairs[string](ctx, in, List([]string{"007", "7", "é", `"`})))), `map[007:1e3 é:100%\]`)
	equal(t, len(testkit.Must(a.Pairs[string](ctx, in, List(nil)))), 0)
}

func aTransactionIsWholeOrNothing(t *testing.T, config Config) {
	s, ctx, failure := open(t, config), t.Context(), errors.New("failed")
	for _, outcome := range []error{failure, nil} {
		equal(t, s.Tenant("a").Atomically(ctx, func(a Tenant) error {
			put(t, a, "ana", "x")
			put(t, a.Beside("b"), "ben", "x")
			equal(t, subjects(t, a)+"|"+subjects(t, s.Tenant("a")), "ana|")
			return outcome
		}), outcome)
		equal(t, subjects(t, s.Tenant("a"))+subjects(t, s.Tenant("b")) == "anaben", outcome == nil)
	}
}

func theFeedPassesNoEvent(t *testing.T, config Config) {
	const writers, each = 4, 25
	s, ctx := open(t, config), t.Context()
	var writing sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			for i := range 2 * each { // each event twice, as after a crash
				equal(t, s.Tenant(fmt.Sprint(w)).Append(ctx, iam.Event{At: someTime, ID: fmt.Sprint(w, "-", i/2), Action: fmt.Sprint("a", i/2%2)}), nil)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		writing.Wait()
		close(done)
	}()
	var seen []Entry
	for from, last := int64(0), false; !last; {
		select {
		case <-done:
			last = true
		default:
		}
		if seen = append(seen, testkit.Must(s.Feed(ctx, from, writers*each))...); seen != nil {
			from = seen[len(seen)-1].Seq + 1
		}
	}
	equal(t, len(seen), writers*each)
	page := testkit.Must(s.Tenant("0").Trail(ctx, "a1", math.MaxInt64, 2))
	equal(t, idsOf(page, nil)+" "+idsOf(s.Tenant("0").Trail(ctx, "", page[1].Seq, 1)), "0-23 0-21 0-20")
}

func oldEventsAreForgotten(t *testing.T, config Config) {
	s, ctx := open(t, config), t.Context()
	for i := range int64(3) {
		testkit.OK(t, s.Tenant("a").Append(ctx, iam.Event{ID: fmt.Sprint(i), At: iam.InstantOfMicros(10 + i)}))
	}
	testkit.OK(t, s.ForgetEvents(ctx, iam.InstantOfMicros(11)))
	equal(t, idsOf(s.Feed(ctx, 0, 10)), "1 2")
	testkit.OK(t, s.ForgetEvents(ctx, iam.InstantOfMicros(99)))
	equal(t, idsOf(s.Feed(ctx, 0, 10)), "2")
}

// dumpOf returns the lines of a dump, sorted, since rows have no order.
func dumpOf(t *testing.T, s *Store) (dump []byte, lines string) {
	var out bytes.Buffer
	testkit.OK(t, s.Dump(t.Context(), &out))
	return out.Bytes(), strings.Join(slices.Sorted(strings.Lines(out.String())), "")
}

func aDumpLoadsIntoSQLite(t *testing.T, config Config) {
	s, ctx := open(t, config), t.Context()
	testkit.OK(t, s.Tenant("a").Atomically(ctx, func(a Tenant) error {
		for i := range 150 {
			put(t, a, fmt.Sprintf("%03d", i), "two\nlines, \"é\"")
		}
		return a.Append(ctx, iam.Event{ID: "before", At: someTime})
	}))
	dump, want := dumpOf(t, s)
	if Load(ctx, configOf(t, "").File, bytes.NewReader(dump[:len(dump)-6])) == nil {
		t.Error("a dump that was cut short loaded")
	}
	into := configOf(t, "")
	testkit.OK(t, Load(ctx, into.File, bytes.NewReader(dump)))
	equal(t, errors.Is(Load(ctx, into.File, bytes.NewReader(dump)), errOccupied), true)
	restored := open(t, into)
	_, got := dumpOf(t, restored)
	equal(t, got, want)
	testkit.OK(t, restored.Tenant("a").Append(ctx, iam.Event{At: someTime, ID: "after"}))
	equal(t, idsOf(restored.Feed(ctx, 0, 10)), "before after")
}

func aNewerSchemaIsRefused(t *testing.T, config Config) {
	s := open(t, config)
	testkit.OK(t, s.Ready(t.Context()))
	testkit.Must(s.writes.ExecContext(t.Context(), `INSERT INTO corbel_schema (version_id, is_applied) VALUES (9999, true)`))
	dump, _ := dumpOf(t, s)
	for _, err := range []error{open(t, config).Ready(t.Context()), Load(t.Context(), configOf(t, "").File, bytes.NewReader(dump))} {
		if !strings.Contains(fmt.Sprint(err), "run a newer release") {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyItsOwnerReadsSQLite(t *testing.T) {
	config := configOf(t, "")
	put(t, open(t, config).Tenant("a"), "ana", "x")
	for _, suffix := range []string{"", "-wal"} {
		equal(t, testkit.Must(os.Stat(config.File+suffix)).Mode(), 0o600)
	}
}

func TestSeveralVotersDoNotUseSQLite(t *testing.T) {
	config := configOf(t, "")
	config.Alone = func() bool { return false }
	_, err := open(t, config).Tenant("a").Exec(t.Context(), putProfile, "ana", "x")
	equal(t, err, error(ErrUnshared))
	equal(t, len(testkit.Must(os.ReadDir(filepath.Dir(config.File)))), 0)
}

func TestAnUnboundStatementPanics(t *testing.T) {
	for _, text := range []string{
		`SELECT 1`,
		`SELECT email FROM corbel_profiles`,
		`SELECT email FROM corbel_profiles WHERE tenant = $2`,
		`SELECT email FROM corbel_profiles WHERE tenant = $10`,
		`SELECT email FROM corbel_profiles p JOIN CORBEL_LOGOS l ON true WHERE p.tenant = $1`,
		`DELETE FROM corbel_logos WHERE tenant = $1 AND digest IN (SELECT digest FROM corbel_logos)`,
		`UPDATE corbel_profiles SET tenant = $1`,
		`INSERT INTO corbel_profiles (tenant, subject, email) VALUES ($2, $1, $3)`,
		`INSERT INTO corbel_profiles (tenant, subject, email) SELECT $1, subject, email FROM corbel_profiles`,
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("no panic for %s", text)
				}
			}()
			Scoped(text)
		}()
	}
}

func FuzzLoad(f *testing.F) {
	const head = `{"corbel_content":2,"tables":1}`
	f.Add(head + `{"table":"corbel_counters","columns":["tenant","name","value"]}["a","n","1"]null`)
	f.Add(head + `{"table":"corbel_counters","columns":[]}[][]null`)
	f.Add(head + `{"table":"corbel_counters; DROP TABLE corbel_events","columns":["tenant"]}null`)
	f.Fuzz(func(t *testing.T, dump string) {
		config := configOf(t, "")
		if Load(t.Context(), config.File, strings.NewReader(dump)) == nil {
			_, err := open(t, config).Tenant("a").Column[string](t.Context(), allSubjects)
			testkit.OK(t, err)
		}
	})
}
