package e2e

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var groupings = map[string][]string{"two groups": nil, "a single group": {"--single-group"}}

func TestARestoreBeginsANewHistory(t *testing.T) {
	t.Parallel()
	for name, flags := range groupings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, issuer := example(t, flags...)
			replica, nova, token := old.addReplica("r"), old.issue("/service/nova"), issuer.Token(sub("rhea"))
			seeded := old.newReplica("seeded", old.internal, "--max-staleness", "5m")
			file, staleKey := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "stale.key")
			key := datadir.Dir(old.dir).TierKey()
			testkit.OK(t, os.WriteFile(staleKey, testkit.Must(os.ReadFile(key)), 0o600))
			old.run("", "secrets", "rotate-key")
			export := old.run("", "export")
			old.run("", "backup", file)
			lost := old.apply(rheaOnLab)
			replica.with(nova).eventually(true, token, "project:lab")
			old.kill()

			seeded.run("", "restore", "--replica", file)
			seeded.restart()
			seeded.with(nova).expect("allowed", token, "project:web", list)

			s := newServer(t, "corbel", "serve")
			s.internal = old.internal
			backup, cut := testkit.Must(os.ReadFile(file)), filepath.Join(t.TempDir(), "cut")
			testkit.OK(t, os.WriteFile(cut, backup[:len(backup)-20], 0o600))
			s.fails("read the backup", "restore", "--tier-key", key, cut)
			s.fails("not a Corbel backup", "restore", "--tier-key", key, key)
			s.fails("does not go with this backup", "restore", "--tier-key", staleKey, file)
			s.fails("give --tier-key", "restore", file)
			s.run("", "restore", "--tier-key", key, file)
			s.fails("holds a state already", "restore", "--tier-key", key, file)
			s.fails("first start takes no --join", "serve", "--join", old.internal, "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0")
			s.restart()
			if got := s.run("", "export"); got != export {
				t.Errorf("restored\n%s\nfrom\n%s", got, export)
			}
			s.addVoter("second").issue("/signed/by/the/same/ca")

			s.apply(`{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:billing"}`)
			for _, node := range []*server{s, replica, seeded} {
				c := node.with(nova)
				c.eventually(true, token, "project:billing")
				c.expect("no_grant", token, "project:lab", list)
				c.refused(post, check.CheckPath, plus(question(token, "system"), "min_version", lost), 409, problem.ForeignVersion)
			}
		})
	}
}

func TestTheWayBackFromLostQuorum(t *testing.T) {
	t.Parallel()
	a, issuer := example(t)
	b, replica := a.addVoter("b"), a.addReplica("r")
	nova, token := replica.with(a.issue("/service/nova")), issuer.Token(sub("rhea"))
	a.apply(rheaOnLab)
	a.kill()
	b.fails("in use by another server", "cluster", "recover", "--yes")
	b.kill()
	b.fails("give --yes", "cluster", "recover")
	b.run("", "cluster", "recover", "--yes")
	b.restart()
	contains(t, b.run("", "export"), `"target":"project:lab"`)
	b.apply(`{"kind":"grant","actor":"user:rhea","role_id":"reader","target":"project:billing"}`)
	nova.eventually(true, token, "project:billing")
	b.issue("/the/secrets/are/back/too")

	a.start()
	<-a.exited
	contains(t, a.output.String(), "history has been replaced")
}

func TestAVoterPutBackFromACopyLeavesNoReplicaAstray(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	replica, token, copied := s.addReplica("r"), issuer.Token(sub("rhea")), t.TempDir()
	nova := replica.with(s.issue("/service/nova"))
	s.stop()
	testkit.OK(t, os.CopyFS(copied, os.DirFS(s.dir)))
	s.restart()
	s.apply(rheaOnLab)
	nova.eventually(true, token, "project:lab")
	replica.stop()
	s.stop()

	// The voter is past the replica's index again before they meet.
	s.dir = copied
	s.restart()
	for _, id := range []string{"a", "b", "c", "d"} {
		s.apply(`{"kind":"domain","id":"` + id + `"}`)
	}
	replica.start()
	nova.eventually(false, token, "project:lab")
}

func TestAPeerCannotLeadAReplicaIntoARestoreDrill(t *testing.T) {
	t.Parallel()
	live, issuer := example(t)
	file, drill := filepath.Join(t.TempDir(), "backup"), newServer(t, "corbel", "serve")
	live.run("", "backup", file)
	drill.run("", "restore", "--tier-key", datadir.Dir(live.dir).TierKey(), file)
	drill.restart()
	peer := drill.addReplica("peer")
	replica := live.newReplica("r", peer.internal+","+live.internal)
	nova, token := live.issue("/service/nova"), issuer.Token(sub("rhea"))
	live.apply(rheaOnLab)
	drill.stop()
	for range 2 {
		replica.start()
		replica.with(nova).eventually(true, token, "project:lab")
		replica.stop()
	}
}

// everything returns all that a stopped node's folder holds: its files, and its
// stores' state and log as well, since those are compressed on disk.
func everything(t *testing.T, dir datadir.Dir) []byte {
	var all bytes.Buffer
	testkit.OK(t, filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all.Write(testkit.Must(os.ReadFile(path)))
		}
		return err
	}))
	for _, path := range []string{dir.Store(), dir.Secrets()} {
		st := testkit.Must(store.Open(path, testkit.Quiet))
		testkit.OK(t, st.Read(func(snap *store.Snapshot) error { _, err := snap.Send(&all); return err }))
		for _, entry := range testkit.Must(st.LoadLog()).Entries {
			all.Write(entry.GetData())
		}
		testkit.OK(t, st.Close())
	}
	return all.Bytes()
}

// secretsOf returns a stopped voter's secrets, as sealed and as plain, with the tier keys among the plain.
func secretsOf(t *testing.T, dir datadir.Dir) (sealed, plain [][]byte) {
	ring := testkit.Must(secrets.OpenKeyring(dir.TierKey()))
	for _, key := range ring.Keys() {
		plain = append(plain, key, base64.StdEncoding.AppendEncode(nil, key))
	}
	for _, path := range []string{dir.Store(), dir.Secrets()} {
		st := testkit.Must(store.Open(path, testkit.Quiet))
		w := commit.NewWriter(testkit.Must(cluster.Open(cluster.Config{Store: st, Log: testkit.Quiet})))
		vault := secrets.Vault{Keyring: ring, Authz: w, Group: w}
		testkit.OK(t, st.Read(func(snap *store.Snapshot) error {
			for key, value := range snap.Scan(store.Prefix("ys")) {
				secret := testkit.Must(vault.Get(t.Context(), key[2:]))
				if bytes.HasPrefix(secret, []byte("-----BEGIN")) { // its second line is the private part
					secret = bytes.Split(secret, []byte("\n"))[2]
				}
				sealed, plain = append(sealed, []byte(value)), append(plain, secret)
			}
			return nil
		}))
		testkit.OK(t, st.Close())
	}
	return sealed, plain
}

func TestAReplicaHoldsNoSecrets(t *testing.T) {
	t.Parallel()
	for name, flags := range groupings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, issuer := example(t, flags...)
			// One gets its state by the log, one by a seed, and one from a backup.
			early, nova, file := s.addReplica("early"), s.issue("/service/nova"), filepath.Join(t.TempDir(), "backup")
			s.run("", "ca", "rotate")
			s.run("", "secrets", "rotate-key")
			s.apply(rheaOnLab)
			late, restored := s.addReplica("late"), newServer(t)
			s.run("", "backup", file)
			restored.run("", "restore", "--replica", file)
			early.with(nova).eventually(true, issuer.Token(sub("rhea")), "project:lab")
			for _, node := range []*server{early, late, s} {
				node.stop()
			}

			sealed, plain := secretsOf(t, datadir.Dir(s.dir))
			if len(sealed) != 4 || !bytes.Contains(everything(t, datadir.Dir(s.dir)), sealed[0]) {
				t.Fatalf("the voter has %d secrets, or the search cannot find them", len(sealed))
			}
			for _, replica := range []*server{early, late, restored} {
				all := everything(t, datadir.Dir(replica.dir))
				for i, secret := range plain {
					if bytes.Contains(all, secret) {
						t.Errorf("a replica holds plain secret %d", i)
					}
				}
				for i, secret := range sealed {
					if found := bytes.Contains(all, secret); found != (flags != nil) {
						t.Errorf("sealed secret %d is in a replica's folder: %v", i, found)
					}
				}
			}
		})
	}
}
