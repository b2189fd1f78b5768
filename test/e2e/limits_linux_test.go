package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/testkit/postgres"
)

var costlyLimits = flag.Bool("limits.costly", false, "also try the limits that take long or much memory, each on a server of its own")

const (
	// memoryCap is the most that the kernel lets a server under trial allocate.
	memoryCap = 2 << 30
	// plainMiB is how far a row may raise a server's memory, unless it says otherwise.
	plainMiB = 100
	// plainSeconds is the processor time that a row may take, unless it is costly.
	plainSeconds, costlySeconds = 10, 120
)

// raced reports whether the race detector is on. Its own memory and time are many times the program's.
func raced() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// capped starts a server under memoryCap.
func capped(t *testing.T) limited {
	s, issuer := example(t, toMocks, "--internal-token", internalToken)
	if !raced() {
		testkit.OK(t, unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: unix.RLIM_INFINITY}, nil)) // a sandbox sets its own
	}
	l := limited{server: s, issuer: issuer, ada: issuer.Token(sub("ada")), nova: s.as("/service/nova"), ops: s.as("/corbel/operator/ops"), tenant: s.tenantKey("initech")}
	l.tenant.registers("harnesses", "echo", echoes)
	return l
}

// spends returns how far do raises the server's resident memory at its peak, and the processor time that it takes.
func (l limited) spends(do func()) (mib int, seconds float64) {
	proc := testkit.Must(procfs.NewProc(l.cmd.Process.Pid))
	testkit.OK(l.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", proc.PID), []byte("5"), 0)) // resets the peak
	before, began := testkit.Must(proc.NewStatus()).VmRSS, testkit.Must(proc.Stat()).CPUTime()
	do()
	after, err := proc.NewStatus()
	if err != nil {
		l.t.Fatal("the server has died: ", err)
	}
	return int(max(before, after.VmHWM)-before) >> 20, testkit.Must(proc.Stat()).CPUTime() - began
}

func TestEachStatedLimit(t *testing.T) {
	t.Parallel()
	shared := capped(t)
	for _, row := range limitRows {
		if row.costly && !*costlyLimits {
			continue
		}
		t.Run(row.name, func(t *testing.T) {
			l, allowed := shared.within(t), float64(plainSeconds)
			if row.costly {
				l, allowed = capped(t), costlySeconds
			}
			try := func(what string, size int, check func(reply)) {
				mib, seconds := l.spends(func() { check(row.send(l, size)) })
				t.Logf("%s, at %d: %d MiB, %.2f s", what, size, mib, seconds)
				if !raced() && (mib > cmp.Or(row.mib, plainMiB) || seconds > allowed) {
					t.Errorf("that is more than %d MiB, or %.0f s", cmp.Or(row.mib, plainMiB), allowed)
				}
			}
			// Far past it comes first, while no earlier garbage could hide what it takes.
			for _, size := range row.past {
				try("past it", size, func(r reply) {
					if r.status < http.StatusBadRequest || (r.status >= http.StatusInternalServerError) != row.unavailable || !strings.Contains(r.body, row.says) {
						t.Errorf("at %d: got %d %.400s, want a refusal with %q", size, r.status, r.body, row.says)
					}
				})
			}
			try("inside it", row.inside, func(r reply) {
				if r.status >= http.StatusMultipleChoices {
					t.Errorf("at %d: got %d %.400s", row.inside, r.status, r.body)
				}
			})
			l.nova.expect("allowed", l.ada, "system", list)
		})
	}
}

// These limits cut a list short, and refuse nothing.
func TestWhatIsListedIsBounded(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--internal-token", internalToken)
	ops := s.as("/corbel/operator/ops")
	dryRun := ops.ok(post, api.ApplyPath+"?dry_run", counted(`{"kind":"domain","id":"listed%d"}`, "\n", 10_001)).body
	contains(t, dryRun, `"created":10001`)
	same(t, "the changes of a dry run", strings.Count(dryRun, `"listed`), 10_000)

	s.apply(counted(`{"kind":"role","id":"r%d","name":"r%[1]d","implies":["reader"]}`, "\n", 17), `{"kind":"user","id":"many","domain_id":"acme"}`,
		counted(`{"kind":"grant","actor":"user:many","role_id":"r%d","target":"project:web"}`, "\n", 17),
		callerRecord("/helpdesk", `"targets":["system"],"may_inspect":true`))
	explained := s.as("/helpdesk").ok(post, check.InspectPath, plus(question(issuer.Token(sub("many")), "project:web", list), "explain", "true")).body
	contains(t, explained, `"more_grants":1`)
	same(t, "the grants of an explanation", strings.Count(explained, `"user:many"`), 16)

	v := s.tenantKey("initech")
	v.registers("harnesses", "echo", echoes)
	for size, cut := range map[int]bool{32 << 10: false, 32<<10 + 1: true, mebibyte: true} {
		dataset := fmt.Sprint("d", size)
		v.registers("datasets", dataset, `"cases":[{"id":"a","task":"`+filler(size)+`"}]`)
		results := v.ok("GET /scorecards/"+v.scores("echo", dataset).ID+"/cases", "").body
		contains(t, results, `"task":"`+filler(4<<10)+`"`, `"output":"`+filler(32<<10)+`"`)
		same(t, "whether the output is marked as cut", strings.Contains(results, `"truncated":true`), cut)
	}
}

func TestAWriteThatMemoryCannotHoldIsRefused(t *testing.T) {
	t.Parallel()
	s := newServer(t, "env", "GOMEMLIMIT=200MiB", "corbel", "serve")
	s.start()
	s.apply(string(examples.Cloud))
	ops, record := s.as("/corbel/operator/ops"), `{"kind":"user","id":"u%07d","domain_id":"acme","name":"%[1]d`+filler(2000)+`"}`
	before, large := s.run("", "export"), users(record, 80*mebibyte)
	contains(t, ops.refused(post, api.ApplyPath, large, 413, problem.TooLarge).Detail, "200 MiB of memory", "split it")
	ops.refused(post, api.ApplyPath+"?dry_run", large, 413, problem.TooLarge)
	same(t, "the records", s.run("", "export"), before)
	ops.ok(post, api.ApplyPath, users(record, 2*mebibyte))
}

func TestAnImportOfManyPairsVerifiesASample(t *testing.T) {
	if !*costlyLimits {
		t.Skip("give -limits.costly")
	}
	t.Parallel()
	url, l := postgres.Start(t).URL("postgres"), capped(t)
	postgres.Exec(t, url, smallCloud()+`INSERT INTO project VALUES ('wide', 'wide', '<<keystone.domain.root>>', NULL, true, true);
		INSERT INTO project SELECT 'wide' || n, n, 'wide', 'wide', true, false FROM generate_series(1, 499) n`)
	for _, c := range []struct{ from, to, answers int }{{1, 400, 400 * 500}, {401, 401, 401 * 8}} {
		postgres.Exec(t, url, fmt.Sprintf(`INSERT INTO "user" (id, domain_id, enabled) SELECT n, 'wide', true FROM generate_series(%d, %d) n`, c.from, c.to))
		mib, seconds := l.spends(func() {
			_, said, _ := corbel(t, "", "import", "keystone", "--data", l.dir, "--from", url, "--domain", "wide")
			contains(t, said, fmt.Sprint(c.answers, " answers agree"))
		})
		t.Logf("%d users: %d MiB, %.2f s", c.to, mib, seconds)
	}
}
