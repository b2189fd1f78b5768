package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/adapter/authzen"
	"github.com/corbel-iam/corbel/internal/adapter/forwardauth"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// withHeaders sends a request whose headers are given as "Name: value".
func (c *client) withHeaders(method, path string, headers ...string) reply {
	c.t.Helper()
	request := testkit.Must(http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader("a body")))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	resp, err := c.transport.RoundTrip(request)
	testkit.OK(c.t, err)
	defer resp.Body.Close()
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(testkit.Must(io.ReadAll(resp.Body)))}
}

// startNginx runs the shipped configuration, with each address or path in replacements changed.
func startNginx(t *testing.T, replacements ...string) *client {
	dir := t.TempDir()
	socket := filepath.Join(dir, "s")
	shipped := readText("../../deploy/nginx/corbel.conf")
	config := `daemon off; master_process off; pid pid; error_log stderr; events {}
		http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
		` + strings.NewReplacer(append(replacements, "127.0.0.1:8080", "unix:"+socket)...).Replace(shipped) + "}"
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	nginx := spawn(t, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	c := &client{t, &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}, "http://nginx"}
	testkit.Eventually(t, "nginx listens", func() bool {
		_, err := c.try(get, "/", "")
		return err == nil || !nginx.running()
	})
	return c
}

func TestNginxWithTwoReplicas(t *testing.T) {
	t.Parallel()
	need(t, "nginx")
	s, issuer := example(t)
	s.apply(callerRecord("/service/nginx", `"class":"core","targets":["domain:acme"]`))
	first, second := s.addReplica("first"), s.addReplica("second")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name := range r.Header {
			if strings.Contains(name, "Method") || strings.HasSuffix(name, "-Url") {
				t.Errorf("the service got %s", name)
			}
		}
		fmt.Fprintln(w, "served", r.Method, r.RequestURI, r.Header["X-Corbel-User"], r.Header["X-Corbel-Roles"], r.Header["X-Corbel-Target"], string(testkit.Must(io.ReadAll(r.Body))))
	}))
	defer service.Close()
	nginx := startNginx(t, "127.0.0.1:8481", first.internal, "127.0.0.1:8491", second.internal,
		"127.0.0.1:8774", service.Listener.Addr().String(), "/etc/nginx/svid", s.issue("/service/nginx"))
	milo, rhea := "Authorization: Bearer "+issuer.Token(sub("milo")), "X-Auth-Token: "+issuer.Token(sub("rhea"))
	expect := func(status int, served, method, path string, headers ...string) {
		t.Helper()
		r := nginx.withHeaders(method, path, headers...)
		if r.status != status || strings.HasPrefix(r.body, "served") != (status == 200) || !strings.Contains(r.body, served) ||
			status == 401 && !strings.HasPrefix(r.header.Get("WWW-Authenticate"), "Bearer") {
			t.Errorf("%s %s: got %d %s, want %d %s", method, path, r.status, r.body, status, served)
		}
	}
	decides := func() {
		t.Helper()
		expect(200, "POST /projects/web/servers?a=1 [milo] [member,reader] [project:web] a body", post, "/projects/web/servers?a=1", milo, "X-Corbel-User: ada")
		expect(200, "GET /projects/web/servers [rhea]", get, "/projects/billing/../web/servers", rhea)
		expect(200, "GET", get, "/projects/web/servers/7", rhea, "X-HTTP-Method-Override: DELETE", "X-HTTP-Method: DELETE", "X-Method-Override: DELETE",
			"X-Original-URL: /projects/billing/servers", "X-Rewrite-URL: /projects/billing/servers")
		expect(200, "[project:web-staging]", get, "/servers", milo, `OpenStack-Target: project="web-staging"`)
		expect(403, "", http.MethodDelete, "/projects/web/servers/7?operation="+list, rhea)
		expect(403, "", get, "/projects/billing/servers", milo, `OpenStack-Target: project="web"`)
		expect(403, "", http.MethodPut, "/projects/web/servers", milo)
		expect(401, "", get, "/projects/web/servers")
		expect(401, "", get, "/projects/web/servers", "Authorization: Bearer "+issuer.Token(`{"sub":"milo","exp":1}`))
		expect(400, "", get, "/servers", milo)
		expect(400, "", get, "/projects/web/servers", milo, rhea)
		expect(400, "", get, "/projects/web/servers", strings.Replace(milo, "Bearer ", "Bearer\t", 1), rhea)
		expect(503, "", get, "/projects/lab/servers", milo) // outside the proxy's range
		expect(404, "", get, "/_corbel", milo)
	}
	decides()
	for _, replica := range []*server{first, second} {
		contains(t, replica.log("decisions"), `"caller":"spiffe://corbel.local/service/nginx","subject":"`)
	}
	granted := route.VersionHeader + ": " + s.as("/corbel/operator/ops").ok(http.MethodPut, "/v4/grants", `{"actor":"user:rhea","role_id":"reader","target":"project:web-staging"}`).header.Get(route.VersionHeader)
	expect(200, "[project:web-staging]", get, "/projects/web-staging/servers", rhea, granted)
	expect(503, "", get, "/projects/web-staging/servers", rhea, strings.ReplaceAll(granted, "raft:", "raft:9999"))
	expect(400, "", get, "/projects/web-staging/servers", rhea, route.VersionHeader+": {}")
	first.kill()
	decides()
	second.kill()
	expect(503, "", get, "/projects/web/servers", milo)
}

func TestForwardAuthNeverPassesARefusalOffAsADenial(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--class-budget", "integration=1")
	s.apply(callerRecord("/slow", `"targets":["system"]`), `{"kind":"role","id":"odd","name":"a,b é","implies":["reader"]}`,
		`{"kind":"grant","actor":"user:rhea","role_id":"odd","target":"project:web"}`)
	proxy, slow, token := s.as("/service/proxy"), s.as("/slow"), issuer.Token(sub("rhea"))
	const good = "?operation=" + list + "&target=project:web"
	expect := func(c *client, query string, status int, header, value string) {
		t.Helper()
		if r := c.withHeaders(post, forwardauth.Path+query, "Authorization: Bearer "+token, "X-Auth-Token: "+token); r.status != status || r.header.Get(header) != value {
			t.Errorf("%s: got %d %v %s", query, r.status, r.header, r.body)
		}
	}
	expect(proxy, good, 200, forwardauth.RolesHeader, "a%2Cb%20%C3%A9,reader")
	expect(proxy, "?operation=no:such:thing&target=system", 403, forwardauth.ReasonHeader, "unknown_operation")
	for _, query := range []string{"", "?operation=" + list, "?operation=&target=system", good + "&target=system", good + "&x=1", "?operation=" + list + "&target=project:"} {
		expect(proxy, query, 400, forwardauth.RefusalHeader, "bad_request")
	}
	expect(s.as("/stranger"), good, 500, forwardauth.RefusalHeader, "caller_unknown")
	slow.ok(post, check.CheckPath, thousand(token))
	expect(slow, good, 429, forwardauth.RefusalHeader, "shed")
	expectShed(t, slow.do(post, authzen.EvaluationPath, "not JSON"))
}
