package e2e

import (
	"archive/zip"
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"

	"github.com/corbel-iam/corbel/internal/datadir"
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
			saved, s := unpack(t, archive), newServer(t, "corbel", "serve")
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
			saved, s := unpack(t, archive), newServer(t, "corbel", "serve")
			s.run("", "restore", "--tier-key", datadir.Dir(filepath.Join(saved, "voter")).TierKey(), filepath.Join(saved, "backup"))
			s.restart()
			s.holdsAllOf(saved)
		})
	}
}
