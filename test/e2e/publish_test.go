package e2e

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestEveryNodeServesWhatVerifiersNeed(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--single-group")
	s.apply(milosGrant,
		`{"kind":"caller","spiffe_id":"`+trustDomain+`/tool","targets":["system"],"may_inspect":true}`,
		`{"kind":"service","id":"glance","type":"image"}`,
		`{"kind":"service","id":"nova","type":"compute","name":"Nova"}`,
		`{"kind":"service","id":"old","type":"compute","enabled":false}`,
		`{"kind":"endpoint","id":"n1","service_id":"nova","region":"north","url":"https://n.example/%(project_id)s"}`,
		`{"kind":"endpoint","id":"n2","service_id":"nova","region":"south","interface":"internal","url":"https://s.example"}`,
		`{"kind":"endpoint","id":"n3","service_id":"nova","url":"https://off.example","enabled":false}`)
	nova, stranger, foreign := s.issue("/service/nova"), s.issue("/stranger"), issuer.Token(sub("rhea"))
	live, revoked := s.as("/service/heat").obtain(redemptionOf("nightly")).AccessToken, s.mint("rhea")
	version, replica := s.outside().revokeToken(revoked), s.addReplica("r")
	const (
		glance = `{"id":"glance","type":"image","endpoints":[]}`
		north  = `{"id":"n1","interface":"public","region":"north","url":"https://n.example/%(project_id)s"}`
		south  = `{"id":"n2","interface":"internal","region":"south","url":"https://s.example"}`
	)
	novaAt := func(endpoints string) string {
		return `{"id":"nova","type":"compute","name":"Nova","endpoints":[` + endpoints + `]}`
	}

	for kind, node := range map[string]*server{"voter": s, "replica": replica} {
		c, public := node.with(nova), node.outside()
		c.reach(version)
		for _, listener := range []*client{c, public} {
			for _, name := range []string{"openid-configuration", "oauth-authorization-server"} {
				contains(t, listener.ok(get, "/.well-known/"+name, "").body, `"issuer":"http://`+s.public+`"`,
					`"jwks_uri":"http://`+node.public+publish.JWKSPath, `"token_endpoint":"http://`+s.public+publish.TokenPath)
			}
			if !slices.Contains(listener.publishedKIDs(), kidOf(live)) {
				t.Errorf("%s lacks the key that signs", listener.base)
			}
		}

		introspect := func(jwt string) string { return c.postForm(publish.IntrospectPath, formOf("token", jwt)).body }
		contains(t, introspect(live), `"active":true`, `"sub":"milo"`, `"grant_id":"nightly"`, `"aud":["corbel"]`, `"version":{`,
			fmt.Sprintf(`"jti":%q`, claimsIn(live).JTI), fmt.Sprintf(`"exp":%d`, claimsIn(live).Exp))
		contains(t, introspect(foreign), `"active":true`, `"iss":"https://id.example"`)
		for _, jwt := range []string{revoked, "nonsense", issuer.Token(sub("nobody"))} {
			if got := introspect(jwt); !strings.HasPrefix(got, `{"active":false,"version":`) {
				t.Errorf("%s: got %s", kind, got)
			}
		}

		for query, want := range map[string]string{
			"": glance + "," + novaAt(north+","+south), "?type=image": glance, "?region=north": novaAt(north), "?interface=internal": novaAt(south), "?type=dns": "",
		} {
			if got := strings.TrimSpace(c.ok(get, publish.CatalogPath+query, "").body); got != "["+want+"]" {
				t.Errorf("%s %s: got %s", kind, query, got)
			}
		}
		page := public.bearing(live, 200, get, publish.CatalogPath+"?limit=1", "")
		next, _, _ := strings.Cut(strings.TrimPrefix(page.header.Get("Link"), "<"), ">")
		last := public.bearing(live, 200, get, next, "")
		if page.body+last.body != "["+glance+"]\n["+novaAt(north+","+south)+"]\n" || last.header.Get("Link") != "" {
			t.Errorf("%s: the pages are %s and %s", kind, page.body, last.body)
		}
		public.bearing(revoked, 401, get, publish.CatalogPath, "")
		public.refused(get, publish.CatalogPath, "", 401, problem.Unauthenticated)

		contains(t, c.ok(get, publish.CapabilitiesPath, "").body, `"node":"`+kind+`"`, `"audience":"corbel"`, `"lifetime_seconds":900`,
			`"postures":{"asserts_chain":[],"may_inspect":["`+trustDomain+`/tool"],"delegated_chains":true,"single_group":true}`)

		for _, path := range []string{publish.CatalogPath, publish.CapabilitiesPath, publish.FeedPath} {
			node.with(stranger).refused(get, path, "", 403, problem.CallerUnknown)
		}
		contains(t, node.with(stranger).postForm(publish.IntrospectPath, formOf("token", live)).body, `"code":"caller_unknown"`)
		public.refused(post, publish.IntrospectPath, "", 404, problem.NotFound)
		public.refused(get, publish.FeedPath, "", 404, problem.NotFound)
		public.refused(get, publish.CapabilitiesPath, "", 404, problem.NotFound)
	}
	for _, path := range []string{publish.TokenPath, publish.RevokePath} {
		replica.with(nova).refused(post, path, "", 403, problem.NotPermitted)
		replica.outside().refused(post, path, "", 404, problem.NotFound)
	}

	hasty := s.addReplica("hasty", "--max-staleness", "250ms").with(nova)
	s.kill()
	testkit.Eventually(t, "the replica is stale", func() bool { return hasty.do(get, publish.JWKSPath, "").status != http.StatusOK })
	for _, path := range []string{publish.CatalogPath, publish.CapabilitiesPath, publish.FeedPath} {
		testkit.Eventually(t, path+" is refused", func() bool { return strings.Contains(hasty.do(get, path, "").body, `"code":"stale"`) })
	}
	contains(t, hasty.postForm(publish.IntrospectPath, formOf("token", live)).body, `"code":"stale"`)
}

// feedReader follows the revocation feed as an outside verifier would.
type feedReader struct {
	roots  *x509.CertPool
	cursor string
	resets int
	known  []string
}

func newFeedReader(svidDir string) *feedReader {
	f := &feedReader{roots: x509.NewCertPool()}
	f.roots.AppendCertsFromPEM(material(svidDir).Bundle)
	return f
}

// page reads up to two revocations, and reports whether there are more.
func (f *feedReader) page(c *client) bool {
	c.t.Helper()
	signed := testkit.Must(jose.ParseSignedCompact(c.ok(get, publish.FeedPath+"?limit=2&cursor="+f.cursor, "").body, []jose.SignatureAlgorithm{jose.ES256}))
	leaf := testkit.Must(signed.Signatures[0].Protected.Certificates(x509.VerifyOptions{Roots: f.roots}))[0][0]
	page := parse[publish.FeedPage](string(testkit.Must(signed.Verify(leaf.PublicKey))))
	if page.Iss != testkit.Must(x509svid.IDFromCert(leaf)).String() || page.After != f.cursor || len(page.Revocations) > 2 || page.AsOf.IsZero() {
		c.t.Errorf("after %q: got %+v", f.cursor, page)
	}
	if f.cursor = page.Cursor; page.Reset {
		f.known, f.resets = nil, f.resets+1
	}
	for _, r := range page.Revocations {
		f.known = append(f.known, r.JTI+r.UserID)
	}
	return page.More
}

// expect reads to the end.
func (f *feedReader) expect(c *client, resets int, known string) {
	c.t.Helper()
	for more := true; more; {
		more = f.page(c)
	}
	if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(f.known))), " "); got != known || f.resets != resets {
		c.t.Errorf("got %s after %d resets, want %s after %d", got, f.resets, known, resets)
	}
}

func revocationOf(jti string, expiresIn time.Duration) string {
	return line(&iam.Revocation{JTI: jti, ExpiresAt: iam.InstantOf(time.Now().Add(expiresIn))})
}

func TestTheRevocationFeedMissesNothing(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	dir := s.issue("/service/nova")
	voter, replica, reader := s.with(dir), s.addReplica("r").with(dir), newFeedReader(dir)
	replica.reach(s.apply(revocationOf("b", time.Hour), revocationOf("c", time.Hour), revocationOf("d", time.Hour)))
	if !reader.page(replica) {
		t.Fatal("three revocations fit a page of two")
	}
	// These sort before the place that the listing has reached.
	s.apply(revocationOf("a", time.Hour), `{"kind":"user","id":"rhea","delete":true}`)
	reader.expect(voter, 1, "a b c d rhea")

	reader.known = nil
	replica.reach(s.outside().revokeToken(issuer.Token(`{"sub":"milo","jti":"e"}`)))
	reader.expect(replica, 1, "e")
	reader.known = nil
	reader.expect(replica, 1, "")

	history := strings.Split(voter.check(question("none", "system")).Version.Assignment[0].String(), "@")[1]
	replica.refused(get, publish.FeedPath+"?cursor="+route.Cursor(`{"h":"`+history+`","n":99}`), "", 503, problem.Behind)
	replica.refused(get, publish.FeedPath+"?cursor=nonsense", "", 400, problem.BadRequest)
	s.apply(`{"kind":"caller","spiffe_id":"` + trustDomain + `/partner","targets":["domain:acme"]}`)
	s.as("/partner").refused(get, publish.FeedPath, "", 403, problem.OutOfRange)

	restored := newServer(t, "corbel", "serve")
	restored.run(s.run("", "backup", "-"), "restore", "--tier-key", datadir.Dir(s.dir).TierKey(), "-")
	restored.restart()
	reader.expect(restored.with(dir), 2, "a b c d e rhea")
}

func TestExpiredRevocationsAreSwept(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	dir := s.issue("/service/nova")
	replica := s.addReplica("r").with(dir)
	s.apply(revocationOf("expired", -time.Hour), revocationOf("in-leeway", -time.Second), revocationOf("live", time.Hour),
		`{"kind":"revocation","user_id":"milo","issued_before":"2020-01-01T00:00:00Z"}`)
	replica.catchUp(s.with(dir))
	replica.eventually(true, issuer.Token(`{"sub":"rhea","jti":"expired"}`), "project:web")
	replica.expect("credential_invalid", issuer.Token(`{"sub":"rhea","jti":"in-leeway"}`), "project:web", list)
	newFeedReader(dir).expect(replica, 1, "in-leeway live milo")
}
