package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// hasIndexed is has, by whichever answers first and then by the index, which is not used until it has a version that was met.
func (a *asker) hasIndexed(s *server, lines string) {
	a.t.Helper()
	a.version = a.present()
	a.has(lines)
	s.awaitKeystoneIndex(true)
	a.has(lines)
}

func TestTheIndexMakesUpForWhatTheStreamLeavesOut(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 3000)
	db := primaryCloudDB(t, `CREATE PUBLICATION corbel FOR ALL TABLES; ALTER ROLE streamer SET idle_in_transaction_session_timeout = 1;
		CREATE SCHEMA old; CREATE TABLE old.assignment (LIKE assignment INCLUDING ALL);
		ALTER TABLE role ALTER name SET STORAGE EXTERNAL; UPDATE role SET name = '`+long+`' WHERE id = 'k-yang';
		ALTER TABLE project ALTER name SET NOT NULL; CREATE UNIQUE INDEX by_name ON project (name)`)
	s, issuer := db.voter("--keystone-stream", asRole("streamer", db.primary))
	a := &asker{client: s.as("/service/nova"), issuer: issuer}
	s.awaitKeystoneIndex(true)
	for _, step := range [][2]string{
		{`INSERT INTO old.assignment VALUES ('UserProject', 'ann', 'far', 'k-member', false)`, "ann project:far"},
		{`ALTER TABLE project REPLICA IDENTITY FULL; UPDATE project SET name = 'Nord' WHERE id = 'north'; UPDATE project SET name = 'Sud' WHERE id = 'south'`,
			"ann project:leaf reader\nbo project:far reader"},
		{`UPDATE role SET domain_id = domain_id`, "loop project:top reader " + long + " yin"},
		{`ALTER TABLE project REPLICA IDENTITY USING INDEX by_name; DELETE FROM project WHERE id = 'leaf'`, "ann project:leaf"},
		{`TRUNCATE user_group_membership`, "bo project:mid"},
	} {
		db.exec(step[0])
		a.hasIndexed(s, step[1])
	}
	// A rewrite sends nothing, and is noticed within a second.
	db.exec(`ALTER TABLE "user" ALTER enabled TYPE boolean USING id <> 'ann'`)
	s.awaitLine("or one of its tables, has changed")
	a.hasIndexed(s, "ann project:top\noff project:top member reader")

	s.run("", "index", "off")
	db.exec(`ALTER TABLE revocation_event ENABLE ROW LEVEL SECURITY`)
	a.awaitRefusal(a.body("off", "project:top"), problem.Unavailable)
	out, _, _ := corbel(t, "", "doctor", "--data", s.dir)
	contains(t, out, "failed   no policy hides rows")
}

func TestAPromotionBeginsAnotherHistory(t *testing.T) {
	t.Parallel()
	db := smallCloudDB(t)
	either := fmt.Sprintf("postgres://writer@127.0.0.1:%d,127.0.0.1:%d/postgres?sslmode=disable&target_session_attrs=primary", db.primary.Port, db.standby.Port)
	s := serve(t, append(db.streaming(), "--keystone-primary", either, "--max-staleness", "1h", "--min-version-wait", "20ms")...)
	s.apply(ownRecords, allOfKeystone)
	a := &asker{client: s.as("/service/nova"), issuer: s.trust()}
	a.hasIndexed(s, "ann project:top member reader")

	// The standby loses its slot, and never gets the primary's last write.
	db.standby.Stop()
	lost := s.apply(`{"kind":"grant","actor":"user:ann","role_id":"member","target":"project:far"}`)
	db.primary.Stop()
	db.standby.Start()
	a.version = lost
	a.awaitRefusal(a.body("ann", "project:far"), problem.Behind)

	postgres.Exec(t, db.standby.URL("postgres"), `SELECT pg_promote()`)
	a.awaitRefusal(a.body("ann", "project:far"), problem.ForeignVersion)
	postgres.Exec(t, db.standby.URL("postgres"), `SELECT pg_switch_wal(); DELETE FROM assignment WHERE actor_id = 'ann'`)
	a.refused(post, check.CheckPath, a.body("ann", "project:far"), 409, problem.ForeignVersion)
	s.apply(`{"kind":"grant","actor":"user:bo","role_id":"reader","target":"project:top"}`)
	a.hasIndexed(s, "ann project:far\nann project:top\nbo project:top reader")
	contains(t, a.version, `-2"`)
}
