package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/client"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// outcome is "allowed", "denied REASON" or "refused CODE".
func outcome(err error) string {
	denial, denied := errors.AsType[*client.Denial](err)
	refusal, refused := errors.AsType[*client.Refusal](err)
	switch {
	case err == nil:
		return "allowed"
	case denied && !refused:
		return "denied " + string(denial.Reason)
	case refused && !denied:
		return "refused " + string(refusal.Code)
	}
	return "unexpected: " + err.Error()
}

func expect(t *testing.T, want string, err error) {
	t.Helper()
	if got := outcome(err); got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestAllowedDeniedAndRefused(t *testing.T) {
	c, milo := connect(t, client.Config{}), client.Token(tokenOf("milo"))
	delegated := client.Token(issuer.Token(`{"sub":"milo","delegation_context":{"project_id":"web","role_ids":["reader"]}}`))
	for _, test := range []struct {
		who             client.Subject
		target          client.Target
		operation, want string
	}{
		{milo, web, remove, "allowed"},
		{milo, web, "os_compute_api:servers:delete", "allowed"},
		{client.Token(tokenOf("mara")), client.Domain("acme"), list, "allowed"},
		{client.Token(tokenOf("ada")), client.System(), list, "allowed"},
		{milo, client.System(), list, "denied no_grant"},
		{milo, client.Project(`web"},{"é\`), list, "denied no_grant"},
		{milo, web, `no:such:"thing"`, "denied unknown_operation"},
		{delegated, web, remove, "denied outside_delegation"},
		{client.Token(issuer.Token(`{"sub":"milo","restrictions":{"operations":[]}}`)), web, list, "denied restricted"},
		{client.Token(`","sub":"ada`), web, list, "denied credential_invalid"},
		{client.Token(""), web, list, "denied credential_invalid"},
		{client.Subject{}, web, list, "refused bad_request"},
		{client.Token(strings.Repeat("x", 40<<10)), web, list, "refused bad_request"},
		{milo, client.Target{}, list, "refused bad_request"},
		{milo, client.Project(""), list, "refused bad_request"},
		{milo, client.Project("web\xff"), list, "refused bad_request"},
		{milo, web, "", "refused bad_request"},
	} {
		t.Run(test.want, func(t *testing.T) {
			expect(t, test.want, c.Require(t.Context(), test.who, test.target, test.operation))
		})
	}
}

func TestEachDecisionIsLoggedWithItsVersionAndNoCredential(t *testing.T) {
	var log logbook
	c, token := connect(t, client.Config{Log: log.logger()}), tokenOf("rhea")
	who := client.Token(token)
	decisions := testkit.Must(c.Batch(t.Context(), who, []client.Question{{Target: web, Operation: list}, {Target: web, Operation: remove}}))
	_, refusal := c.Check(t.Context(), who, client.Target{}, list)
	version := string(testkit.JSON(decisions[0].Version.String()))
	contains(t, version, `raft:`)
	contains(t, log.String(),
		`"subject":"rhea","target":"project:web","operation":"compute:servers:list","outcome":"allowed","version":`+version,
		`"operation":"compute:servers:delete","outcome":"denied","reason":"no_grant","version":`+version,
		`"level":"WARN","msg":"corbel refusal","code":"bad_request"`)

	hidden := struct{ who client.Subject }{who}
	log.logger().Info("careless", "who", who, "access", client.Access{Subject: who})
	fmt.Fprint(&log, refusal)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&log, verb+verb, who, hidden)
	}
	for part := range strings.SplitSeq(token, ".") {
		if shown := log.String(); strings.Contains(shown, part) {
			t.Errorf("the token shows in %s", shown)
		}
	}
}

func TestTheMemoLastsForOneRequest(t *testing.T) {
	user, revoke := newMember()
	c, token := connect(t, client.Config{}), tokenOf(user)
	ctx, done := client.WithMemo(t.Context())
	first := testkit.Must(c.Check(ctx, client.Token(token), web, remove))
	first.Roles[0] = "changed by the caller"

	restricted := client.Token(issuer.Token(`{"sub":"` + user + `","restrictions":{"operations":[]}}`))
	expect(t, "denied restricted", c.Require(ctx, restricted, web, remove))
	expect(t, "denied credential_invalid", c.Require(ctx, client.Token(token[:len(token)-4]+"AAAA"), web, remove))
	expect(t, "denied no_grant", c.Require(ctx, client.Token(token), client.Project("lab"), remove))
	if err := c.Require(ctx, client.ChainAssertion(token), web, remove); err == nil {
		t.Error("a token's answer served a chain assertion")
	}

	revoked, asked := write(revoke), requestsAbout(user)
	if again := testkit.Must(c.Check(ctx, client.Token(token), web, remove)); !again.Allowed || again.Roles[0] != "member" || requestsAbout(user) != asked {
		t.Errorf("the same question got %+v, after %d more requests", again, requestsAbout(user)-asked)
	}
	expect(t, "denied no_grant", c.Require(client.WithMinVersion(ctx, revoked), client.Token(token), web, remove))
	done()
	expect(t, "denied no_grant", c.Require(ctx, client.Token(token), web, remove))
}

func TestARequestsGoroutinesGetOneAnswer(t *testing.T) {
	c, milo := connect(t, client.Config{}), client.Token(tokenOf("milo"))
	ctx, done := client.WithMemo(t.Context())
	defer done()
	answers := make([]client.Decision, 16)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() {
			newMember() // moves the version on
			answers[i] = testkit.Must(c.Check(ctx, milo, web, list))
		})
	}
	all.Wait()
	for _, d := range answers {
		if !d.Allowed || !reflect.DeepEqual(d, answers[0]) {
			t.Errorf("got both %+v and %+v", answers[0], d)
		}
	}
}

func itself(target client.Target) client.Target { return target }

func TestFilterAgreesWithSingleChecks(t *testing.T) {
	c := connect(t, client.Config{})
	owners := rapid.SampledFrom([]client.Target{
		web, client.Project("web-staging"), client.Project("billing"), client.Project("lab"), client.Project("acme"),
		client.Domain("acme"), client.Domain("web"), client.System(),
	})
	rapid.Check(t, func(t *rapid.T) {
		who := client.Token(tokenOf(rapid.SampledFrom([]string{"rhea", "milo", "mara", "ada", "nobody"}).Draw(t, "user")))
		ctx, done := client.WithMemo(t.Context())
		defer done()
		for range 3 { // later pages come partly from the memo
			page, operation := rapid.SliceOf(owners).Draw(t, "page"), rapid.SampledFrom([]string{show, remove}).Draw(t, "operation")
			want := slices.DeleteFunc(slices.Clone(page), func(owner client.Target) bool {
				return !testkit.Must(c.Check(t.Context(), who, owner, operation)).Allowed
			})
			if got, err := client.Filter(ctx, c, who, operation, page, itself); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
	})
}

func TestFilterSplitsOnlyPastTheLimits(t *testing.T) {
	c := connect(t, client.Config{Log: testkit.Quiet})
	for _, test := range []struct{ strangers, idBytes, requests int }{{9_999, 8, 1}, {10_000, 8, 2}, {9_000, 512, 2}} {
		user, _ := newMember()
		var page []client.Target
		for i := range test.strangers {
			page = append(page, client.Project(fmt.Sprintf("%0*d", test.idBytes, i)))
		}
		page = append(page, web, page[0], web)
		kept, err := client.Filter(t.Context(), c, client.Token(tokenOf(user)), show, page, itself)
		if err != nil || !slices.Equal(kept, []client.Target{web, web}) || requestsAbout(user) != test.requests {
			t.Errorf("%+v: kept %v in %d requests: %v", test, kept, requestsAbout(user), err)
		}
	}
}

func TestFilterPassesNoFailureForAnEmptyPage(t *testing.T) {
	c, milo := connect(t, client.Config{}), client.Token(tokenOf("milo"))
	filter := func(who client.Subject, operation string, page ...client.Target) error {
		kept, err := client.Filter(t.Context(), c, who, operation, page, itself)
		if kept != nil {
			t.Errorf("kept %v", kept)
		}
		return err
	}
	expect(t, "denied credential_invalid", filter(client.Token("junk"), show, web))
	expect(t, "denied unknown_operation", filter(milo, "compute:servers:shwo", web))
	expect(t, "refused bad_request", filter(milo, show, web, client.Target{}))
}

func TestTheCacheServesOnlyPlainTokens(t *testing.T) {
	var log logbook
	cache := client.CacheConfig{AllowTTL: client.MaxAllowTTL, DenyTTL: client.MaxDenyTTL, Audiences: []string{testkit.Audience}}
	c := connect(t, client.Config{Cache: cache, Log: log.logger()})
	user, revoke := newMember()
	plain := tokenOf(user)
	var narrowed []client.Subject
	for _, claim := range []string{
		`"act":{"sub":"heat"}`, `"delegation_context":{"project_id":"web","role_ids":["member"]}`, `"restrictions":{}`,
		`"aud":"` + testkit.Audience + `:compute"`,
	} {
		narrowed = append(narrowed, client.Token(issuer.Token(`{"sub":"`+user+`",`+claim+`}`)))
	}
	uncached := connect(t, client.Config{})
	expect(t, "allowed", uncached.Require(t.Context(), client.Token(plain), web, remove))
	for _, who := range append(narrowed, client.Token(plain)) {
		expect(t, "allowed", c.Require(t.Context(), who, web, remove))
	}

	revoked := write(revoke)
	expect(t, "denied no_grant", uncached.Require(t.Context(), client.Token(plain), web, remove))
	for _, who := range narrowed {
		if d := testkit.Must(c.Check(t.Context(), who, web, remove)); d.Allowed || d.Cached {
			t.Errorf("a narrowed token got %+v", d)
		}
	}
	expect(t, "denied credential_invalid", c.Require(t.Context(), client.Token(plain[:len(plain)-4]+"AAAA"), web, remove))
	stale := testkit.Must(c.Check(t.Context(), client.Token(plain), web, remove))
	if !stale.Allowed || !stale.Cached || stale.Version == revoked || stale.User != user {
		t.Errorf("the plain token got %+v", stale)
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	contains(t, lines[len(lines)-1], `"cached":true`, `"age_ms":`, string(testkit.JSON(stale.Version.String())))

	expect(t, "denied no_grant", c.Require(client.WithMinVersion(t.Context(), revoked), client.Token(plain), web, remove))
	expect(t, "denied no_grant", c.Require(t.Context(), client.Token(plain), web, remove))
}

func TestAClosedClientRefuses(t *testing.T) {
	c := connect(t, client.Config{})
	testkit.OK(t, c.Ping(t.Context()))
	c.Close()
	expect(t, "refused canceled", c.Require(t.Context(), client.Token(tokenOf("ada")), web, list))
}

func TestNewExplainsBadSettings(t *testing.T) {
	audiences := []string{testkit.Audience}
	for want, change := range map[string]func(*client.Config){
		"at least one replica": func(c *client.Config) { c.Replicas = nil },
		"HOST:PORT":            func(c *client.Config) { c.Replicas = []string{"https://127.0.0.1"} },
		"listed twice":         func(c *client.Config) { c.Replicas = slices.Repeat(replicas, 2) },
		"either an SVID":       func(c *client.Config) { c.SVIDDir = "" },
		"read the SVID in":     func(c *client.Config) { c.SVIDDir = t.TempDir() },
		"negative":             func(c *client.Config) { c.Timeout = -1 },
		"0s to 30s": func(c *client.Config) {
			c.Cache = client.CacheConfig{AllowTTL: client.MaxAllowTTL + 1, Audiences: audiences}
		},
		"0s to 5m": func(c *client.Config) {
			c.Cache = client.CacheConfig{DenyTTL: client.MaxDenyTTL + 1, Audiences: audiences}
		},
		"plain audiences": func(c *client.Config) { c.Cache = client.CacheConfig{AllowTTL: 1} },
		"entries":         func(c *client.Config) { c.Cache = client.CacheConfig{AllowTTL: 1, Audiences: audiences, Entries: -1} },
	} {
		cfg := client.Config{Replicas: replicas, SVIDDir: svidDir}
		change(&cfg)
		_, err := client.New(cfg)
		contains(t, fmt.Sprint(err), want)
	}
}

func BenchmarkCheck(b *testing.B) {
	log := testkit.Must(os.Create(filepath.Join(b.TempDir(), "log")))
	defer log.Close()
	c, token := connect(b, client.Config{Log: slog.New(slog.NewJSONHandler(log, nil))}), tokenOf("milo")
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	b.ReportAllocs()
	for b.Loop() {
		testkit.OK(b, c.Require(ctx, client.Token(token), web, remove))
	}
}
