package e2e

import (
	"crypto/tls"
	"database/sql"
	"encoding/binary"
	"errors"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

const runNewer = "run a newer release"

func TestWhatANewerReleaseStoredIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	voter := serveTenants(t)
	acme := voter.tenantKey("acme")
	acme.registers("harnesses", "echo", echoes)
	replica, backup := voter.addReplica("r"), voter.run("", "backup", "-")
	replica.stop()
	voter.stop()

	setKey := func(key string, value []byte) func(*testing.T, datadir.Dir) {
		return func(t *testing.T, dir datadir.Dir) {
			db := testkit.Must(pebble.Open(dir.Store(), &pebble.Options{Logger: quietPebble{pebble.DefaultLogger}}))
			testkit.OK(t, errors.Join(db.Set([]byte(key), value, pebble.Sync), db.Close()))
		}
	}
	write := func(name, text string) func(*testing.T, datadir.Dir) {
		return func(t *testing.T, dir datadir.Dir) {
			testkit.OK(t, os.WriteFile(filepath.Join(string(dir), name), []byte(text), 0o600))
		}
	}
	for name, c := range map[string]struct {
		nodes []*server
		write func(*testing.T, datadir.Dir)
	}{
		"the folder":       {[]*server{voter.server, replica}, write("FORMAT", "99 of some other kind\n")},
		"a store":          {[]*server{voter.server, replica}, setKey("\x01format", binary.BigEndian.AppendUint64(nil, 99))},
		"a kind of record": {[]*server{replica}, setKey(schema.LaterRecords.Start+"id", []byte("{}"))},
		"Pebble's files":   {[]*server{replica}, write("authz/marker.format-version.999999.999", "")},
		"the tier keys":    {[]*server{voter.server}, write("tier.key", `{"corbel_tier_keys":99,"keys":[]}`)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, node := range c.nodes {
				s := node.clone(t)
				c.write(t, datadir.Dir(s.dir))
				same(t, "untouched", s.willNotStart(runNewer), true)
			}
		})
	}

	dir := t.TempDir()
	_, stderr, err := corbel(t, strings.Replace(backup, `"corbel_backup":`, `"corbel_backup":9`, 1), "restore", "--replica", "--data", dir, "-")
	if contains(t, stderr, runNewer); err == nil || len(digests(t, dir)) > 0 {
		t.Errorf("a newer backup gave %v, and left %d files", err, len(digests(t, dir)))
	}

	content := datadir.Dir(voter.dir).Content()
	db := testkit.Must(sql.Open("sqlite", content))
	_, err = db.ExecContext(t.Context(), `INSERT INTO corbel_schema (version_id, is_applied) VALUES (9999, true)`)
	testkit.OK(t, errors.Join(err, db.Close()))
	before := digests(t, voter.dir)[content]
	voter.restart()
	acme.refused(problem.Unavailable, "GET /harnesses", "")
	voter.awaitLine(runNewer)
	voter.stop()
	same(t, "the content", digests(t, voter.dir)[content], before)
}

func TestNodesNameTheirProtocolVersions(t *testing.T) {
	t.Parallel()
	s := serve(t)
	learner := s.issue("/corbel/storage/learner/r")
	// Through this proxy the replica speaks another version.
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Transport: s.with(learner).transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path = "https", s.internal, strings.Replace(r.In.URL.Path, "/internal/1/", "/internal/7/", 1)
	}})
	identity := testkit.Must(svid.Load(datadir.Dir(s.dir).SVID()))
	proxy.Listener = tls.NewListener(proxy.Listener, identity.ServerTLS())
	proxy.Start()
	defer proxy.Close()
	replica := newServer(t, "corbel-dataplane", "--svid", learner, "--join", proxy.Listener.Addr().String())
	replica.start()
	contains(t, replica.awaitLine("of the protocol between nodes"), identity.ID().String()+" speaks version 1", "learner/r speaks version 7")
	same(t, "ready", replica.ready(), false)
}
