package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func revokePerson(subject string) string {
	return fmt.Sprintf(`{"kind":"revocation","user_id":%q,"issued_before":%q}`, subject, time.Now().Add(time.Second).UTC().Format(time.RFC3339))
}

func TestAConsoleSessionFromItsLinkToItsEnd(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ana, link := s.guest(), s.loginLink("ana")
	ana.send(http.MethodHead, link, nil)
	same(t, "a link that is loaded as an image", ana.send(get, link, nil, "Sec-Fetch-Dest", "image").status, http.StatusForbidden)
	same(t, "a link with another ending", ana.open(link[:len(link)-4]+"0000").status, http.StatusForbidden)
	same(t, "signed out so far", ana.signedOut(), true)

	first := ana.reads(link, "Welcome to Corbel")
	cookie := first.cookies[0]
	if len(first.cookies) != 1 || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Domain != "" {
		t.Errorf("the cookies are %v", first.cookies)
	}
	policy := first.header.Get("Content-Security-Policy")
	contains(t, policy, "default-src 'none'", "script-src 'self';", "form-action 'self'", "frame-ancestors 'none'", "base-uri 'none'")
	lacks(t, "the policy", policy, "unsafe")
	same(t, "caching", first.header.Get("Cache-Control"), "no-store")

	late := s.guest()
	same(t, "a link's second use", late.open(link).status, http.StatusForbidden)
	same(t, "its second user is signed out", late.signedOut(), true)

	// The jar sends a host's cookies to each of its ports.
	elsewhere := ana.twin()
	elsewhere.home = s.addVoter("second").guest().home
	elsewhere.submits("/new", "name", "Acme")
	ana.reads("/w/acme/settings", "Danger zone")
	contains(t, ana.submits("/logout").body, "You have signed out")
	same(t, "a copy of the cookie, after signing out", elsewhere.signedOut(), true)

	ben := s.signedIn("ben")
	s.apply(revokePerson(iam.PersonID(tenant.LocalIssuer, "ben")))
	same(t, "a revoked person is signed out", ben.signedOut(), true)
	lacks(t, "the logs", s.output.String()+s.log("audit"), cookie.Value, link[strings.Index(link, "=")+1:])
}

// briefProvider signs ana in at once, with tokens that it says last a second. Each refresh token works once.
type briefProvider struct {
	*testkit.Issuer
	mu                sync.Mutex
	refreshToken      string
	renewals, refusal int
}

func serveBriefly(t *testing.T) (*server, *briefProvider) {
	p, mux := new(briefProvider), http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	p.Issuer = testkit.NewIssuer(site.URL)
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/auth","token_endpoint":"%[1]s/token"}`, site.URL)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, p.Record().JWKS) })
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+r.FormValue("state"), http.StatusSeeOther)
	})
	mux.HandleFunc("/token", p.serveToken)
	return serve(t, "--oidc-issuer", site.URL, "--oidc-audience", testkit.Audience), p
}

func (p *briefProvider) serveToken(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if given := r.FormValue("refresh_token"); given != "" {
		if p.refusal != 0 || given != p.refreshToken {
			w.WriteHeader(cmp.Or(p.refusal, http.StatusBadRequest))
			return
		}
		p.renewals++
	}
	p.refreshToken = rand.Text()
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"token_type":"Bearer","expires_in":1,"access_token":%q,"refresh_token":%q}`, p.Token(sub("ana")), p.refreshToken)
}

// refuse sets the status of renewals, with zero for none, and returns how many there have been.
func (p *briefProvider) refuse(status int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = status
	return p.renewals
}

func TestTheProviderRenewsAConsoleSessionOrEndsIt(t *testing.T) {
	t.Parallel()
	s, idp := serveBriefly(t)
	ana := s.guest()
	ana.reads("/login/start", "Welcome to Corbel")
	token := ana.csrf()
	testkit.Eventually(t, "two renewals, which keep open forms good", func() bool { return ana.csrf() == token && idp.refuse(0) >= 2 })

	idp.refuse(http.StatusTooManyRequests)
	testkit.Eventually(t, "a busy provider holds the session up", func() bool { return ana.open("/new").status == http.StatusServiceUnavailable })
	idp.refuse(0)
	same(t, "the session goes on", ana.csrf(), token)

	twin := ana.twin()
	idp.refuse(http.StatusBadRequest)
	testkit.Eventually(t, "a refusal ends the session", ana.signedOut)
	idp.refuse(0)
	same(t, "a copy of its cookie", twin.signedOut(), true)

	ana.reads("/login/start", "Welcome to Corbel")
	s.apply(revokePerson(iam.PersonID(idp.Iss, "ana")))
	same(t, "a revoked person is signed out", ana.signedOut(), true)
}

func TestSigningInNeverLeavesTheConsole(t *testing.T) {
	t.Parallel()
	s, _ := serveBriefly(t)
	ana := s.guest()
	start := ana.reads("/new?name=Acme", "Sign in to Corbel").find(`href="([^"]*/login/start[^"]*)"`)
	same(t, "the page that was asked for", ana.reads(start).at.String(), ana.home+"/new?name=Acme")
	for _, next := range []string{
		"https://elsewhere.invalid/", "//elsewhere.invalid", `/\elsewhere.invalid`, "/../docs", "/%2e%2e/docs", "/w/../../docs", "/\t/elsewhere.invalid",
		"javascript:flag=1", "@elsewhere.invalid", "*", "/" + strings.Repeat("long", 2000),
	} {
		same(t, fmt.Sprintf("after %.30q", next), ana.reads("/login/start?next="+url.QueryEscape(next)).at.String(), ana.home+"/new")
	}
	stranger := s.guest()
	same(t, "a sign-in that another browser began", stranger.open("/callback?code=c&state=theirs").status, http.StatusForbidden)
	same(t, "its victim is signed out", stranger.signedOut(), true)
}

func TestTheConsoleBehindAProxy(t *testing.T) {
	t.Parallel()
	front := httptest.NewUnstartedServer(nil)
	t.Cleanup(front.Close)
	origin := "http://" + front.Listener.Addr().String()
	s := serve(t, "--public-url", origin+"/iam")
	front.Config.Handler = http.StripPrefix("/iam", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.public})
	}})
	front.Start()

	ana := s.guest()
	ana.home = origin + "/iam/console"
	same(t, "the root", ana.reads(origin+"/iam/").at.Path, "/iam/console/login")
	ana.reads(s.loginLink("ana"))
	made := ana.send(post, "/new", formOf("name", "Acme", "csrf", ana.csrf()), "Origin", origin)
	same(t, "the new workspace", made.at.Path, "/iam/console/w/acme")
	ana.reads(origin+made.find(`stylesheet" href="([^"]+)"`), "color")
	lacks(t, "the page", made.body, `="/console`)
}

func TestOverHTTPSTheCookieIsOnlyTheHosts(t *testing.T) {
	t.Parallel()
	s := serve(t, "--public-url", "https://corbel.invalid")
	_, path, _ := strings.Cut(s.loginLink(), "/console")
	if cookie := s.guest().open(path).cookies[0]; cookie.Name != "__Host-corbel_session" || !cookie.Secure || !cookie.HttpOnly || cookie.Path != "/" {
		t.Errorf("the cookie is %v", cookie)
	}
}

func TestTheDemoPrintsALinkToTheConsole(t *testing.T) {
	t.Parallel()
	demo := spawn(t, "corbel", "demo")
	demo.awaitLine("Press Ctrl-C")
	(&server{t: t}).guest().reads(strings.TrimSpace(demo.awaitLine("/console/login/link")), "Initech", "uppercase", "Access explorer")
	demo.stop()
}
