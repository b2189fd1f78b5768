package e2e

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// conform holds a node to the small cloud. change runs SQL on Keystone's tables, and returns once a asks at a version that has it.
func conform(a *asker, change func(sql string)) {
	a.has(`ann project:top member reader
		ann project:leaf reader
		ann domain:north
		ann project:unset
		ann project:far
		ann project:home
		ann project:absent
		ann project:north
		ann domain:top
		ann domain:<<keystone.domain.root>>
		bo project:top
		bo project:mid member reader
		bo project:leaf member reader
		bo project:far reader
		bo domain:south
		cy project:leaf member reader
		cy domain:south member reader
		cy project:far
		cy system reader
		fed project:mid member reader
		lapsed project:mid
		loop project:top reader yang yin
		loop project:far reader
		off project:top
		walled project:top
		ghost project:top
		idle project:top
		exempt project:top reader
		native project:home reader
		native project:top`)
	delegated := a.issuer.Token(`{"sub":"ann","delegation_context":{"project_id":"top","role_ids":["reader"]}}`)
	a.expect("allowed", delegated, "project:top", "compute:servers:list")
	a.expect("outside_delegation", delegated, "project:top", "compute:servers:delete")
	batch := fmt.Sprintf(`{"subject":{"credential":%q},"checks":[`, a.issuer.Token(sub("bo"))) +
		strings.Repeat(`{"target":{"project_id":"leaf"},"operations":[]},{"target":{"project_id":"home"},"operations":[]},`, 500) + `{"target":{"project_id":"far"},"operations":[]}]}`
	if body := a.ok(post, check.CheckPath, batch).body; strings.Count(body, `["member","reader"]`) != 500 || strings.Count(body, `["reader"]`) != 1 {
		a.t.Errorf("a batch: %.300s", body)
	}

	change(`DELETE FROM assignment WHERE actor_id = 'crew' AND inherited; DELETE FROM user_group_membership WHERE user_id = 'cy';
		UPDATE identity_provider SET authorization_ttl = 1; DELETE FROM user_option; UPDATE "user" SET enabled = true WHERE id = 'off';
		DELETE FROM implied_role WHERE prior_role_id = 'k-yin'; DELETE FROM project WHERE id = 'far';
		INSERT INTO project VALUES ('east', 'East', '<<keystone.domain.root>>', NULL, true, true), ('new', 'new', 'east', 'east', true, false);
		INSERT INTO assignment VALUES ('UserDomain', 'bo', 'east', 'k-reader', true); UPDATE assignment SET target_id = 'mid' WHERE actor_id = 'off';
		INSERT INTO revocation_event (id, issued_before, user_id) VALUES (1, '` + time.Now().UTC().Add(time.Hour).Format(time.DateTime) + `', 'ann')`)
	a.has(`bo project:mid member reader
		bo project:leaf
		bo project:far
		bo project:new reader
		cy project:mid
		fed project:mid
		exempt project:top
		off project:top
		off project:mid member reader
		loop project:top yin`)
	a.expect("credential_invalid", a.issuer.Token(sub("ann")), "project:top", "compute:servers:list")
}

func TestConformanceOnPostgreSQL(t *testing.T) {
	t.Parallel()
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint("indexed=", indexed), func(t *testing.T) {
			db := smallCloudDB(t)
			s, issuer := db.voter()
			replica := s.addReplica("r", map[bool][]string{false: db.flags(), true: db.streaming()}[indexed]...)
			dir := s.issue("/service/nova")
			a := &asker{client: replica.with(dir), issuer: issuer}
			if replica.awaitKeystoneIndex(indexed); indexed {
				db.exec("REVOKE SELECT ON assignment FROM reader") // so only the index can answer
			}
			conform(a, func(sql string) {
				db.exec(sql)
				a.version = s.with(dir).present()
			})
			contains(t, a.ok(get, "/v4/catalog", "").body, `"name":"Nova"`, "https://nova.example/%(project_id)s")
			if !indexed {
				return
			}
			// The stream is lost, and kept from coming back.
			db.exec(`GRANT SELECT ON assignment TO reader; ALTER PUBLICATION corbel DROP TABLE role`)
			replica.awaitKeystoneIndex(false)
			db.exec(`DELETE FROM assignment WHERE actor_id = 'off'`)
			a.version = s.with(dir).present()
			a.has("off project:mid\nbo project:new reader")
			out, _, err := corbel(t, "", "doctor", "--data", replica.dir)
			if contains(t, out, "failed   the publication", "CREATE PUBLICATION corbel FOR TABLE"); err == nil {
				t.Error("corbel doctor passed")
			}
			db.exec(`ALTER PUBLICATION corbel ADD TABLE role`)
			replica.awaitKeystoneIndex(true)
			a.has("off project:mid\nbo project:new reader")
			contains(t, replica.run("", "doctor"), "ok       the role cannot write", "ok       --keystone-stream answers")
		})
	}
}

func TestConformanceOnRaftAfterAnImport(t *testing.T) {
	t.Parallel()
	url := postgres.Start(t).URL("postgres")
	postgres.Exec(t, url, smallCloud())
	s := serve(t)
	s.apply(ownRecords, strings.Replace(allOfKeystone, "true", "false", 1))
	a := &asker{client: s.as("/service/nova"), issuer: s.trust()}
	_, said, err := corbel(t, "", "import", "keystone", "--data", s.dir, "--from", url)
	if contains(t, said, "in a cycle", "is orphaned", `"user:ghost"`, `"impostor"`, "90 answers agree"); err != nil {
		t.Fatal(err)
	}
	contains(t, s.run("", "export"), `"name":"Ann"`, `"id":"k-yin"`, `"type":"compute"`)
	contains(t, s.run("", "import", "keystone", "--from", url, "--dry-run"), "0 to create, 0 to update, 0 to delete")
	contains(t, s.run("", "who", "project:mid", "compute:servers:delete"), "bo", "cy", "fed")
	conform(a, func(sql string) {
		postgres.Exec(t, url, sql)
		s.run("", "import", "keystone", "--from", url)
	})

	// Now the grants are Corbel's, over identities that stay Keystone's.
	spawn(t, "corbel", "import", "keystone", "--data", s.dir, "--from", url, "--follow", "--identities-only", "--interval", "50ms").awaitLine("created")
	s.apply(`{"kind":"grant","actor":"group:crew","role_id":"reader","target":"project:new"}`)
	postgres.Exec(t, url, `INSERT INTO user_group_membership VALUES ('loop', 'crew'); DELETE FROM assignment`)
	testkit.Eventually(t, "the membership is mirrored", func() bool { return len(a.settled(a.body("loop", "project:new")).Roles) > 0 })
	a.has("loop project:top yin")
	contains(t, a.settled(a.body("loop", "project:new")).Version.String(), ",pg:")
}

func TestConformanceOnAFollowedMariaDB(t *testing.T) {
	t.Parallel()
	url, run := startMariaDB(t)
	s := serve(t)
	s.apply(ownRecords, allOfKeystone)
	a := &asker{client: s.as("/service/nova"), issuer: s.trust()}
	follower := spawn(t, "corbel", "import", "keystone", "--data", s.dir, "--from", url, "--follow", "--interval", "100ms")
	follower.awaitLine("answers agree")
	conform(a, func(sql string) {
		run("BEGIN; " + sql + "; COMMIT")
		testkit.Eventually(t, "the change is mirrored", func() bool { return len(a.settled(a.body("bo", "project:new")).Roles) > 0 })
	})
	follower.stop()
	a.client = s.addReplica("strict", "--max-staleness", "2s").with(s.issue("/service/nova"))
	a.awaitRefusal(a.body("bo", "project:new"), problem.Stale)
	a.has("native project:home reader")

	run("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = 1; START SLAVE SQL_THREAD") // which connects nowhere
	spawn(t, "corbel", "import", "keystone", "--data", s.dir, "--from", url, "--follow").awaitLine("needs the primary")
}

func TestKeystonesOwnAnswersFromItsTables(t *testing.T) {
	t.Parallel()
	answers, rows, tables := reference(t, "keystone/roles.jsonl"), reference(t, "keystone/rows.json"), reference(t, "keystone/schema.sql")
	db := newCloudDB(t, func(url string) {
		tables += "SET session_replication_role = replica;" // so the order of the tables does not matter
		for table, list := range parse[map[string]jsontext.Value](rows) {
			tables += fmt.Sprintf("INSERT INTO %q SELECT * FROM json_populate_recordset(NULL::%[1]q, $rows$%s$rows$);", table, list)
		}
		postgres.Exec(t, url, tables)
	})
	s, issuer := db.voter()
	s.apply(`{"kind":"store","id":"keystone","all_domains":true}`)
	indexed, dir := s.addReplica("r", db.streaming()...), s.issue("/service/nova")
	indexed.awaitKeystoneIndex(true)
	agree := func(c *client) {
		tokens, count := make(map[string]string), 0
		for text := range strings.Lines(answers) {
			want := parse[struct {
				User   string   `json:"user_id"`
				Target string   `json:"target"`
				Roles  []string `json:"roles"`
			}](text)
			if count++; tokens[want.User] == "" {
				tokens[want.User] = issuer.Token(sub(want.User))
			}
			if got := c.settled(question(tokens[want.User], want.Target)).Roles; !slices.Equal(got, want.Roles) {
				t.Errorf("got %q for %s", got, text)
			}
		}
		if count != 3300 {
			t.Errorf("there are %d answers", count)
		}
	}
	agree(s.with(dir))
	agree(indexed.with(dir))
	// The real schema's types take a write too.
	grant := `{"kind":"grant","actor":"user:%s","role_id":"reader","target":"domain:default","reach":"subtree"}`
	user := parse[struct {
		User []iam.User `json:"user"`
	}](strings.ReplaceAll(rows, `"enabled"`, `"on"`)).User[0].ID
	contains(t, s.run(fmt.Sprintf(grant, user), "apply", "--dry-run", "-"), "0 to delete")
	s.run("", "import", "keystone", "--from", asRole("reader", db.standby))
	db.standby.Stop()
	agree(s.with(dir))
}

func TestAStandbyIsHonestAboutItsAge(t *testing.T) {
	t.Parallel()
	db := smallCloudDB(t)
	s, issuer := db.voter("--max-staleness", "1h", "--min-version-wait", "20ms")
	dir := s.issue("/service/nova")
	patient := s.addReplica("patient", append(db.streaming(), "--max-staleness", "1h", "--min-version-wait", "20ms")...)
	patient.awaitKeystoneIndex(true)
	a := &asker{client: patient.with(dir), issuer: issuer}
	strict := &asker{client: s.addReplica("strict", db.flags("--max-staleness", "2s")...).with(dir), issuer: issuer}
	strict.has("ann project:top member reader")

	postgres.Exec(t, db.standby.URL("postgres"), `SELECT pg_wal_replay_pause(); DO $$ BEGIN WHILE pg_get_wal_replay_pause_state() <> 'paused' LOOP END LOOP; END $$`)
	a.version = s.apply(`{"kind":"grant","actor":"user:ann","role_id":"member","target":"project:far"}`)
	contains(t, a.version, ",pg:")
	a.refused(post, check.CheckPath, a.body("ann", "project:far"), 503, problem.Behind)
	a.has("native project:home reader")
	strict.awaitRefusal(strict.body("ann", "project:top"), problem.Stale)
	postgres.Exec(t, db.standby.URL("postgres"), `SELECT pg_wal_replay_resume()`)
	a.has("ann project:far member reader")
	strict.has("ann project:top member reader")
	a.version = `{"assignment":"pg:0/1@elsewhere-1"}`
	a.refused(post, check.CheckPath, a.body("ann", "project:far"), 409, problem.ForeignVersion)

	// The standby replays a lock that the primary holds, and so stops answering.
	hasty := &asker{client: s.addReplica("hasty", db.flags("--store-timeout", "300ms")...).with(dir), issuer: issuer}
	hasty.has("ann project:top member reader")
	locker := testkit.Must(pgx.Connect(t.Context(), db.primary.URL("postgres")))
	testkit.Must(locker.Exec(t.Context(), "BEGIN; LOCK TABLE assignment"))
	db.exec("DELETE FROM endpoint") // a commit sends the lock on
	testkit.Eventually(t, "the standby has the lock", func() bool {
		return strings.Contains(db.standby.Run("psql", db.standby.URL("postgres"), "-c", "SELECT mode FROM pg_locks WHERE relation = 'assignment'::regclass"), "AccessExclusiveLock")
	})
	hasty.refused(post, check.CheckPath, hasty.body("ann", "project:top"), 503, problem.Unavailable)
	hasty.has("native project:home reader")
	testkit.OK(t, locker.Close(t.Context()))
	db.exec("DELETE FROM service")
	hasty.has("ann project:top member reader")

	db.primary.Stop()
	strict.awaitRefusal(strict.body("ann", "project:top"), problem.Stale)
	strict.has("native project:home reader")
	a.version = ""
	cold := &asker{client: s.addReplica("cold", db.flags("--max-staleness", "1h")...).with(dir), issuer: issuer}
	for _, each := range []*asker{a, cold} {
		each.has("ann project:far member reader")
		testkit.Eventually(t, "the lag shows the outage", func() bool { return each.settled(each.body("ann", "project:far")).LagMS > 2000 })
	}

	db.standby.Stop()
	for _, each := range []*asker{a, cold} {
		each.awaitRefusal(each.body("ann", "project:far"), problem.Unavailable)
		each.has("native project:home reader")
	}
	s.apply(`{"kind":"user","id":"newcomer","domain_id":"own"}`)
	out, _, _ := corbel(t, "", "doctor", "--data", s.dir)
	if contains(t, out, "failed   --keystone-database answers"); strings.Contains(out+s.output.String()+patient.output.String(), "hunter2") {
		t.Error("a password was printed")
	}
	db.standby.Start()
	cold.has("ann project:far member reader")
}

func TestRoutingKeepsTheStoresApart(t *testing.T) {
	t.Parallel()
	db := smallCloudDB(t)
	s, issuer := db.voter()
	a := &asker{client: s.as("/service/nova"), issuer: issuer}
	rejects := func(cause string, records ...string) {
		t.Helper()
		_, stderr, _ := corbel(t, strings.Join(records, "\n"), "apply", "--data", s.dir, "-")
		contains(t, stderr, cause)
	}
	s.apply(`{"kind":"group","id":"twin","domain_id":"own"}`, `{"kind":"grant","actor":"group:twin","role_id":"member","target":"project:home"}`)
	db.exec(`INSERT INTO project VALUES ('own', 'x', '<<keystone.domain.root>>', NULL, true, true), ('squat', 'x', 'own', 'own', true, false),
			('home', 'x', 'north', 'north', true, false), ('cellar', 'x', 'north', 'home', true, false);
		INSERT INTO "user" (id, domain_id, enabled) VALUES ('native', 'north', true), ('corbel-operator', 'north', true), ('lodger', 'own', true), ('inside', '_corbel', true);
		INSERT INTO "group" VALUES ('twin', 'north', 'twin'); INSERT INTO user_group_membership VALUES ('bo', 'twin'), ('native', 'crew');
		INSERT INTO assignment SELECT 'UserProject', a, t, 'k-member', false FROM unnest('{native,corbel-operator,lodger,inside,ann}'::text[]) a, unnest('{mid,home,squat,cellar}'::text[]) t`)
	a.version = a.present()
	a.has(`ann project:mid member reader
		ann project:home
		ann project:squat
		ann project:cellar
		bo project:home
		native project:mid
		native project:home reader
		corbel-operator project:mid
		lodger project:mid
		inside project:mid`)
	rejects("cannot have two origins", `{"kind":"user","id":"ann","domain_id":"own"}`)
	rejects("cannot have two origins", `{"kind":"domain","id":"south"}`)
	rejects("origin never changes", `{"kind":"route","domain_id":"own"}`)
	rejects("kept for Keystone's domains", `{"kind":"domain","id":"default","workspace":{}}`)
	rejects("not one of Keystone's", `{"kind":"grant","actor":"user:native","role_id":"reader","target":"project:top"}`)
	rejects("do not expire", `{"kind":"grant","actor":"user:ann","permission":"*:*:list","target":"project:top"}`)
	rejects("no write spans two stores", `{"kind":"grant","actor":"user:bo","role_id":"reader","target":"project:top"}`, `{"kind":"domain","id":"more"}`)
	rejects("does not exist", `{"kind":"grant","actor":"user:nobody","role_id":"reader","target":"system"}`)

	// Grants in Raft over Keystone's identities: a global reader, and a domain whose assignments are Corbel's.
	a.version = s.apply(`{"kind":"grant","actor":"user:fed","role_id":"reader","target":"system","reach":"subtree"}`,
		`{"kind":"domain","id":"south"}`, `{"kind":"route","domain_id":"south","assignments":"raft"}`,
		`{"kind":"grant","actor":"group:crew","role_id":"member","target":"project:far"}`)
	a.has(`fed project:top reader
		fed project:home reader
		bo project:far member reader
		loop project:far
		ann project:top member reader`)
	contains(t, s.run("", "check", "fed", "project:top"), "user fed\n", "project top (not in Raft)")
	rejects("origin never changes", `{"kind":"store","id":"keystone","delete":true}`)
	rejects("cannot move", `{"kind":"user","id":"fed","domain_id":"own"}`)
	contains(t, s.run("", "explain", "bo", "project:leaf", "compute:servers:delete"), "crew", "dev")
	operator := s.as("/corbel/operator/me")
	operator.refused(post, check.WhoPath, `{"target":{"project_id":"top"},"operation":"compute:servers:list"}`, 400, problem.BadRequest)
	operator.refused(post, check.WhoPath, `{"target":{"project_id":"home"},"operation":"compute:servers:list"}`, 400, problem.BadRequest)
	operator.refused(post, check.WherePath, `{"subject":{"sub":"ann"},"operation":"compute:servers:list"}`, 400, problem.BadRequest)
	contains(t, operator.ok(post, check.WherePath, `{"subject":{"sub":"native"},"operation":"compute:servers:list"}`).body, "project:home")
	a.expect("allowed", s.mint("bo"), "project:far", "compute:servers:delete")

	db.exec(`DELETE FROM user_group_membership WHERE user_id = 'bo'; UPDATE "user" SET enabled = false WHERE id = 'fed'`)
	a.version = a.present()
	a.has("bo project:far\nfed project:home")
	a.version = s.apply(`{"kind":"grant","actor":"user:ann","role_id":"k-member","target":"project:top","delete":true}`,
		`{"kind":"grant","actor":"user:bo","role_id":"reader","target":"domain:north","reach":"subtree"}`)
	a.has("ann project:top\nbo domain:north reader\nbo project:leaf reader")

	// A revocation outlasts the placeholder that it was written with.
	revoked := a.issuer.Token(sub("exempt"))
	a.expect("allowed", revoked, "project:top", "compute:servers:list")
	s.apply(`{"kind":"revocation","user_id":"exempt","issued_before":"` + time.Now().UTC().Add(time.Second).Format(time.RFC3339) + `"}`)
	s.apply(`{"kind":"user","id":"exempt","delete":true}`)
	a.expect("credential_invalid", revoked, "project:top", "compute:servers:list")

	// One domain moves, and its users keep what they hold in the others.
	db.exec(`INSERT INTO assignment VALUES ('UserProject', 'cy', 'top', 'k-reader', false)`)
	s.apply(`{"kind":"grant","actor":"group:crew","role_id":"member","target":"project:far","delete":true}`)
	s.run("", "import", "keystone", "--from", asRole("reader", db.primary), "--domain", "south")
	a.version = a.present()
	a.has("cy project:top reader\ncy project:mid member reader\ncy system reader\ncy domain:south member reader\nloop project:far reader")
	if got := parse[admin.Answer](a.ok(post, check.CheckPath, a.body("native", "project:home")).body); len(got.Version.Assignment) != 1 {
		t.Errorf("a request of Raft's alone has the version %s", got.Version)
	}
}
