package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// The public client that oidcProvider knows, and the aud of its access tokens.
const (
	oidcClientID = "corbel-web"
	oidcAudience = "corbel"
)

// oidcProvider is a real OpenID Connect provider, oidc-provider from npm. Its
// URL stands from the start, and answers 502 while it is not running. Its
// sign-in page has one input, named login, and loads nothing.
type oidcProvider struct {
	t   *testing.T
	url string
	// people has each person's claims, by sub.
	people map[string]jsontext.Value
	// keys are published, and the first signs.
	keys    []jose.JSONWebKey
	script  string
	process *process
	address atomic.Pointer[string]
}

func newOIDCProvider(t *testing.T, people map[string]jsontext.Value) *oidcProvider {
	t.Helper()
	need(t, "node")
	need(t, "npm")
	installed, err := installOIDCProvider()
	testkit.OK(t, err)
	dir := t.TempDir()
	p := &oidcProvider{t: t, people: people, keys: []jose.JSONWebKey{newOIDCKey()}, script: filepath.Join(dir, "provider.mjs")}
	testkit.OK(t, os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(dir, "node_modules")))
	testkit.OK(t, os.WriteFile(p.script, testkit.Must(os.ReadFile("testdata/oidc/provider.js")), 0o600))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address := p.address.Load(); address == nil {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *address}).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	p.url = front.URL
	return p
}

// installOIDCProvider returns a folder in the user's cache that has the packages of testdata/oidc.
var installOIDCProvider = sync.OnceValues(func() (string, error) {
	lock, lockErr := os.ReadFile("testdata/oidc/package-lock.json")
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "corbel-ci", fmt.Sprintf("oidc-%.8x", sha256.Sum256(lock)))
	if _, missing := os.Stat(dir); cmp.Or(lockErr, err) != nil || missing == nil {
		return dir, cmp.Or(lockErr, err)
	}
	unfinished := dir + "." + rand.Text()
	defer os.RemoveAll(unfinished)
	if err := os.CopyFS(unfinished, os.DirFS("testdata/oidc")); err != nil {
		return "", err
	}
	install := exec.CommandContext(context.Background(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = unfinished
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	if err := os.Rename(unfinished, dir); !errors.Is(err, fs.ErrExist) { // another run may have got there first
		return dir, err
	}
	return dir, nil
})

func newOIDCKey() jose.JSONWebKey {
	return jose.JSONWebKey{Key: testkit.Must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: rand.Text(), Algorithm: "RS256", Use: "sig"}
}

func (p *oidcProvider) flags() []string {
	return []string{"--oidc-issuer", p.url, "--oidc-audience", oidcAudience}
}

// start runs the provider, or runs it anew, with its people and keys as they are now.
func (p *oidcProvider) start(redirectURIs ...string) {
	p.t.Helper()
	p.stop()
	settings := filepath.Join(p.t.TempDir(), "settings.json")
	testkit.OK(p.t, os.WriteFile(settings, testkit.JSON(map[string]jsontext.Value{
		"issuer": testkit.JSON(p.url), "audience": testkit.JSON(oidcAudience), "clientId": testkit.JSON(oidcClientID),
		"redirectUris": testkit.JSON(append(redirectURIs, p.ownRedirect())), "keys": testkit.JSON(p.keys), "people": testkit.JSON(p.people),
	}), 0o600))
	p.process = spawn(p.t, "node", p.script, settings)
	p.address.Store(new(strings.TrimPrefix(p.process.awaitLine("listening on "), "listening on ")))
}

func (p *oidcProvider) stop() {
	if p.address.Swap(nil) != nil {
		p.process.kill()
	}
}

// ownRedirect is where signIn is sent with its code.
func (p *oidcProvider) ownRedirect() string { return p.url + "/signed-in" }

// signIn goes through the authorization code flow with PKCE as a browser would, and returns the access token.
func (p *oidcProvider) signIn(login string) string {
	p.t.Helper()
	ctx, verifier := p.t.Context(), oauth2.GenerateVerifier()
	config := oauth2.Config{
		ClientID: oidcClientID, RedirectURL: p.ownRedirect(), Scopes: []string{"openid", "email"},
		Endpoint: testkit.Must(oidc.NewProvider(ctx, p.url)).Endpoint(),
	}
	config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	browser := http.Client{Jar: testkit.Must(cookiejar.New(nil))}
	visit := func(method, address string, form url.Values) *url.URL {
		resp, err := browser.Do(testkit.Must(http.NewRequestWithContext(ctx, method, address, strings.NewReader(form.Encode()))))
		testkit.OK(p.t, err)
		defer resp.Body.Close()
		return resp.Request.URL
	}
	form := visit(get, config.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)), nil)
	back := visit(post, form.String(), formOf("login", login))
	token, err := config.Exchange(ctx, back.Query().Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		p.t.Fatalf("signing in ended at %s: %v", back, err)
	}
	return token.AccessToken
}
