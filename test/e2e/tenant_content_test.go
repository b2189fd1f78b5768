package e2e

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// actionsOf returns a workspace's trail, the earliest first.
func actionsOf(admin visitor) string {
	admin.t.Helper()
	var actions []string
	for _, e := range slices.Backward(allPages[tenant.TrailEntry](admin, "/audit?limit=4")) {
		actions = append(actions, e.Action)
	}
	return strings.Join(actions, " ")
}

// furnished makes a workspace with an email, a logo and a trail.
func (s saas) furnished(id string) visitor {
	s.t.Helper()
	owner := s.person(id + "-owner").founds(id)
	owner.ok("PATCH /workspace", fmt.Sprintf(`{"logoUrl":%q}`, onePixel))
	owner.isFurnished()
	return owner
}

func (v visitor) isFurnished() {
	v.t.Helper()
	contains(v.t, actionsOf(v), "workspace.created member.added workspace.updated")
	contains(v.t, v.ok("GET /workspace", "").body, onePixel)
	contains(v.t, v.ok("GET /members", "").body, "-owner@people.example")
}

func TestTheTrailAndTheFeed(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	ana := s.person("ana").founds("acme")
	s.person("cy").founds("other")
	cursor := allPages[tenant.FeedEntry](s.asOperator(), "/internal/events")[3].Cursor
	same(t, "a poll with nothing new", strings.TrimSpace(s.asOperator().ok("GET /internal/events?cursor="+cursor, "").body), "[]")

	ben, key := ana.admits(s.person("ben"), iam.Member), ana.key("")
	ben.refused(problem.NotPermitted, "DELETE /members/"+ana.subject, "")
	key.ok("PATCH /members/"+ben.subject, roleOf(iam.Admin))
	key.ok("PATCH /members/"+ben.subject, roleOf(iam.Admin))
	ben.invites(iam.Viewer)
	ana.ok("POST /keys/"+key.keyID+"/rotate", `{"overlapHours":0}`)
	s.apply(fmt.Sprintf(`{"kind":"user","id":%q,"delete":true}`, ben.subject))
	const since = "invite.created invite.accepted member.added key.created member.role_changed invite.created key.revoked key.rotated invite.revoked member.removed"
	same(t, "the trail", actionsOf(ana), "workspace.created member.added "+since)

	changes := allPages[tenant.TrailEntry](ana, "/audit?action=member.role_changed")
	same(t, "changes of role", len(changes), 1)
	same(t, "the change", fmt.Sprintln(changes[0].ActorEmail, changes[0].ActorKey, changes[0].TargetEmail, changes[0].Detail),
		fmt.Sprintln("ana@people.example", key.keyID, "ben@people.example", "map[previousRole:member role:admin]"))
	same(t, "who removed ben", allPages[tenant.TrailEntry](ana, "/audit?action=member.removed")[0].Actor, iam.Operator)

	ana.ok("DELETE /workspace", "")
	s.kill()
	s.restart()
	var fed []string
	for _, e := range allPages[tenant.FeedEntry](s.asOperator(), "/internal/events?limit=3&cursor="+cursor) {
		fed = append(fed, e.Action)
	}
	same(t, "the feed", strings.Join(fed, " "), since+" workspace.deleted")
	s.asOperator().refused(problem.Conflict, "GET /internal/events?cursor="+route.Cursor("4.of-another-history"), "")
}

// rowsOf counts a workspace's emails and logos in PostgreSQL.
func rowsOf(db *postgres.Server, url, workspace string) string {
	const count = `SELECT count(*) FROM (SELECT tenant FROM corbel_profiles UNION ALL SELECT tenant FROM corbel_logos) r WHERE tenant LIKE '%s@%%'`
	return strings.TrimSpace(db.Run("psql", "--no-psqlrc", "-Atc", fmt.Sprintf(count, workspace), url))
}

func TestADeletionOutlivesAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	db := postgres.Start(t)
	url := db.NewDatabase(t)
	s := serveTenants(t, "--database-url", url)
	doomed, kept := s.furnished("doomed"), s.furnished("kept")
	key := doomed.key("")

	db.Stop()
	kept.admits(s.person("ben"), iam.Viewer).is("kept viewer")
	same(t, "members during the outage", len(allPages[tenant.Member](kept, "/members")), 2)
	kept.refused(problem.Unavailable, "GET /audit", "")
	kept.refused(problem.Unavailable, "PATCH /workspace", `{"logoUrl":"https://logos.example/a"}`)
	s.fails("", "backup", filepath.Join(t.TempDir(), "backup"))
	doomed.ok("DELETE /workspace", "")
	s.kill()
	s.restart()
	key.ended()
	s.kill()

	db.Start()
	same(t, "rows before the sweep", rowsOf(db, url, "doomed"), "2")
	s.restart()
	testkit.Eventually(t, "the content is erased", func() bool { return rowsOf(db, url, "doomed") == "0" })
	kept.isFurnished()
	contains(t, actionsOf(kept), "invite.accepted")
}

func TestContentGoesFromSQLiteToPostgreSQLAndBack(t *testing.T) {
	t.Parallel()
	db := postgres.Start(t)
	url := db.NewDatabase(t)
	a := serveTenants(t)
	ana := a.furnished("acme")
	key := ana.key("")

	b := a.another("b")
	for _, voter := range []*server{a.server, b.server} {
		v := ana.on(voter)
		v.admits(a.person("guest"+freshID()).on(voter), iam.Viewer).is("acme viewer")
		v.ok("GET /members", "")
		v.ok("GET /keys", "")
		v.ok("PATCH /workspace", fmt.Sprintf(`{"name":%q}`, freshID()))
		contains(t, v.refused(problem.Unavailable, "GET /audit", ""), "CORBEL_DATABASE_URL")
		v.refused(problem.Unavailable, "PATCH /workspace", `{"logoUrl":"https://logos.example/a"}`)
	}

	for _, voter := range []*server{a.server, b.server} {
		voter.stop()
		voter.command = append(voter.command, "--database-url", url)
		voter.restart()
		a.awaitLine("moved the content to PostgreSQL")
	}
	same(t, "rows in PostgreSQL", rowsOf(db, url, "acme"), "2")
	ana.on(b.server).isFurnished()
	trail := actionsOf(ana)
	same(t, "acceptances that waited", strings.Count(trail, "invite.accepted"), 2)

	// A backup from PostgreSQL restores to SQLite, and one from SQLite does too.
	from := b.server
	for range 2 {
		file, restored := filepath.Join(t.TempDir(), "backup"), newServer(t, append([]string{"corbel", "serve"}, a.idp.flags()...)...)
		from.run("", "backup", file)
		restored.run("", "restore", "--tier-key", datadir.Dir(from.dir).TierKey(), file)
		restored.restart()
		key.on(restored).isFurnished()
		same(t, "the restored trail", actionsOf(key.on(restored)), trail)
		from = restored
	}

	from.stop()
	from.command = append(from.command, "--database-url", url)
	from.restart()
	from.awaitLine("PostgreSQL has content of its own")
	key.on(from).isFurnished()
}

// contentIn opens the server's content, given the flags of onSQLiteAndPostgres.
func (s *server) contentIn(database []string) *sql.DB {
	driver, source := "sqlite", "file:"+datadir.Dir(s.dir).Content()+"?mode=ro&_pragma=busy_timeout(30000)"
	if database != nil {
		driver, source = "pgx", database[1]
	}
	db := testkit.Must(sql.Open(driver, source))
	s.t.Cleanup(func() { db.Close() })
	return db
}

func TestAKeysLastUseGoesWithIt(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		s := serveTenants(t, database...)
		ana := s.person("ana").founds("acme")
		ben := ana.admits(s.person("ben"), iam.Member)
		kept, revoked, bens, others := ana.key(""), ana.key(""), ben.key(""), s.tenantKey("beta")
		for _, key := range []visitor{kept, revoked, bens, others} {
			key.ok("GET /me", "")
		}
		db := s.contentIn(database)
		// A voter saves the uses as it stops, and sweeps as it starts to lead.
		leaves := func(rows int) {
			t.Helper()
			s.stop()
			s.restart()
			testkit.Eventually(t, fmt.Sprint(rows, " uses are stored"), func() bool {
				var stored int
				testkit.OK(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM corbel_key_uses").Scan(&stored))
				return stored == rows
			})
		}
		leaves(4)
		revoked.ok("DELETE /keys/"+revoked.keyID, "")
		ana.ok("DELETE /members/"+ben.subject, "")
		leaves(2)
		same(t, "a live key has a last use", allPages[tenant.Key](ana, "/keys")[0].LastUsedAt != 0, true)
	})
}
