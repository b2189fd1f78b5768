package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

// evaluationTables are filled by stocks.
var evaluationTables = []string{"specs", "cases", "runs", "results", "lanes", "allowances"}

// stocks gives a workspace one of everything, and returns a scorecard that is under way.
func (s saas) stocks(gate *turnstile, workspace string) (_ visitor, card string) {
	v := s.tenantKey(workspace)
	s.run("", "tenants", "allow", workspace, "--concurrency", "1")
	v.ok("PUT /secrets/key", fmt.Sprintf(`{"value":"key-of-%s","harnesses":["held"]}`, workspace))
	v.registers("harnesses", "held", postsTo(gate.URL), `"bearerSecret":"key"`)
	v.registers("harnesses", "echo", echoes)
	v.registers("judges", "j", `"kind":"harness"`, using("harness", "echo"))
	v.registers("runtimes", "r", `"kind":"local"`)
	v.registers("datasets", "d", numberedCases(workspace, 5))
	erred(s.t, v.runs("echo", using("judge", "j"), using("runtime", "r"), onTask("\x00é")), "no verdict")
	return v, v.queuesHeld()
}

// shown is all that a workspace can read of its evaluation, but for what is under way.
func (v visitor) shown() string {
	var all strings.Builder
	for _, path := range []string{
		"/harnesses", "/judges/j/versions/latest", "/runtimes", "/datasets/d/versions/latest", "/secrets", "/runs/" + allPages[eval.Run](v, "/runs")[0].ID,
	} {
		all.WriteString(v.ok("GET "+path, "").body)
	}
	return all.String() + fmt.Sprint(answer[eval.Usage](v, "GET /usage", "").Allowance)
}

func TestABackupCarriesEvaluationToTheOtherDatabase(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		gate, old := newTurnstile(t), serveTenants(t, append(database, toMocks)...)
		old.run("", "shared", "load", "../../examples")
		acme, card := old.stocks(gate, "acme")
		gate.holds("acme0")
		gate.lets("acme0")
		gate.holds("acme1")
		before, file := acme.shown(), filepath.Join(t.TempDir(), "backup")
		old.run("", "backup", file)
		old.kill()
		gate.lets("")

		s := newServer(t, "corbel", "serve", toMocks)
		if database == nil {
			s.command = append(s.command, "--database-url", postgres.Start(t).URL("postgres"))
		}
		s.run("", "restore", "--tier-key", datadir.Dir(old.dir).TierKey(), file)
		s.restart()
		same(t, "what is restored", acme.on(s).shown(), before)
		acme.on(s).countedOnce(card, "acme", 5)
		same(t, "the secret", gate.last().header.Get("Authorization"), "Bearer key-of-acme")
	})
}

func TestDeletingAWorkspaceEndsAndErasesItsEvaluation(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		gate, s := newTurnstile(t), serveTenants(t, append(database, toMocks)...)
		acme, _ := s.stocks(gate, "acme")
		beta, card := s.stocks(gate, "beta")
		gate.holds("acme0", "beta0")
		db := s.contentIn(database)
		holdsAcme := func(table string) (found bool) {
			testkit.OK(t, db.QueryRowContext(t.Context(), "SELECT EXISTS (SELECT 1 FROM corbel_"+table+" WHERE tenant LIKE 'acme%')").Scan(&found))
			return found
		}
		for _, table := range evaluationTables {
			same(t, "rows in "+table, holdsAcme(table), true)
		}

		before := beta.shown()
		acme.ok("DELETE /workspace", "")
		gate.holds("beta0")
		testkit.Eventually(t, "its rows are erased", func() bool { return !slices.ContainsFunc(evaluationTables, holdsAcme) })
		gate.lets("")
		beta.countedOnce(card, "beta", 5)
		same(t, "another workspace", beta.shown(), before)

		s.run("", "tenants", "release", "acme")
		heir := s.tenantKey("acme")
		for _, path := range []string{"/harnesses", "/secrets", "/runs", "/scorecards"} {
			same(t, "its heir's "+path, strings.TrimSpace(heir.ok("GET "+path, "").body), "[]")
		}
		heir.refused(problem.NotFound, "GET /datasets/d", "")
	})
}

func TestOldRunsAreDeletedOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	onSQLiteAndPostgres(t, func(t *testing.T, database []string) {
		s, harness := serveTenants(t, append(database, toMocks)...), newTurnstile(t)
		acme := s.tenantKey("acme")
		acme.registers("harnesses", "echo", echoes)
		acme.registers("harnesses", "slow", postsTo(harness.URL))
		acme.registers("datasets", "d", numberedCases("c", 2))
		run, card := acme.runs("echo", onTask("t")).ID, acme.scores("echo", "d").ID
		unfinished := acme.queues("/scorecards", "slow", using("dataset", "d"))
		harness.holds("c0", "c1")
		harness.lets("c0")
		compare := "GET /scorecards/" + card + "/compare/" + path.Base(unfinished)
		acme.ok(compare, "")
		testkit.Eventually(t, "a comparison follows its scorecard", func() bool { return answer[eval.Comparison](acme, compare, "").Counts[eval.Unchanged] == 1 })
		acme.ok("GET /runs/"+run, "")

		s.stop()
		s.command = append(s.command, "--run-age", "1ms")
		s.restart()
		for _, old := range []string{"GET /runs/" + run, "GET /scorecards/" + card} {
			testkit.Eventually(t, old+" is gone", func() bool { return acme.send(old, "").status == http.StatusNotFound })
		}
		same(t, "the results of the unfinished one", len(allPages[eval.CaseResult](acme, unfinished+"/cases")), 1)
		driver, address := "sqlite", filepath.Join(s.dir, "content.db")
		if database != nil {
			driver, address = "pgx", database[1]
		}
		db := testkit.Must(sql.Open(driver, address))
		defer db.Close()
		var results int
		testkit.OK(t, db.QueryRowContext(t.Context(), `SELECT count(*) FROM corbel_results`).Scan(&results))
		same(t, "all results", results, 1)
	})
}
