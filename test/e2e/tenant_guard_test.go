package e2e

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAuthenticationIsOnByDefault(t *testing.T) {
	t.Parallel()
	s := serve(t)
	r := s.anonymous().with(tenantapi.DevHeader, "acme").send("GET /me", "")
	same(t, "the header without --dev", r.refusal(), problem.Unauthenticated)
	contains(t, r.header.Get("WWW-Authenticate"), "/.well-known/oauth-protected-resource")
	for _, token := range []string{"", internalToken} {
		s.anonymous().with(tenantapi.InternalHeader, token).refused(problem.NotPermitted, "POST /internal/tenant-keys", `{"workspace":"acme"}`)
	}
	key := parse[tenant.TenantKey](s.run("", "tenants", "key", "acme", "--json"))
	s.holderOf(key.APIKey).is("acme admin")
	for _, bad := range []string{"ak_", key.APIKey + "a", key.APIKey[:len(key.APIKey)-1], "inv_" + key.APIKey[3:], "a.b.c"} {
		s.holderOf(bad).ended()
	}
	s.as("/service/app").refused(post, "/v4/tenant-keys", `{"workspace":"acme"}`, 403, problem.CallerUnknown)
}

func TestDevIsForThisMachineAlone(t *testing.T) {
	t.Parallel()
	s := serve(t, "--dev")
	s.apply(`{"kind":"domain","id":"cloud"}`)
	dev := s.anonymous().with(tenantapi.DevHeader, "acme")
	dev.is("acme admin")
	dev.with("Origin", "http://localhost:3000").with("Host", "localhost").is("acme admin")
	s.anonymous().ended()
	for _, header := range [][2]string{
		{"Host", "rebound.example"}, {"Host", "localhost.evil.example"}, {"Origin", "https://evil.example"}, {"Origin", "null"},
		{"X-Forwarded-For", "192.0.2.1"}, {"Forwarded", "for=192.0.2.1"}, {"Authorization", "Bearer ak_wrong"},
	} {
		dev.with(header[0], header[1]).ended()
		same(t, "MCP with "+header[1], dev.with(header[0], header[1]).rpc("tools/list", "{}").refusal() != "", true)
	}
	dev.with(tenantapi.DevHeader, "cloud").refused(problem.Conflict, "GET /me", "")
	dev.with(tenantapi.DevHeader, "_shared").refused(problem.BadRequest, "GET /me", "")
	dev.refused(problem.NotPermitted, "GET /internal/events", "")
}

func TestBadTenantSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{
		"--oidc-audience":  {"--oidc-issuer", "http://127.0.0.1:1"},
		"--oidc-issuer":    {"--oidc-issuer", "ftp://127.0.0.1:1", "--oidc-audience", "a"},
		"is not an origin": {"--cors-origins", "*"},
		"--max-workspaces": {"--max-workspaces", "0"},
		"postgres://USER":  {"--database-url", "mysql://me:hunter2@127.0.0.1:1/db"},
		"loopback":         {"--dev", "--listen", ":0"},
	} {
		_, stderr, err := corbel(t, "", slices.Concat([]string{"serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0"}, flags)...)
		same(t, want+" fails", err != nil, true)
		contains(t, stderr, want)
		lacks(t, "the message", stderr, "hunter2")
	}
}

func TestOnlyNamedOriginsMayCall(t *testing.T) {
	t.Parallel()
	const app, allow = "https://app.example", "Access-Control-Allow-Origin"
	s := serveTenants(t, "--cors-origins", app)
	key := s.tenantKey("acme")
	preflight := func(origin, method, path string) string {
		asking := s.anonymous().with("Origin", origin).with("Access-Control-Request-Method", method).with("Access-Control-Request-Headers", "authorization,x-corbel-workspace")
		return asking.send("OPTIONS "+path, "").header.Get(allow)
	}
	same(t, "a preflight", preflight(app, "PATCH", "/members/x"), app)
	same(t, "one for MCP", preflight(app, "POST", "/mcp"), app)
	same(t, "another site's", preflight(app+".evil.example", "GET", "/me"), "")
	same(t, "one for the operator's routes", preflight(app, "POST", "/internal/tenant-keys"), "")

	r := key.with("Origin", app).ok("GET /me", "")
	same(t, "a reply", r.header.Get(allow)+r.header.Get("Access-Control-Allow-Credentials"), app)
	contains(t, r.header.Get("Access-Control-Expose-Headers"), "Link", route.VersionHeader, tenantapi.WorkspaceHeader)
	same(t, "a refusal", s.anonymous().with("Origin", app).send("GET /me", "").header.Get(allow), app)
	same(t, "a reply to another site", key.with("Origin", "https://evil.example").ok("GET /me", "").header.Get(allow), "")
	same(t, "MCP from the site", key.with("Origin", app).rpc("tools/list", "{}").refusal(), "")
	same(t, "MCP from another", key.with("Origin", "https://evil.example").rpc("tools/list", "{}").refusal(), problem.NotPermitted)
}

func TestFailedCredentialsAreLimited(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	key := s.tenantKey("acme")
	exhaust := func(v visitor, request string, until problem.Code) {
		t.Helper()
		for range 100 {
			v.refused(until, request, "")
		}
		testkit.Eventually(t, "the limit is reached", func() bool {
			r := v.send(request, "")
			return r.refusal() == problem.RateLimited && r.header.Get("Retry-After") != ""
		})
	}
	exhaust(s.holderOf("ak_wrong"), "GET /me", problem.Unauthenticated)
	key.is("acme admin")
	s.asOperator().ok("GET /internal/events", "")

	guesser := s.anonymous().with(tenantapi.InternalHeader, "guess")
	exhaust(guesser, "GET /internal/events", problem.NotPermitted)
	testkit.Eventually(t, "the right guess is refused too", func() bool {
		guesser.send("GET /internal/events", "")
		return s.asOperator().send("GET /internal/events", "").refusal() == problem.RateLimited
	})
}

func TestWhichTokensSignAPersonIn(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	ana := s.person("ana").founds("acme")
	for _, token := range []string{
		s.idp.Token(`{"sub":"ana","aud":"another-application"}`), s.idp.Token(sub("ana"), "aud"), s.idp.Token(sub("ana"), "exp"),
		s.idp.Token(`{"sub":"ana","exp":1}`), s.idp.Token(`{"sub":""}`), s.idp.Token(`{}`),
		testkit.NewIssuer(s.idp.Iss).Token(sub("ana")), s.trust().Token(sub(ana.subject)),
	} {
		lacks(t, "the refusal", s.holderOf(token).refused(problem.Unauthenticated, "GET /me", ""), token)
	}

	// A person is the sub, whatever the email.
	s.holderOf(s.idp.Token(`{"sub":"mallory","email":"ana@people.example"}`)).is("none")
	contains(t, s.holderOf(s.idp.Token(`{"sub":"ana","email":"married@people.example"}`)).ok("GET /members", "").body, "married@")

	stranger, before, start := testkit.NewIssuer(s.idp.Iss), s.idp.keyFetches.Load(), time.Now()
	for i := range 40 {
		stranger.KeyID = fmt.Sprint("unknown", i)
		s.holderOf(stranger.Token(sub("ana"))).ended()
	}
	if fetches, allowed := s.idp.keyFetches.Load()-before, 4+int64(time.Since(start).Seconds()); fetches > allowed {
		t.Errorf("40 unknown kids caused %d fetches, and the rate allows %d", fetches, allowed)
	}

	jwt, key := ana.exchanged(), ana.key("")
	s.outside().revokeToken(ana.bearer)
	ana.ended()
	jwt.ended()
	key.is("acme admin")
	s.apply(line(&iam.Revocation{UserID: ana.subject, IssuedBefore: iam.InstantOf(time.Now())}))
	key.ended()
}

func TestSecretsAndEmailsStayWhereTheyBelong(t *testing.T) {
	t.Parallel()
	for name, flags := range groupings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serveTenants(t, flags...)
			s.trust()
			replica, robot := s.addReplica("r"), s.tenantKey("acme")
			invite, ana := robot.invites(iam.Admin), s.person("ana")
			ana.ok(acceptInvite, tokenOf(invite))
			key := ana.key(`{"label":"a-label-that-replicas-hold"}`)
			key.may()
			jwt := key.exchanged()
			ana.refused(problem.BadRequest, acceptInvite, fmt.Sprintf(`{"token":[%q]}`, invite.Token))
			contains(t, ana.ok("GET /audit", "").body, "ana@people.example")
			app := replica.with(s.issue("/service/app"))
			same(t, "the check", app.verdictAfter(ana.ok("PATCH /workspace", `{"logoUrl":"https://logos.example/a"}`), jwt.bearer, "corbel:runs:read"), "allowed")

			secrets := []string{internalToken, robot.bearer, key.bearer, invite.Token, ana.bearer, jwt.bearer}
			for _, secret := range secrets[1:4] {
				sum := sha256.Sum256([]byte(secret))
				secrets = append(secrets, secret[len(secret)-20:], string(sum[:]), hex.EncodeToString(sum[:]))
			}
			private := append([]string{"people.example", "logos.example"}, secrets...)
			onReplica := everythingIn(t, replica.dir) + replica.output.String()
			contains(t, onReplica, "a-label-that-replicas-hold")
			lacks(t, "the replica", onReplica, private...)
			lacks(t, "the voter's logs and export", s.log("")+s.output.String()+s.run("", "export"), private...)
			lacks(t, "the operator's feed", s.asOperator().ok("GET /internal/events", "").body, private...)
			lacks(t, "the voter's folder", everythingIn(t, s.dir), secrets...)
			contains(t, s.log("authorize"), key.keyID, "app:docs:edit")
		})
	}
}

// everythingIn returns the bytes of all the files under a folder.
func everythingIn(t *testing.T, dir string) string {
	var all strings.Builder
	testkit.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // a running node may have just deleted it
			all.Write(data)
		}
		return err
	}))
	return all.String()
}
