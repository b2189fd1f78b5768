package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

func TestAnImportLosesNothingAndMixesNoRoles(t *testing.T) {
	t.Parallel()
	url := postgres.Start(t).URL("postgres")
	postgres.Exec(t, url, smallCloud()+`INSERT INTO role VALUES ('0123456789abcdef0123456789abcdef', 'boss', '<<null>>');
		INSERT INTO assignment VALUES ('UserProject', 'fed', 'far', '0123456789abcdef0123456789abcdef', false)`)
	s := serve(t, "--keystone-database", url, "--store-timeout", "1m")
	s.apply(ownRecords, allOfKeystone)
	a := &asker{client: s.as("/service/nova"), issuer: s.trust()}
	importing := func(change string, flags ...string) (said string) {
		postgres.Exec(t, url, change)
		_, said, _ = corbel(t, "", append([]string{"import", "keystone", "--data", s.dir, "--from", url}, flags...)...)
		return said
	}

	originals := []string{`{"kind":"grant","actor":"user:ann","role_id":"reader","target":"system"`, `{"kind":"grant","actor":"user:ann","role_id":"reader","target":"project:far"`}
	s.apply(`{"kind":"domain","id":"south"}{"kind":"route","domain_id":"south","assignments":"raft"}`, strings.Join(originals, "}")+"}")
	contains(t, importing(""), "nothing is imported", `"system"`, `"project:far"`)
	a.has("ann system reader\nann project:far reader")
	s.apply(strings.Join(originals, `,"delete":true}`) + `,"delete":true}`)
	contains(t, importing(""), "answers agree")

	// A role is renamed, and another takes its name. Any domain's admin can give one a name that no record may have.
	s.apply(`{"kind":"role","id":"0123456789abcdef0123456789abcdef","name":"boss","permissions":["*:*:*"]}`)
	contains(t, importing(`UPDATE role SET name = 'retired' WHERE name = 'boss'; UPDATE role SET name = E'd\tv' WHERE id = 'k-dev';
		INSERT INTO role VALUES ('k-boss', 'boss', '<<null>>'); UPDATE role SET name = E'y\nn' WHERE id = 'k-yin'`),
		`"retired" gets a new record`, "k-dev can have no record", "answers agree")
	a.has("fed project:far retired\nbo project:mid member reader\nloop project:top reader yang")

	// Grants that were left to Corbel are no copies.
	importing(`SELECT 1`, "--identities-only")
	s.apply(originals[1] + "}")
	contains(t, importing(""), "nothing is imported", `"project:far"`)
	a.has("ann project:far reader")
	s.apply(originals[1] + `,"delete":true}`)

	// A domain goes before its user does.
	contains(t, importing(`DELETE FROM project WHERE id = 'shut'`, "--domain", "shut"), "answers agree")

	s.apply(`{"kind":"grant","actor":"group:crew","role_id":"reader","target":"project:home"}`)
	for _, table := range []string{"project", "user", "group"} {
		contains(t, importing(`CREATE TABLE kept AS TABLE "`+table+`"; TRUNCATE "`+table+`"`), "while it is being restored")
		postgres.Exec(t, url, `INSERT INTO "`+table+`" TABLE kept; DROP TABLE kept`)
	}
	a.has("bo project:home reader")
}

func TestAFollowerKeepsUp(t *testing.T) {
	t.Parallel()
	url := postgres.Start(t).URL("postgres")
	postgres.Exec(t, url, smallCloud()+`INSERT INTO "user" (id, domain_id, enabled) SELECT n, 'north', true FROM generate_series(1, 60) n`)
	s := serve(t)
	follower := spawn(t, "corbel", "import", "keystone", "--data", s.dir, "--from", url, "--follow", "--interval", "10ms")
	follower.awaitLine("answers agree")
	log := s.log("audit")
	if verifying := log[strings.Index(log, "inspect"):strings.LastIndex(log, "inspect")]; !strings.Contains(verifying, "write.committed") {
		t.Error("the mirror stood still while it was verified")
	}

	// The server comes back with another state and another SVID, and Keystone's rows are as they were.
	s.stop()
	testkit.OK(t, os.RemoveAll(s.dir))
	s.start()
	follower.awaitLine("the mirror is current again")
	contains(t, s.run("", "export"), `"name":"Ann"`)
}

func TestCorbelsOwnAPIsRefuseTheUserOfAStaleMirror(t *testing.T) {
	t.Parallel()
	s := serve(t, "--max-staleness", "1h")
	asOf := func(at time.Time) string {
		return `{"kind":"mirror","id":"keystone","as_of":"` + at.UTC().Format(time.RFC3339) + `"}`
	}
	s.apply(`{"kind":"store","id":"keystone"}{"kind":"domain","id":"north"}{"kind":"user","id":"ann","domain_id":"north"}
		{"kind":"route","domain_id":"north","identity":"raft","projects":"raft","assignments":"raft","mirrored":true}
		{"kind":"role","id":"auditor","name":"auditor","permissions":["corbel:state:read"]}
		{"kind":"grant","actor":"user:ann","role_id":"auditor","target":"system"}
		{"kind":"caller","spiffe_id":"spiffe://corbel.local/as-ann","user_id":"ann"}`, asOf(time.Now()))
	operator, bearer := s.as("/as-ann"), s.holderOf(s.trust().Token(`{"sub":"ann"}`))
	operator.ok(get, "/v4/export", "")
	bearer.ok("GET /me", "")

	s.apply(asOf(time.Now().Add(-2 * time.Hour)))
	operator.refused(get, "/v4/export", "", 503, problem.Unavailable)
	bearer.refused(problem.Unavailable, "GET /me", "")
}
