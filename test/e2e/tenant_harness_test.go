package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	internalToken = "the-operators-own-secret"
	// docsApp is an application's operations, and the roles that have them.
	docsApp = `{"kind":"operation","name":"app:docs:view"}
{"kind":"operation","name":"app:docs:edit"}
{"kind":"operation","name":"app:billing:edit"}
{"kind":"role","id":"workspace-viewer","permissions":["app:*:view"]}
{"kind":"role","id":"workspace-member","permissions":["app:docs:edit"]}
{"kind":"role","id":"workspace-admin","permissions":["app:billing:edit"]}`
	// onePixel is a GIF.
	onePixel = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
)

// tokenMint is an identity provider that signs whatever claims a test asks for.
// oidcProvider is one that people sign in to.
type tokenMint struct {
	*testkit.Issuer
	keyFetches atomic.Int64
}

func newTokenMint(t *testing.T) *tokenMint {
	m, mux := new(tokenMint), http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	m.Issuer = testkit.NewIssuer(site.URL)
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, site.URL)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		m.keyFetches.Add(1)
		fmt.Fprint(w, m.Record().JWKS)
	})
	return m
}

func (m *tokenMint) flags() []string {
	return []string{"--oidc-issuer", m.Iss, "--oidc-audience", testkit.Audience, "--internal-token", internalToken}
}

// saas is a voter that people sign in to.
type saas struct {
	*server
	idp *tokenMint
}

func serveTenants(t *testing.T, flags ...string) saas {
	t.Helper()
	idp := newTokenMint(t)
	return saas{serve(t, slices.Concat(idp.flags(), flags)...), idp}
}

// another joins a voter with the same identity provider.
func (s saas) another(name string, flags ...string) saas {
	s.t.Helper()
	voter := s.newVoter(name, s.internal, slices.Concat(s.idp.flags(), flags)...)
	voter.restart()
	return saas{voter, s.idp}
}

// person has a new token, with an email and any further claims, each as `"name":value`.
func (s saas) person(name string, claims ...string) visitor {
	claims = append(claims, fmt.Sprintf(`"sub":%q,"email":"%[1]s@people.example"`, name))
	v := s.holderOf(s.idp.Token("{" + strings.Join(claims, ",") + "}"))
	v.subject = iam.PersonID(s.idp.Iss, name)
	return v
}

// visitor calls the tenant API.
type visitor struct {
	t                      *testing.T
	at                     *server
	header                 http.Header
	bearer, subject, keyID string
}

func (s *server) anonymous() visitor { return visitor{t: s.t, at: s, header: make(http.Header)} }

func (s *server) holderOf(bearer string) visitor { return s.anonymous().bearing(bearer) }

func (s *server) asOperator() visitor {
	return s.anonymous().with(tenantapi.InternalHeader, internalToken)
}

// tenantKey has the operator issue a workspace key.
func (s *server) tenantKey(workspace string) visitor {
	s.t.Helper()
	issued := answer[tenant.TenantKey](s.asOperator(), "POST /internal/tenant-keys", fmt.Sprintf(`{"workspace":%q}`, workspace))
	return s.anonymous().holding(issued.IssuedKey)
}

func (v visitor) with(name, value string) visitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

func (v visitor) bearing(bearer string) visitor {
	v.bearer = bearer
	return v.with("Authorization", "Bearer "+bearer)
}

func (v visitor) holding(key tenant.IssuedKey) visitor {
	v.subject, v.keyID = key.Subject, key.ID
	return v.bearing(key.APIKey)
}

// in selects a workspace.
func (v visitor) in(workspace string) visitor { return v.with(tenantapi.WorkspaceHeader, workspace) }

// on calls another voter.
func (v visitor) on(voter *server) visitor {
	v.at = voter
	return v
}

// visits keeps connections, since some tests send thousands of requests.
var visits = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

// try sends a request, which is a method and a path.
func (v visitor) try(request, body string) (reply, error) {
	method, path, _ := strings.Cut(request, " ")
	req := testkit.Must(http.NewRequestWithContext(v.t.Context(), method, "http://"+v.at.public+path, strings.NewReader(body)))
	req.Header, req.Host = v.header.Clone(), cmp.Or(v.header.Get("Host"), req.Host)
	resp, err := visits.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(text)}, err
}

func (v visitor) send(request, body string) reply {
	v.t.Helper()
	r, err := v.try(request, body)
	testkit.OK(v.t, err)
	return r
}

// ok expects success.
func (v visitor) ok(request, body string) reply {
	v.t.Helper()
	r := v.send(request, body)
	if r.status >= http.StatusMultipleChoices {
		v.t.Fatalf("%s %.300s: %d %s", request, body, r.status, r.body)
	}
	return r
}

// answer expects success, and returns the reply.
func answer[T any](v visitor, request, body string) T {
	v.t.Helper()
	return parse[T](v.ok(request, body).body)
}

// allPages follows a list's links.
func allPages[T any](v visitor, path string) (all []T) {
	v.t.Helper()
	for path != "" {
		r := v.ok("GET "+path, "")
		all = append(all, parse[[]T](r.body)...)
		path, _, _ = strings.Cut(strings.TrimPrefix(r.header.Get("Link"), "<"), ">")
	}
	return all
}

// tenantStatus is the status that goes with each refusal of the tenant API.
var tenantStatus = map[problem.Code]int{
	problem.BadRequest: 400, problem.Unauthenticated: 401, problem.NotPermitted: 403, problem.NoWorkspace: 403, problem.NotFound: 404,
	problem.Conflict: 409, problem.LastAdmin: 409, problem.LimitReached: 409, problem.StaleWorkspace: 409,
	problem.TooLarge: 413, problem.RateLimited: 429, problem.Unavailable: 503,
}

// refusal returns the code of a problem document, "" for a success, and else what is wrong with the reply.
func (r reply) refusal() problem.Code {
	if r.status < http.StatusMultipleChoices {
		return ""
	}
	if r.header.Get("Content-Type") == problem.ContentType {
		if code := parse[problem.Problem](r.body).Code; tenantStatus[code] == r.status {
			return code
		}
	}
	return problem.Code(fmt.Sprint("a stray ", r.status))
}

// refused expects a refusal, and returns its document.
func (v visitor) refused(code problem.Code, request, body string) string {
	v.t.Helper()
	r := v.send(request, body)
	if r.refusal() != code {
		v.t.Errorf("%s %.200s: got %d %.300s, want %s", request, body, r.status, r.body, code)
	}
	return r.body
}

// ended expects the credential to be in force no longer.
func (v visitor) ended() {
	v.t.Helper()
	v.refused(problem.Unauthenticated, "GET /me", "")
}

// is expects the active workspace and the role there, as "acme admin", or "none".
func (v visitor) is(want string) {
	v.t.Helper()
	r := v.ok("GET /me", "")
	me := parse[tenant.Me](r.body)
	got := *cmp.Or(me.Workspace, new("none"))
	if named := cmp.Or(r.header.Get(tenantapi.WorkspaceHeader), "none"); named != got {
		v.t.Errorf("the header names %s, and the body %s", named, got)
	}
	for _, role := range me.Roles {
		got += " " + string(role)
	}
	if got != want {
		v.t.Errorf("got %s, want %s", got, want)
	}
}

// founds creates a workspace, and selects it.
func (v visitor) founds(id string) visitor {
	v.t.Helper()
	v.ok("POST /workspaces", fmt.Sprintf(`{"name":%q,"id":%[1]q}`, id))
	return v.in(id)
}

func (v visitor) invites(role iam.WorkspaceRole) tenant.IssuedInvite {
	v.t.Helper()
	return answer[tenant.IssuedInvite](v, "POST /invites", roleOf(role))
}

func roleOf(role iam.WorkspaceRole) string { return fmt.Sprintf(`{"role":%q}`, role) }

const acceptInvite = "POST /invites/accept"

func tokenOf(invite tenant.IssuedInvite) string { return fmt.Sprintf(`{"token":%q}`, invite.Token) }

// admits has someone join by a new invite, and select the workspace.
func (v visitor) admits(other visitor, role iam.WorkspaceRole) visitor {
	v.t.Helper()
	return other.in(answer[tenant.Joined](other, acceptInvite, tokenOf(v.invites(role))).Workspace)
}

// key makes an API key, and returns its holder.
func (v visitor) key(terms string) visitor {
	v.t.Helper()
	return v.holding(answer[tenant.IssuedKey](v, "POST /keys", terms))
}

// exchanged trades the credential for a JWT.
func (v visitor) exchanged(parameters ...string) visitor {
	v.t.Helper()
	return v.bearing(v.at.outside().exchange(v.bearer, parameters...))
}

// may returns those of docsApp's operations that /authorize allows.
func (v visitor) may() string {
	v.t.Helper()
	operations := []string{"app:docs:view", "app:docs:edit", "app:billing:edit"}
	results := answer[tenant.Answer](v, "POST /authorize", string(testkit.JSON(tenant.Question{Operations: operations}))).Results
	return strings.Join(slices.DeleteFunc(operations, func(name string) bool { return !results[name].Allowed }), " ")
}

// verdictAfter is the verdict in the workspace acme, from a state that has a write of the tenant API.
func (c *client) verdictAfter(write reply, jwt, operation string) string {
	c.t.Helper()
	c.reach(write.header.Get(route.VersionHeader))
	return c.verdict(jwt, "domain:acme", operation)
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func lacks(t *testing.T, what, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("%s holds %s", what, word)
		}
	}
}
