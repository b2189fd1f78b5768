package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/client"
	"github.com/corbel-iam/corbel/internal/problem"
)

// through sends a request with header lines through a guard, to a handler that tells its Access.
func through(t *testing.T, guard func(http.Handler) http.Handler, lines ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		access := client.AccessOf(r.Context())
		fmt.Fprintf(w, "served %s on %s", access.User, access.Target)
	})).ServeHTTP(w, r)
	return w
}

func owned(owner client.Target, err error) client.Owner {
	return func(*http.Request) (client.Target, error) { return owner, err }
}

func TestGuard(t *testing.T) {
	apply(`{"kind":"caller","spiffe_id":"spiffe://corbel.local/partner/lab","class":"core","targets":["project:lab"]}`)
	c := connect(t, client.Config{})
	partner := connect(t, client.Config{SVIDDir: issue("/partner/lab")})
	stranger := connect(t, client.Config{SVIDDir: issue("/stranger")})
	shed := connect(t, client.Config{Replicas: []string{serveOdd(t, nodePath, refusing(429, client.Shed, true, "7")).address}})
	milo, inWeb, inLab := "Authorization: Bearer "+tokenOf("milo"), `OpenStack-Target: project="web"`, `OpenStack-Target: project="lab"`
	const invalid = `Www-Authenticate:[Bearer error="invalid_token"]`
	for name, test := range map[string]struct {
		client *client.Client
		owner  client.Owner
		lines  []string
		status int
		want   string
	}{
		"the header's target":         {c, nil, []string{milo, inWeb}, 200, "served milo on project:web"},
		"the reply varies with it":    {c, nil, []string{milo, inWeb}, 200, "Vary:[OpenStack-Target]"},
		"a scheme in lower case":      {c, nil, []string{strings.Replace(milo, "Bearer", "bearer", 1), inWeb}, 200, "served"},
		"a denied target":             {c, nil, []string{milo, inLab}, 403, `"no_grant"`},
		"the owner allows":            {c, owned(web, nil), []string{milo, inLab}, 200, "served milo on project:web"},
		"the owner denies":            {c, owned(client.Project("lab"), nil), []string{milo, inWeb}, 403, `"no_grant"`},
		"no owner is no fallback":     {c, owned(client.Target{}, nil), []string{milo, inWeb}, 503, `"unavailable"`},
		"the owner is not known":      {c, owned(web, errors.New("private")), []string{milo, inWeb}, 503, `"unavailable"`},
		"no such resource":            {c, owned(web, client.ErrNotFound), []string{milo, inWeb}, 404, `"not_found"`},
		"no resource, a bad token":    {c, owned(web, client.ErrNotFound), []string{milo + "x"}, 401, invalid},
		"no resource, a narrow range": {partner, owned(web, client.ErrNotFound), []string{milo}, 404, `"not_found"`},
		"no resource, shed":           {shed, owned(web, client.ErrNotFound), []string{milo}, 503, "Retry-After:[7]"},
		"an owner that is no id":      {c, owned(client.Project("\x00"), nil), []string{milo}, 400, `"bad_request"`},
		"no target":                   {c, nil, []string{milo}, 400, "OpenStack-Target is required"},
		"two targets":                 {c, nil, []string{milo, inWeb + `, domain="acme"`}, 400, "more than one"},
		"no token":                    {c, nil, []string{inWeb}, 401, "Www-Authenticate:[Bearer]"},
		"another scheme":              {c, nil, []string{"Authorization: Basic eDp5", inWeb}, 401, "Www-Authenticate:[Bearer]"},
		"a bad token":                 {c, nil, []string{milo + "x", inWeb}, 401, invalid},
		"two tokens":                  {c, nil, []string{milo, milo, inWeb}, 401, invalid},
		"a huge token":                {c, nil, []string{milo + strings.Repeat("x", 40<<10), inWeb}, 401, invalid},
		"a malformed version":         {c, nil, []string{milo, inWeb, "X-Corbel-Version: 7"}, 400, "X-Corbel-Version"},
		"another history's version":   {c, nil, []string{milo, inWeb, `X-Corbel-Version: {"identity":"raft:1@h"}`}, 503, "Retry-After:[1]"},
		"beyond the service's range":  {partner, nil, []string{milo, inWeb}, 403, `"out_of_range"`},
		"an unknown service":          {stranger, nil, []string{milo, inWeb}, 503, `"retryable":false`},
		"shed":                        {shed, nil, []string{milo, inWeb}, 503, "Retry-After:[7]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := through(t, test.client.Guard(list, test.owner), test.lines...)
			body := w.Body.String()
			contains(t, fmt.Sprint(w.Header(), body), test.want)
			if w.Code != test.status || strings.Contains(body, "served ") != (w.Code == http.StatusOK) {
				t.Errorf("got %d %s", w.Code, body)
			}
			leaks := strings.Contains(body, "127.0.0.1") || strings.Contains(body, "private") || strings.Contains(body, "project:lab")
			if w.Code != http.StatusOK && (leaks || w.Header().Get("Content-Type") != problem.ContentType) {
				t.Errorf("got %s %s", w.Header(), body)
			}
		})
	}
}

func TestAGuardedRequestHasItsOwnMemo(t *testing.T) {
	user, revoke := newMember()
	c, bearer := connect(t, client.Config{}), "Authorization: Bearer "+tokenOf(user)
	guard := c.Guard(remove, owned(web, nil))
	twice := func(next http.Handler) http.Handler { return guard(guard(next)) }
	if w := through(t, twice, bearer); w.Code != http.StatusOK || requestsAbout(user) != 1 {
		t.Errorf("got %d after %d checks", w.Code, requestsAbout(user))
	}
	if w := through(t, twice, bearer, client.VersionHeader+": "+write(revoke).String()); w.Code != http.StatusForbidden {
		t.Errorf("got %d after the revocation", w.Code)
	}
}
