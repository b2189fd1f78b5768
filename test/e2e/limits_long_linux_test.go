package e2e

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var longLimits = flag.Bool("limits.long", false, "wait out the limits of minutes, and the one of an hour")

func TestTheLimitsThatTakeLong(t *testing.T) {
	if !*longLimits {
		t.Skip("it takes an hour: give -limits.long")
	}
	for name, try := range map[string]func(limited){
		"an idle connection": limited.idles,
		"stalled uploads":    limited.stallsUploads,
		"a case":             limited.outwaitsACase,
		"one SVID":           limited.sharesAnSVID,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := capped(t)
			mib, seconds := l.spends(func() { try(l) })
			t.Logf("%d MiB, %.2f s", mib, seconds)
			l.nova.expect("allowed", l.issuer.Token(sub("ada")), "system", list)
		})
	}
}

// untilClosed returns all that a server sends before it hangs up.
func untilClosed(t *testing.T, conn net.Conn) string {
	testkit.OK(t, conn.SetReadDeadline(time.Now().Add(10*time.Minute))) // only so that a broken test ends
	return string(testkit.Must(io.ReadAll(conn)))
}

func (l limited) idles() {
	ask := question(l.ada, "system", list)
	contains(l.t, untilClosed(l.t, l.nova.dial(head(len(ask))+"\r\n"+ask)), "200 OK")
}

// stallsUploads begins three in one workspace. The first is cut off, and at least one of the others never gets its turn.
func (l limited) stallsUploads() {
	var conns []net.Conn
	for range 3 {
		conn := testkit.Must(new(net.Dialer).DialContext(l.t.Context(), "tcp", l.public))
		defer conn.Close()
		testkit.Must(fmt.Fprintf(conn, "POST /datasets HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
			"Connection: close\r\nContent-Length: %d\r\n\r\n{", l.public, l.tenant.bearer, 2*mebibyte))
		conns = append(conns, conn)
	}
	large := padded(versionOf("d", "1.0.0", numberedCases("c", 1)), 2*mebibyte)
	l.newcomer().ok("POST /datasets", large)
	var replies strings.Builder
	for _, conn := range conns {
		replies.WriteString(untilClosed(l.t, conn))
	}
	contains(l.t, replies.String(), "did not arrive in time", "busy with other uploads")
	l.tenant.ok("POST /datasets", large)
}

// outwaitsACase has a command and a harness over HTTP each take just under an hour, and over one.
func (l limited) outwaitsACase() {
	const hour, under, over = `"timeoutSeconds":3600`, "3570", "3700"
	hungUp := make(chan struct{})
	mock := newMockSite(l.t, func(w http.ResponseWriter, r *http.Request, body string) {
		if strings.Contains(body, `"`+under+`"`) {
			<-time.After(testkit.Must(time.ParseDuration(under + "s")))
			fmt.Fprint(w, `{"output":"late"}`)
			return
		}
		<-r.Context().Done()
		close(hungUp)
	})
	l.tenant.registers("harnesses", "posts", postsTo(mock.URL), hour)
	l.tenant.registers("harnesses", "sleeps", commands("sleep {{task}}; printf late"), hour)
	var inTime, tooLate []string
	for _, harness := range []string{"posts", "sleeps"} {
		inTime, tooLate = append(inTime, l.tenant.queues("/runs", harness, onTask(under))), append(tooLate, l.tenant.queues("/runs", harness, onTask(over)))
	}
	<-hungUp
	for _, path := range inTime {
		contains(l.t, string(testkit.JSON(finished[eval.Run](l.tenant, path))), `"output":"late"`)
	}
	for _, path := range tooLate {
		erred(l.t, finished[eval.Run](l.tenant, path), "1h")
	}
}

// sharesAnSVID starts one replica too many, which gets in once another has stopped.
func (l limited) sharesAnSVID() {
	const most = 64
	shared := l.issue("/corbel/storage/learner/shared")
	start := func() *server {
		replica := newServer(l.t, "corbel-dataplane", "--svid", shared, "--join", l.internal)
		replica.start()
		return replica
	}
	var last *server
	for range most {
		last = start()
		last.awaitReady()
	}
	l.awaitRoles(append(slices.Repeat([]string{"replica"}, most), "leader")...)
	extra := start()
	extra.awaitLine("an SVID of its own")
	last.stop()
	l.apply(rheaOnLab)
	extra.with(l.issue("/service/nova")).eventually(true, l.issuer.Token(sub("rhea")), "project:lab")
}
