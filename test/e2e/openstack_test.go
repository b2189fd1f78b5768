package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// serviceAPI is a client of one of OpenStack's APIs.
type serviceAPI struct {
	t    *testing.T
	base string
}

func (o serviceAPI) try(fernet, method, path, body string, headers ...string) (reply, error) {
	req := testkit.Must(http.NewRequestWithContext(o.t.Context(), method, o.base+path, strings.NewReader(body)))
	headers = append(headers, "Content-Type", "application/json", "Accept", "application/json", "OpenStack-API-Version", "placement 1.39")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	if fernet != "" {
		req.Header.Set("X-Auth-Token", fernet)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(text)}, err
}

func (o serviceAPI) await(path string) {
	testkit.Eventually(o.t, o.base+" answers", func() bool { _, err := o.try("", get, path, ""); return err == nil })
}

func (o serviceAPI) call(status int, fernet, method, path, body string, headers ...string) reply {
	o.t.Helper()
	r, err := o.try(fernet, method, path, body, headers...)
	if testkit.OK(o.t, err); r.status != status {
		o.t.Fatalf("%s %s: got %d %.400s, want %d", method, path, r.status, r.body, status)
	}
	return r
}

type made struct {
	ID     string `json:"id"`
	Secret string `json:"secret"`
}

func (o serviceAPI) create(fernet, path, kind, fields string) made {
	o.t.Helper()
	return parse[map[string]made](o.call(201, fernet, post, path, fmt.Sprintf(`{%q:{%s}}`, kind, fields)).body)[kind]
}

// login returns a Fernet token. scope is empty, or a member of the request with its comma.
func (o serviceAPI) login(user, scope string) string {
	o.t.Helper()
	const form = `{"auth":{"identity":{"methods":["password"],"password":{"user":{"name":%q,"domain":{"id":"default"},"password":"pw"}}}%s}}`
	return o.call(201, "", post, "/auth/tokens", fmt.Sprintf(form, user, scope)).header.Get("X-Subject-Token")
}

const keystoneConf = `[database]
connection = %s
[cache]
enabled = false
[resource]
admin_project_name = admin
admin_project_domain_name = Default
[oslo_policy]
policy_file = %[2]s/policy.yaml
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = %[2]s/fernet
[fernet_receipts]
key_repository = %[2]s/fernet
`

// The first rule is as the docs advise, and the second lets a member lend roles by OAuth.
const keystonePolicy = `"identity:validate_token": "@"
"identity:authorize_request_token": "role:member"
`

const placementConf = `[placement_database]
connection = sqlite:///%s/placement.db
sync_on_startup = true
[oslo_policy]
policy_file = %[1]s/policy.yaml
[corbel]
replicas = %s
svid_dir = %s
timeout = 60
public_paths = /
keystone_tokens = exchange
token_urls = http://%s
`

func writeIn(t *testing.T, dir, name, text string) string {
	testkit.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	return filepath.Join(dir, name)
}

func startPlacement(t *testing.T, voter, replica *server) serviceAPI {
	dir, port := t.TempDir(), testkit.FreePort(t)
	sample := writeIn(t, dir, "sample.yaml", python(t, "-c", "from oslo_policy import generator; generator._generate_sample(['placement'])"))
	importing := []string{"operations", "import", "--service", "placement", sample}
	voter.run("", importing...)
	writeIn(t, dir, "policy.yaml", voter.run("", append(importing, "--print", "policy")...))
	writeIn(t, dir, "placement.conf", fmt.Sprintf(placementConf, dir, replica.internal, voter.issue("/service/placement"), voter.public))
	cmd := exec.Command("../../python/run", testkit.Must(filepath.Abs("testdata/keystone/serve_placement.py")), fmt.Sprint(port)) //nolint:noctx // it ends with its input
	var printed output
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), "CORBEL_TEST_PROGRAMS=true", "OS_PLACEMENT_CONFIG_DIR="+dir), &printed, &printed
	input := testkit.Must(cmd.StdinPipe())
	testkit.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = input.Close()
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("Placement ended (%v), and printed:\n%s", err, printed.String())
		}
	})
	return serviceAPI{t, fmt.Sprint("http://127.0.0.1:", port)}
}

func TestRealKeystoneAndPlacement(t *testing.T) {
	t.Parallel()
	need(t, "keystone-wsgi-public")
	needModules(t, "psycopg2", "placement", "pip", "wheel", "httptools")
	dir, port := t.TempDir(), testkit.FreePort(t)
	db := newCloudDB(t, func(url string) {
		conf := writeIn(t, dir, "keystone.conf", fmt.Sprintf(keystoneConf, strings.Replace(url, "postgres:", "postgresql+psycopg2:", 1), dir))
		writeIn(t, dir, "policy.yaml", keystonePolicy)
		testkit.OK(t, os.Mkdir(filepath.Join(dir, "fernet"), 0o700))
		for _, args := range [][]string{
			{"db_sync"}, {"fernet_setup", "--keystone-user", fmt.Sprint(os.Getuid()), "--keystone-group", fmt.Sprint(os.Getgid())},
			{"bootstrap", "--bootstrap-password", "pw", "--bootstrap-public-url", "https://keystone.example/v3"},
		} {
			if out, err := exec.CommandContext(t.Context(), "keystone-manage", append([]string{"--config-file", conf}, args...)...).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", args, err, out)
			}
		}
	})
	running := spawn(t, "env", "OS_KEYSTONE_CONFIG_DIR="+dir, "keystone-wsgi-public", "--host", "127.0.0.1", "--port", fmt.Sprint(port))
	keystone := serviceAPI{t, fmt.Sprintf("http://127.0.0.1:%d/v3", port)}
	s, issuer := db.voter("--keystone-url", keystone.base, "--min-version-wait", "10s")
	replica, svid := s.addReplica("r", db.flags("--min-version-wait", "10s")...), s.issue("/service/nova")
	placement, voter, a := startPlacement(t, s, replica), s.with(svid), &asker{client: replica.with(svid), issuer: issuer}
	keystone.await("")

	admin := keystone.login("admin", `,"scope":{"project":{"name":"admin","domain":{"id":"default"}}}`)
	web := keystone.create(admin, "/projects", "project", `"name":"web"`).ID
	staging := keystone.create(admin, "/projects", "project", `"name":"staging","parent_id":"`+web+`"`).ID
	ada, bo := keystone.create(admin, "/users", "user", `"name":"ada","password":"pw"`).ID, keystone.create(admin, "/users", "user", `"name":"bo","password":"pw"`).ID
	role := func(name string) string {
		return parse[struct {
			Roles []made `json:"roles"`
		}](keystone.call(200, admin, get, "/roles?name="+name, "").body).Roles[0].ID
	}
	member, onWeb := role("member"), `,"scope":{"project":{"id":"`+web+`"}}`
	onStaging := "/projects/" + staging + "/users/" + ada + "/roles/" + member
	keystone.call(204, admin, http.MethodPut, "/projects/"+web+"/users/"+ada+"/roles/"+member, "")
	for _, step := range []struct{ method, roles string }{{http.MethodPut, " member reader"}, {http.MethodDelete, ""}, {http.MethodPut, " member reader"}} {
		keystone.call(204, admin, step.method, onStaging, "")
		a.version = voter.present()
		a.has(ada + " project:" + staging + step.roles)
	}
	s.apply(`{"kind":"grant","actor":"user:` + bo + `","role_id":"reader","target":"project:` + staging + `"}`)
	keystone.login("bo", `,"scope":{"project":{"id":"`+staging+`"}}`) // Keystone sees what Corbel wrote
	contains(t, a.ok(get, "/v4/catalog", "").body, `"name":"keystone"`, "https://keystone.example/v3")
	contains(t, s.run("", "doctor"), "ok       --keystone-url answers", "ok       grants can be written")

	const list, remove = "compute:servers:list", "compute:servers:delete"
	exchange := func(fernet string) string {
		reply := s.outside().obtain(exchangeOf(fernet))
		a.settled(plus(question(reply.AccessToken, "system"), "min_version", string(reply.Version)))
		return reply.AccessToken
	}
	ends := func(jwt string) {
		t.Helper()
		if got := a.settled(plus(question(jwt, "project:"+web, list), "min_version", voter.present())).Results[list]; got.Reason != "credential_invalid" {
			t.Errorf("a revoked token got %+v", got)
		}
	}
	fernet := keystone.login("ada", onWeb)
	jwt := exchange(fernet)
	a.expect("allowed", jwt, "project:"+web, remove)
	a.expect("restricted", jwt, "project:"+staging, list)
	a.expect("restricted", s.outside().exchange(jwt), "project:"+staging, list)
	s.outside().withheld(token.InvalidGrant, exchangeOf(keystone.login("ada", `,"scope":"unscoped"`)))
	s.outside().withheld(token.InvalidGrant, exchangeOf("gAAAAA"+strings.Repeat("A", 150)))

	byCredential := func(fields string) string {
		c := keystone.create(fernet, "/users/"+ada+"/application_credentials", "application_credential", fields)
		const form = `{"auth":{"identity":{"methods":["application_credential"],"application_credential":{"id":%q,"secret":%q}}}}`
		return keystone.call(201, "", post, "/auth/tokens", fmt.Sprintf(form, c.ID, c.Secret)).header.Get("X-Subject-Token")
	}
	s.outside().withheld(token.InvalidGrant, exchangeOf(byCredential(`"name":"ruled","access_rules":[{"service":"compute","method":"GET","path":"/v2.1/servers"}]`)))
	trust := keystone.create(fernet, "/OS-TRUST/trusts", "trust",
		fmt.Sprintf(`"trustor_user_id":%q,"trustee_user_id":%q,"project_id":%q,"impersonation":false,"roles":[{"name":"reader"}]`, ada, bo, web)).ID
	byTrust := func(user, id string) string {
		return keystone.login(user, `,"scope":{"OS-TRUST:trust":{"id":"`+id+`"}}`)
	}
	trusted, credential := exchange(byTrust("bo", trust)), byCredential(`"name":"ci","roles":[{"name":"reader"}]`)
	oauth, consumer := keystone.oauthToken(admin, fernet, web, role("reader"))
	lent := exchange(oauth)
	for _, unrevoked := range []string{lent, exchange(credential)} {
		if claims := claimsIn(unrevoked); claims.Exp-claims.Iat > 300 {
			t.Errorf("a token whose end Keystone would not announce lasts %d s", claims.Exp-claims.Iat)
		}
	}
	for _, delegated := range []string{trusted, exchange(credential), lent} {
		a.expect("allowed", delegated, "project:"+web, list)
		a.expect("outside_delegation", delegated, "project:"+web, remove)
	}
	keystone.call(204, fernet, http.MethodDelete, "/OS-TRUST/trusts/"+trust, "")
	ends(trusted)
	if contains(t, segment(jwt, 1), `"not_admin_project":true`); strings.Contains(segment(exchange(admin), 1), "not_admin_project") {
		t.Error("the admin project is not known as that")
	}

	guests := keystone.create(admin, "/groups", "group", `"name":"guests"`).ID
	keystone.call(204, admin, http.MethodPut, "/projects/"+web+"/groups/"+guests+"/roles/"+role("reader"), "")
	federated := keystone.federatedToken(admin, guests, web)
	guest := exchange(federated)
	a.expect("allowed", guest, "project:"+web, list)
	a.expect("no_grant", guest, "project:"+web, remove)
	a.expect("no_grant", issuer.Token(sub(claimsIn(guest).Sub)), "project:"+web, list)

	// A mirror has its own ids for roles, and hears late of a new user.
	mirror, follow := mirrorOf(t, db, keystone)
	copied := mirror.as("/service/nova")
	copied.expect("allowed", mirror.outside().exchange(credential), "project:"+web, list)
	copied.expect("outside_delegation", mirror.outside().exchange(credential), "project:"+web, remove)
	copied.expect("allowed", mirror.outside().exchange(federated), "project:"+web, list)
	cy := keystone.create(admin, "/users", "user", `"name":"cy","password":"pw"`).ID
	keystone.call(204, admin, http.MethodPut, "/projects/"+web+"/users/"+cy+"/roles/"+member, "")
	mirror.outside().withheld("temporarily_unavailable", exchangeOf(keystone.login("cy", onWeb)))

	// A trustee's new password ends the trust's tokens, and none of the trustor's.
	byCy := byTrust("cy", keystone.create(fernet, "/OS-TRUST/trusts", "trust",
		fmt.Sprintf(`"trustor_user_id":%q,"trustee_user_id":%q,"project_id":%q,"impersonation":true,"roles":[{"name":"reader"}]`, ada, cy, web)).ID)
	trusted, mirrored := exchange(byCy), mirror.outside().exchange(byCy)
	a.expect("allowed", trusted, "project:"+web, list)
	contains(t, segment(trusted, 1), `"trustee_id":"`+cy+`","impersonation":true`)
	keystone.call(200, admin, http.MethodPatch, "/users/"+cy, `{"user":{"password":"new"}}`)
	ends(trusted)
	a.expect("allowed", jwt, "project:"+web, list)
	follow()
	copied.expect("credential_invalid", mirrored, "project:"+web, list)

	placement.await("/")
	usages := func(status int, fernet, project string) {
		t.Helper()
		placement.call(status, fernet, get, "/usages?project_id="+project, "")
	}
	// A global reader: Keystone's system role gives the token, and Corbel's grant the reach.
	keystone.call(204, admin, http.MethodPut, "/system/users/"+bo+"/roles/"+role("reader"), "")
	s.apply(`{"kind":"role","id":"reader","name":"reader","permissions":["*:*:list","*:*:show"]}`,
		`{"kind":"grant","actor":"user:`+bo+`","role_id":"reader","target":"system","reach":"subtree"}`)
	auditor, second := keystone.login("bo", `,"scope":{"system":{"all":true}}`), keystone.login("ada", onWeb)
	issued := strings.Count(s.log("tokens"), "token.issued")
	for _, each := range []string{fernet, second, auditor, fernet, second, auditor} {
		usages(200, each, web)
	}
	if got := strings.Count(s.log("tokens"), "token.issued") - issued; got != 3 {
		t.Errorf("three tokens took %d exchanges", got)
	}
	keystone.call(204, admin, http.MethodDelete, "/auth/tokens", "", "X-Subject-Token", fernet)
	ends(jwt)
	a.expect("allowed", lent, "project:"+web, list)
	keystone.call(204, admin, http.MethodDelete, "/OS-OAUTH1/consumers/"+consumer, "")
	ends(lent)
	unseen, moved := keystone.login("ada", onWeb), exchange(second)

	running.kill()
	usages(401, fernet, web)
	usages(200, second, web)
	usages(403, second, staging)
	usages(200, auditor, staging)
	usages(503, unseen, web)
	contains(t, replica.log("decisions"), "placement:usages:show", ",pg:")

	// With its user and its project moved to Raft, a token still ends by Keystone's revocations.
	s.run("", "import", "keystone", "--from", asRole("reader", db.primary), "--domain", "default")
	voter.expect("allowed", moved, "project:"+web, list)
	db.exec(`INSERT INTO revocation_event (issued_before, revoked_at, audit_id) VALUES ('2100-01-01', '2100-01-01', '` + strings.TrimPrefix(claimsIn(moved).DerivedFrom[0], "keystone:audit:") + `')`)
	a.client = voter
	ends(moved)
}
