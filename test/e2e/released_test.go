package e2e

import (
	"archive/zip"
	"crypto/ed25519"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// unpack returns a folder of what a release stored, as testdata/released/make.sh
// saves it. The nodes' SVIDs in it have expired.
func unpack(t *testing.T, archive string) string {
	files, dir := testkit.Must(zip.OpenReader(archive)), t.TempDir()
	defer files.Close()
	testkit.OK(t, os.CopyFS(dir, files))
	return dir
}

// holdsAllOf expects a voter to have a release's state, and to issue tokens on it.
func (s *server) holdsAllOf(saved string) {
	s.t.Helper()
	if got, want := s.run("", "export"), string(testkit.Must(os.ReadFile(filepath.Join(saved, "export.jsonl")))); got != want {
		s.t.Errorf("the export is\n%s\nand was\n%s", got, want)
	}
	issuer, heat := testkit.NewIssuer("https://id.example"), s.as("/service/heat")
	issuer.Key = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	heat.expect("allowed", issuer.Token(sub("milo")), "project:web-staging", "os_compute_api:servers:delete")
	heat.expect("allowed", issuer.Token(sub("rhea")), "project:billing", remove)
	heat.expect("no_grant", issuer.Token(sub("rhea")), "project:web", remove)
	heat.expect("credential_invalid", issuer.Token(`{"sub":"ada","jti":"stolen"}`), "system", list)
	heat.expect("credential_invalid", issuer.Token(sub("mara"), "iat"), "project:web", list)

	for _, jwt := range []string{s.mint("rhea"), s.outside().exchange(issuer.Token(sub("rhea"))), heat.obtain(redemptionOf("nightly")).AccessToken} {
		heat.expect("allowed", jwt, "project:web", list)
	}
	newFeedReader(s.issue("/service/nova")).expect(heat, 1, "mara stolen")

	if key, err := os.ReadFile(filepath.Join(saved, "key")); err == nil { // the first release had no tenants
		s.holderOf(strings.TrimSpace(string(key))).holdsItsContent()
	}
}

// holdsItsContent expects all that make.sh gave a workspace.
func (v visitor) holdsItsContent() {
	v.t.Helper()
	runs, cards := allPages[eval.Run](v, "/runs"), allPages[eval.Scorecard](v, "/scorecards")
	if len(runs) != 1 || len(cards) != 1 {
		v.t.Fatalf("there are %d runs and %d scorecards", len(runs), len(cards))
	}
	contains(v.t, v.ok("GET /runs/"+runs[0].ID, "").body, `"naïve"`, `"output":"NAÏVE"`)
	contains(v.t, v.ok("GET /scorecards/"+cards[0].ID+"/cases", "").body, `"output":"CAFÉ"`)
	same(v.t, "the old specs, run again", v.scores("shout", "words").Summary, eval.Summary{Total: 1, Passed: 1})

	site := newTurnstile(v.t)
	site.lets("")
	v.registers("harnesses", "site", postsTo(site.URL), `"bearerSecret":"token"`)
	v.runs("site", onTask("hello"))
	same(v.t, "the secret", site.last().header.Get("Authorization"), "Bearer kept-secret")
}

func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	archives := testkit.Must(filepath.Glob(filepath.Join("testdata", "released", "*.zip")))
	if len(archives) == 0 {
		t.Fatal("no release's data is here")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive)+" folders", func(t *testing.T) {
			t.Parallel()
			saved, s := unpack(t, archive), newServer(t, "corbel", "serve", toMocks)
			s.dir = filepath.Join(saved, "voter")
			s.restart()
			s.holdsAllOf(saved)

			replica := s.newReplica("old", s.internal)
			replica.dir = filepath.Join(saved, "replica")
			replica.restart()
			replica.with(s.issue("/service/nova")).eventually(true, s.mint("rhea"), "project:web")
		})
		t.Run(filepath.Base(archive)+" backup", func(t *testing.T) {
			t.Parallel()
			saved, s := unpack(t, archive), newServer(t, "corbel", "serve", toMocks)
			s.run("", "restore", "--tier-key", datadir.Dir(filepath.Join(saved, "voter")).TierKey(), filepath.Join(saved, "backup"))
			s.restart()
			s.holdsAllOf(saved)
		})
	}
}
