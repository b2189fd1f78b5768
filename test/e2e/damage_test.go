package e2e

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// harm returns what is left of a file's content; nil is no file.
type harm func([]byte) []byte

func halved(data []byte) []byte  { return data[:len(data)/2] }
func emptied(data []byte) []byte { return data[:0] }
func removed([]byte) []byte      { return nil }

// clipped loses the end of the last record, as a crash might have.
func clipped(data []byte) []byte { return data[:max(0, len(data)-20)] }

// flipped changes one bit near the end.
func flipped(data []byte) []byte {
	if len(data) > 20 {
		data[len(data)-20] ^= 1
	}
	return data
}

// A log may end in writes that a kill left unsynced, whose loss is no damage. So these
// harm the first write about rhea, which was acknowledged.

func cutAtRhea(data []byte) []byte {
	before, _, _ := bytes.Cut(data, []byte("rhea"))
	return before
}

func flippedAtRhea(data []byte) []byte { return bytes.Replace(data, []byte("rhea"), []byte("shea"), 1) }

// riddled changes every block of a table, and leaves its footer.
func riddled(data []byte) []byte {
	for i := 0; i < len(data)-100; i += 50 {
		data[i] ^= 1
	}
	return data
}

// damage is a harm to the files of a data folder that match a pattern.
type damage struct {
	pattern string
	harm    harm
}

func (d damage) to(t *testing.T, dir string) {
	t.Helper()
	paths := testkit.Must(filepath.Glob(filepath.Join(dir, d.pattern)))
	if len(paths) == 0 {
		t.Fatalf("no file matches %s", d.pattern)
	}
	for _, path := range paths {
		data, _ := os.ReadFile(path) // a folder can only be removed
		if data = d.harm(data); data == nil {
			testkit.OK(t, os.RemoveAll(path))
		} else {
			testkit.OK(t, os.WriteFile(path, data, 0o600))
		}
	}
}

var storeDamage = map[string]damage{
	"a short table":          {"authz/*.sst", halved},
	"a corrupt table":        {"authz/*.sst", riddled},
	"no tables":              {"authz/*.sst", removed},
	"a short log":            {"authz/*.log", cutAtRhea},
	"a corrupt log":          {"authz/*.log", flippedAtRhea},
	"no log":                 {"authz/*.log", removed},
	"a short manifest":       {"authz/MANIFEST-*", clipped},
	"a corrupt manifest":     {"authz/MANIFEST-*", flipped},
	"no mark for a manifest": {"authz/marker.manifest.*", removed},
}

// clone returns a node with a copy of the folder of s, which is not running.
func (s *server) clone(t *testing.T) *server {
	twin := newServer(t, slices.Clip(s.command)...)
	testkit.OK(t, datadir.Dir(s.dir).RemoveAdmin())
	testkit.OK(t, os.CopyFS(twin.dir, os.DirFS(s.dir)))
	return twin
}

func digests(t *testing.T, dir string) map[string][sha256.Size]byte {
	all := make(map[string][sha256.Size]byte)
	testkit.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all[path] = sha256.Sum256(testkit.Must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

// willNotStart expects a node to end with an error, and reports whether its folder is as it was.
func (s *server) willNotStart(saying ...string) (untouched bool) {
	s.t.Helper()
	before := digests(s.t, s.dir)
	s.process = spawn(s.t, s.command[0], append(s.command[1:], "--data", s.dir, "--listen", s.public, "--internal-listen", s.internal)...)
	s.endsBadly(saying...)
	return maps.Equal(before, digests(s.t, s.dir))
}

func (s *server) endsBadly(saying ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the node ends", func() bool { return !s.running() })
	if contains(s.t, s.output.String(), saying...); s.err == nil {
		s.t.Error("the node ended with no error")
	}
}

var votersAdvice = []string{"is damaged", "--svid OLD/svid --join", "corbel restore"}

func TestADamagedVoterSaysWhatToDo(t *testing.T) {
	t.Parallel()
	sound, issuer := example(t)
	sound.apply(rheaOnLab)
	nova := sound.issue("/service/nova")
	sound.stop()
	sound.restart() // which makes tables
	sound.apply(plus(rheaOnLab, "delete", "true"))
	sound.kill()
	harmed := func(t *testing.T, d damage) *server {
		s := sound.clone(t)
		d.to(t, s.dir)
		return s
	}
	for name, d := range storeDamage {
		t.Run(name, func(t *testing.T) {
			same(t, "untouched", harmed(t, d).willNotStart(votersAdvice...), true)
		})
	}
	harmed(t, damage{"authz", removed}).willNotStart(votersAdvice...)
	harmed(t, damage{"secrets/*.sst", halved}).willNotStart(votersAdvice...)
	harmed(t, damage{"FORMAT", halved}).willNotStart("FORMAT is damaged: delete it")
	harmed(t, damage{"tier.key", halved}).willNotStart("tier.key is damaged")
	harmed(t, damage{"tier.key", func(data []byte) []byte {
		key := bytes.LastIndex(data, []byte(`:"`)) + 2
		return slices.Concat(data[:key], []byte("AAAAAAAA"), data[key+8:])
	}}).willNotStart("tier.key is damaged")

	// These it does without.
	s := sound.clone(t)
	for _, d := range []damage{{"svid/svid.pem", halved}, {"FORMAT", removed}, {"*/SYNCED", flipped}, {"clock", halved}, {"logs/audit.jsonl", clipped}} {
		d.to(t, s.dir)
	}
	s.restart()
	s.with(nova).expect("no_grant", issuer.Token(sub("rhea")), "project:lab", list)
}

// manyProjects is more blocks of a table than a node reads as it starts.
func manyProjects() string {
	text, _ := bigFile()
	return strings.Join(strings.SplitN(text, "\n", 302)[:301], "\n")
}

// neverDenies asks about one of manyProjects until done, and expects each answer to allow.
func (c *client) neverDenies(token string, done func(answered bool) bool) {
	c.t.Helper()
	testkit.Eventually(c.t, "the damage has had its effect", func() bool {
		r, err := c.try(post, check.CheckPath, question(token, "project:big-200", list))
		if err == nil && r.status != http.StatusServiceUnavailable {
			contains(c.t, r.body, `"allowed":true`)
		}
		return done(r.status == http.StatusOK)
	})
}

func TestAVoterThatFindsDamageWhileItRunsIsReplaced(t *testing.T) {
	t.Parallel()
	a, issuer := example(t, "--no-index")
	nova, token := a.issue("/service/nova"), issuer.Token(sub("ada"))
	b := a.addVoter("b")
	a.addVoter("c")
	a.apply(manyProjects())
	for range 2 { // the second start has none of the tables in its cache
		a.stop()
		a.restart()
	}
	damage{"authz/*.sst", riddled}.to(t, a.dir)
	a.with(nova).neverDenies(token, func(bool) bool { return !a.running() })
	a.endsBadly(votersAdvice...)

	old := a.dir + ".old"
	testkit.OK(t, os.Rename(a.dir, old))
	a.command = append(a.command, "--svid", datadir.Dir(old).SVID(), "--join", b.internal)
	a.restart()
	a.with(nova).expect("allowed", token, "project:big-200", list)
}

func TestADamagedReplicaSeedsItself(t *testing.T) {
	t.Parallel()
	const dropped = "drops its state"
	s, issuer := example(t)
	s.apply(manyProjects())
	nova, token := s.issue("/service/nova"), issuer.Token(sub("ada"))

	running := s.addReplica("running", "--no-index")
	damage{"authz/*.sst", riddled}.to(t, running.dir)
	running.with(nova).neverDenies(token, func(answered bool) bool { return answered && strings.Contains(running.output.String(), dropped) })

	sound := s.addReplica("r")
	sound.stop()
	// It stopped cleanly, so all of its log is synced.
	for name, harm := range map[string]damage{"a corrupt table": {"authz/*.sst", riddled}, "a short log": {"authz/*.log", clipped}, "a short manifest": {"authz/MANIFEST-*", clipped}} {
		t.Run(name, func(t *testing.T) {
			r := sound.clone(t)
			for _, d := range []damage{harm, {"FORMAT", emptied}, {"svid/svid_key.pem", halved}} {
				d.to(t, r.dir)
			}
			r.start()
			r.with(nova).neverDenies(token, func(answered bool) bool { return answered })
			contains(t, r.output.String(), dropped)
		})
	}
}

func TestDamagedContentIsRefusedAndChecksGoOn(t *testing.T) {
	t.Parallel()
	sound := serveTenants(t)
	acme := sound.tenantKey("acme")
	acme.registers("harnesses", "echo", echoes)
	sound.stop()
	// Pages that are still in SQLite's own log would make up for the damage.
	db := testkit.Must(sql.Open("sqlite", datadir.Dir(sound.dir).Content()))
	_, err := db.ExecContext(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)")
	testkit.OK(t, errors.Join(err, db.Close()))
	for says, harm := range map[string]harm{"content.db is empty: restore a backup": emptied, "malformed": halved, "not a database": riddled} {
		s := sound.clone(t)
		damage{"content.db", harm}.to(t, s.dir)
		s.restart()
		acme.on(s).refused(problem.Unavailable, "GET /harnesses", "")
		s.awaitLine(says)
		acme.on(s).ok("POST /authorize", `{"operations":["app:docs:view"]}`)
	}
}

func TestADamagedBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	s.tenantKey("acme").registers("harnesses", "echo", echoes)
	whole := s.run("", "backup", "-")
	replacing := func(old, with string) harm {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for name, harm := range map[string]harm{
		"halved": halved, "clipped": clipped, "flipped": flipped, "empty": emptied,
		"a group less": replacing(`"groups":2`, `"groups":1`), "a misspelt field": replacing(`"content"`, `"contant"`), "no content": replacing(`,"content":true`, ""),
	} {
		dir := datadir.Dir(t.TempDir())
		_, stderr, err := corbel(t, string(harm([]byte(whole))), "restore", "--data", string(dir), "--tier-key", datadir.Dir(s.dir).TierKey(), "-")
		if _, absent := os.Stat(dir.Store()); err == nil || absent == nil || !strings.Contains(stderr, "backup") {
			t.Errorf("%s: got %v, %s; a state is there: %v", name, err, stderr, absent == nil)
		}
	}
}
