package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

const (
	allOfKeystone = `{"kind":"store","id":"keystone","all_domains":true,"disable_user_account_days_inactive":90}`
	// ownRecords is operations, the permissions of Keystone's roles, and a domain of Corbel's own.
	ownRecords = `{"kind":"operation","name":"compute:servers:list"}
		{"kind":"operation","name":"compute:servers:delete"}
		{"kind":"role","id":"reader","name":"reader","permissions":["*:*:list"]}
		{"kind":"role","id":"member","name":"member","implies":["reader"],"permissions":["compute:*:*"]}
		{"kind":"domain","id":"own"}
		{"kind":"project","id":"home","domain_id":"own"}
		{"kind":"user","id":"native","domain_id":"own"}
		{"kind":"grant","actor":"user:native","role_id":"reader","target":"project:home"}`
	cloudRoles = `CREATE ROLE reader LOGIN; CREATE ROLE streamer LOGIN REPLICATION; CREATE ROLE writer LOGIN;
		GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader, writer; GRANT INSERT, DELETE ON assignment TO writer;`
)

func smallCloud() string { return string(testkit.Must(os.ReadFile("testdata/keystone/tables.sql"))) }

// cloudDB is Keystone's database: a primary, and a standby of it.
type cloudDB struct {
	t                *testing.T
	primary, standby *postgres.Server
}

func newCloudDB(t *testing.T, fill func(url string)) *cloudDB {
	db := &cloudDB{t: t, primary: postgres.Start(t, "wal_level=logical"), standby: postgres.New(t, "wal_level=logical", "hot_standby_feedback=on")}
	// In CI an older server fails below, as a missing one does.
	if os.Getenv("CI") == "" && strings.Contains(db.primary.Run("psql", "--no-psqlrc", db.primary.URL("postgres"), "-Atc",
		"SELECT 'too old' WHERE current_setting('server_version_num')::int < 160000"), "too old") {
		t.Skip("decoding on a standby needs PostgreSQL 16")
	}
	fill(db.primary.URL("postgres"))
	db.exec(cloudRoles + `GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO writer; CREATE PUBLICATION corbel FOR TABLE ` + keystone.List(keystone.DecisionTables))
	db.standby.Run("pg_basebackup", "-d", db.primary.URL("postgres"), "-D", db.standby.Data, "-R", "-N", "-c", "fast")
	db.standby.Start()
	return db
}

func smallCloudDB(t *testing.T) *cloudDB {
	return newCloudDB(t, func(url string) { postgres.Exec(t, url, smallCloud()) })
}

// primaryCloudDB is the small cloud with no standby, so that a node sees each write at once.
func primaryCloudDB(t *testing.T, more string) *cloudDB {
	primary := postgres.Start(t, "wal_level=logical")
	postgres.Exec(t, primary.URL("postgres"), smallCloud()+cloudRoles+more)
	return &cloudDB{t, primary, primary}
}

func (db *cloudDB) exec(statements string) {
	postgres.Exec(db.t, db.primary.URL("postgres"), statements)
}

func asRole(role string, s *postgres.Server) string {
	return strings.Replace(s.URL("postgres"), "postgres@", role+":hunter2@", 1)
}

// flags returns those of a node that reads the standby.
func (db *cloudDB) flags(more ...string) []string {
	return append([]string{"--keystone-database", asRole("reader", db.standby), "--store-timeout", "1m"}, more...)
}

func (db *cloudDB) streaming() []string {
	return db.flags("--keystone-stream", asRole("streamer", db.standby))
}

func (db *cloudDB) voter(flags ...string) (*server, *testkit.Issuer) {
	s := serve(db.t, db.flags(append(flags, "--keystone-primary", asRole("writer", db.primary))...)...)
	s.apply(ownRecords, allOfKeystone)
	return s, s.trust()
}

// present returns the version that includes all that the primary has.
func (c *client) present() string {
	return string(parse[written](c.ok(get, "/v4/keystone/position", "").body).Version)
}

func (s *server) awaitKeystoneIndex(on bool) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("Keystone's index is on: ", on), func() bool {
		return strings.Contains(s.run("", "status"), `"index":`+fmt.Sprint(on)+`}}`)
	})
}

// settled asks until there is an answer, through any refusal that passes.
func (c *client) settled(body string) (answer admin.Answer) {
	c.t.Helper()
	testkit.Eventually(c.t, "a check is answered", func() bool {
		r := c.do(post, check.CheckPath, body)
		if r.status == http.StatusOK {
			answer = parse[admin.Answer](r.body)
		} else if r.status != http.StatusServiceUnavailable {
			c.t.Fatalf("%d %s", r.status, r.body)
		}
		return r.status == http.StatusOK
	})
	return answer
}

func (c *client) awaitRefusal(body string, code problem.Code) {
	c.t.Helper()
	testkit.Eventually(c.t, "a check is refused as "+string(code), func() bool {
		return strings.Contains(c.do(post, check.CheckPath, body).body, `"code":"`+string(code)+`"`)
	})
}

// asker asks one node for roles, at or past a version.
type asker struct {
	*client
	issuer  *testkit.Issuer
	version string
}

func (a *asker) body(user, target string, operations ...string) string {
	body := question(a.issuer.Token(sub(user)), target, operations...)
	if a.version == "" {
		return body
	}
	return plus(body, "min_version", a.version)
}

// has takes lines of a user, a target, and the roles there.
func (a *asker) has(lines string) {
	a.t.Helper()
	for text := range strings.Lines(strings.TrimSpace(lines)) {
		want := strings.Fields(text)
		got := a.settled(a.body(want[0], want[1], "compute:servers:list", "compute:servers:delete"))
		if !slices.Equal(got.Roles, want[2:]) || got.Results["compute:servers:list"].Allowed != slices.Contains(want, "reader") ||
			got.Results["compute:servers:delete"].Allowed != slices.Contains(want, "member") {
			a.t.Errorf("%s: got %+v", want, got)
		}
	}
}

// startMariaDB returns the URL of a database with the small cloud, and a way to change it.
func startMariaDB(t *testing.T) (url string, run func(string)) {
	need(t, "mariadbd")
	dir, port := t.TempDir(), testkit.FreePort(t)
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if out, err := exec.CommandContext(t.Context(), "mariadb-install-db", append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	spawn(t, "mariadbd", append(common, "--bind-address=127.0.0.1", "--server-id=2", fmt.Sprint("--port=", port), "--socket="+filepath.Join(dir, "s"))...).awaitLine("ready for connections")
	db := testkit.Must(sql.Open("mysql", fmt.Sprintf("root@tcp(127.0.0.1:%d)/?multiStatements=true&sql_mode=ANSI_QUOTES", port)))
	t.Cleanup(func() { _ = db.Close() })
	run = func(statements string) {
		testkit.Must(db.ExecContext(t.Context(), "CREATE DATABASE IF NOT EXISTS keystone; USE keystone; "+statements))
	}
	run(smallCloud())
	return fmt.Sprintf("mysql+pymysql://root@127.0.0.1:%d/keystone?charset=utf8", port), run
}
