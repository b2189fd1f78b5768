package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/corbel-iam/corbel/client"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const nodePath = "/corbel/storage/learner/odd"

// oddNode is an mTLS server that replies as a sound node cannot be made to.
type oddNode struct {
	address string
	// checks counts the requests that were not probes, and last holds one.
	checks atomic.Int32
	last   atomic.Pointer[string]
}

func serveOdd(t *testing.T, path string, reply http.HandlerFunc) *oddNode {
	listener := testkit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	n := &oddNode{address: listener.Addr().String()}
	server := &http.Server{ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"checks":[]`) {
			n.last.Store(new(string(body)))
			n.checks.Add(1)
		}
		reply(w, r)
	})}
	secure := tls.NewListener(listener, testkit.Must(svid.Load(issue(path))).ServerTLS())
	go func() { _ = server.Serve(secure) }()
	t.Cleanup(func() { server.Close() })
	return n
}

func refusing(status int, code client.Code, retryable bool, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		(&problem.Problem{Status: status, Code: problem.Code(code), Retryable: retryable}).Write(w)
	}
}

// raw sends text in place of an HTTP reply, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, text)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestWhichFailuresMoveOn(t *testing.T) {
	token := tokenOf("milo")
	milo := client.Token(token)
	const allow = `{"checks":[{"results":{"` + list + `":{"allowed":true,"via":["x"]}},"roles":[]}],"version":{"identity":"raft:1@h"},"lag_ms":0}`
	framed := func(status, missing int, body string) http.HandlerFunc {
		return raw(fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body)+missing, body))
	}
	// Of ten checks, five are a node's turn. One that is set aside gets only its first.
	for name, test := range map[string]struct {
		reply       http.HandlerFunc
		code        client.Code
		asked, lost int32
	}{
		"stale":                  {refusing(503, client.Stale, true, ""), client.Stale, 1, 0},
		"unavailable":            {refusing(503, client.Unavailable, true, ""), client.Unavailable, 1, 0},
		"a new retryable code":   {refusing(503, "resting", true, ""), "resting", 1, 0},
		"shed":                   {refusing(429, client.Shed, true, "60"), client.Shed, 1, 0},
		"behind":                 {refusing(503, client.Behind, true, ""), client.Behind, 5, 0},
		"foreign version":        {refusing(409, client.ForeignVersion, true, ""), client.ForeignVersion, 5, 0},
		"out of range":           {refusing(403, client.OutOfRange, false, ""), client.OutOfRange, 5, 5},
		"too large":              {refusing(413, client.TooLarge, false, ""), client.TooLarge, 5, 5},
		"an empty answer":        {framed(200, 0, `{}`), client.BadReply, 1, 0},
		"an echo":                {framed(200, 0, token), client.BadReply, 1, 0},
		"an allow with an error": {framed(500, 0, allow), client.BadReply, 1, 0},
		"an allow cut short":     {framed(200, 1, allow), client.Unreachable, 1, 0},
		"not HTTP":               {raw(token + "\r\n\r\n"), client.Unreachable, 1, 0},
		"silence":                {raw(""), client.Unreachable, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			odd := serveOdd(t, nodePath, test.reply)
			c, lost := connect(t, client.Config{Replicas: []string{odd.address, replicas[0]}}), int32(0)
			for range 10 {
				if c.Require(t.Context(), milo, web, list) != nil {
					lost++
				}
			}
			if asked := odd.checks.Load(); asked != test.asked || lost != test.lost {
				t.Errorf("the node was asked %d times, and %d checks were lost", asked, lost)
			}
			alone := connect(t, client.Config{Replicas: []string{odd.address}})
			for range 2 { // set aside or not
				err := alone.Require(t.Context(), milo, web, list)
				if expect(t, "refused "+string(test.code), err); strings.Contains(fmt.Sprint(err), token[:20]) {
					t.Errorf("the token shows in %v", err)
				}
			}
		})
	}
}

func TestARefusalTellsOfEveryNode(t *testing.T) {
	shedding, silent := serveOdd(t, nodePath, refusing(429, client.Shed, true, "7")), serveOdd(t, nodePath, raw(""))
	c := connect(t, client.Config{Replicas: []string{shedding.address, silent.address}})
	for range 3 {
		refusal, _ := errors.AsType[*client.Refusal](c.Ping(t.Context()))
		if refusal.Code != client.Shed || refusal.Replica != shedding.address || refusal.RetryAfter != 7*time.Second || !refusal.Retryable {
			t.Errorf("got %#v", refusal)
		}
		contains(t, refusal.Error(), "shed at "+shedding.address, "unreachable at "+silent.address)
	}
}

func TestAHungNodeLeavesTimeForTheNext(t *testing.T) {
	hung := serveOdd(t, nodePath, hang)
	c := connect(t, client.Config{Replicas: []string{hung.address, replicas[0]}, Timeout: time.Hour})
	for range 6 {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		expect(t, "allowed", c.Require(ctx, client.Token(tokenOf("milo")), web, list))
		cancel()
	}
	if asked := hung.checks.Load(); asked != 1 {
		t.Errorf("the hung node was asked %d times", asked)
	}
}

func TestCancelingEndsACheckAndBlamesNoNode(t *testing.T) {
	var log logbook
	ctx, cancel := context.WithCancel(t.Context())
	hung := serveOdd(t, nodePath, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		hang(w, r)
	})
	c := connect(t, client.Config{Replicas: []string{hung.address}, Timeout: time.Hour, Log: log.logger()})
	err := c.Require(ctx, client.Token(tokenOf("milo")), web, list)
	if expect(t, "refused canceled", err); !errors.Is(err, context.Canceled) || strings.Contains(log.String(), "set aside") {
		t.Errorf("got %v, and the log %s", err, &log)
	}
}

func TestOnlyACorbelNodeIsSentAToken(t *testing.T) {
	for _, path := range []string{"/service/glance", "/corbel/operator/ops"} {
		other := serveOdd(t, path, hang)
		err := connect(t, client.Config{Replicas: []string{other.address}}).Require(t.Context(), client.Token(tokenOf("milo")), web, list)
		if contains(t, fmt.Sprint(err), "unreachable", "is not a Corbel node"); other.checks.Load() != 0 {
			t.Errorf("%s was sent a check", path)
		}
	}
}

func TestAChainAssertionGoesInPlaceOfTheCredential(t *testing.T) {
	odd := serveOdd(t, nodePath, refusing(403, client.NotPermitted, false, ""))
	err := connect(t, client.Config{Replicas: []string{odd.address}}).Require(t.Context(), client.ChainAssertion("sealed"), web, list)
	expect(t, "refused not_permitted", err)
	contains(t, *odd.last.Load(), `{"subject":{"chain_assertion":"sealed"},`)
}

func TestAnySourceWillDo(t *testing.T) {
	own := testkit.Must(x509svid.Load(filepath.Join(svidDir, svid.CertFile), filepath.Join(svidDir, svid.KeyFile)))
	source := struct {
		*x509svid.SVID
		*x509bundle.Bundle
	}{own, testkit.Must(x509bundle.Load(own.ID.TrustDomain(), filepath.Join(svidDir, svid.BundleFile)))}
	expect(t, "allowed", connect(t, client.Config{Source: source}).Require(t.Context(), client.Token(tokenOf("milo")), web, list))
}

func TestEachConnectionReadsTheSVIDFolder(t *testing.T) {
	odd := serveOdd(t, nodePath, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		problem.New(problem.NotPermitted, r.TLS.PeerCertificates[0].URIs[0].Path).Write(w)
	})
	var log logbook
	dir := issue("/service/before")
	c := connect(t, client.Config{Replicas: []string{odd.address}, SVIDDir: dir, Log: log.logger()})
	contains(t, fmt.Sprint(c.Ping(t.Context())), "/service/before")

	renewed := testkit.Must(svid.ReadFiles(issue("/service/after")))
	testkit.OK(t, os.WriteFile(filepath.Join(dir, svid.KeyFile), renewed.Key, 0o600))
	contains(t, fmt.Sprint(c.Ping(t.Context())), "/service/before")
	contains(t, log.String(), "keeps the SVID it has")
	testkit.OK(t, renewed.Write(dir))
	contains(t, fmt.Sprint(c.Ping(t.Context())), "/service/after")
}
