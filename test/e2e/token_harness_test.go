package e2e

import (
	"cmp"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	heatID       = trustDomain + "/service/heat"
	novaID       = trustDomain + "/service/nova"
	novaAsItself = `{"kind":"caller","spiffe_id":"` + novaID + `","class":"core","targets":["system"],"user_id":"nova"}`
	milosGrant   = `{"kind":"service_grant","id":"nightly","user_id":"milo","grantee":"` + heatID + `","project_id":"web","role_ids":["reader"]}`
	listPorts    = "network:ports:list"
)

// tryHeaded is try, with one header.
func (c *client) tryHeaded(method, path, name, value, body string) (reply, error) {
	req := testkit.Must(http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body)))
	req.Header.Set(name, value)
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Proto, resp.Header, string(text)}, err
}

func (c *client) tryForm(path string, form url.Values) (reply, error) {
	return c.tryHeaded(post, path, "Content-Type", "application/x-www-form-urlencoded", form.Encode())
}

func (c *client) postForm(path string, form url.Values) reply {
	c.t.Helper()
	r, err := c.tryForm(path, form)
	testkit.OK(c.t, err)
	return r
}

// bearing sends a request with a token, and expects a status.
func (c *client) bearing(jwt string, status int, method, path, body string) reply {
	c.t.Helper()
	r, err := c.tryHeaded(method, path, "Authorization", "Bearer "+jwt, body)
	if testkit.OK(c.t, err); r.status != status {
		c.t.Fatalf("%s %s %s: got %d %s, want %d", method, path, body, r.status, r.body, status)
	}
	return r
}

// formOf takes names and values in turn.
func formOf(pairs ...string) url.Values {
	form := make(url.Values)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		form.Add(pairs[0], pairs[1])
	}
	return form
}

// amended returns form with some parameters replaced.
func amended(form url.Values, pairs ...string) url.Values {
	form = maps.Clone(form)
	maps.Copy(form, formOf(pairs...))
	return form
}

func exchangeOf(subject string, pairs ...string) url.Values {
	return amended(formOf("grant_type", iam.GrantExchange, "subject_token_type", token.AccessToken, "subject_token", subject), pairs...)
}

func redemptionOf(grantID string) url.Values {
	return formOf("grant_type", iam.GrantServiceGrant, "grant_id", grantID)
}

var clientCredentials = formOf("grant_type", iam.GrantClientCredentials)

// obtain expects the token endpoint to give a token.
func (c *client) obtain(form url.Values) token.Reply {
	c.t.Helper()
	r := c.postForm(publish.TokenPath, form)
	if r.status != http.StatusOK || r.header.Get("Cache-Control") != "no-store" {
		c.t.Fatalf("%s: %d %s %v", form.Get("grant_type"), r.status, r.body, r.header)
	}
	return parse[token.Reply](r.body)
}

func (c *client) exchange(subject string, pairs ...string) string {
	c.t.Helper()
	return c.obtain(exchangeOf(subject, pairs...)).AccessToken
}

// withheld expects the token endpoint to refuse, in the form of RFC 6749.
func (c *client) withheld(code string, form url.Values) {
	c.t.Helper()
	r := c.postForm(publish.TokenPath, form)
	status := cmp.Or(map[string]int{token.InvalidClient: 401, "temporarily_unavailable": 503}[code], 400)
	refusal, subject := parse[token.Error](r.body), form.Get("subject_token")
	illegal := strings.ContainsFunc(refusal.Description, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
	if r.status != status || refusal.Code != code || refusal.Description == "" || illegal || subject != "" && strings.Contains(r.body, subject) ||
		r.header.Get("Content-Type") != "application/json" || r.header.Get("Cache-Control") != "no-store" {
		c.t.Errorf("%.200s: got %d %.300s, want %d %s", amended(form, "subject_token", "").Encode(), r.status, r.body, status, code)
	}
}

// revokeToken returns the version of the revocation, or "" if none was written.
func (c *client) revokeToken(jwt string) string {
	c.t.Helper()
	r := c.postForm(publish.RevokePath, formOf("token", jwt))
	if r.status != http.StatusOK {
		c.t.Fatalf("revoke: %d %s", r.status, r.body)
	}
	return r.header.Get(route.VersionHeader)
}

// mint runs corbel token.
func (s *server) mint(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run("", append([]string{"token"}, args...)...))
}

// writeRecords applies records as an operator, and returns the version.
func (c *client) writeRecords(records ...string) string {
	c.t.Helper()
	return string(parse[written](c.ok(post, api.ApplyPath, strings.Join(records, "\n")).body).Version)
}

// reach waits until a node has a version.
func (c *client) reach(version string) {
	c.t.Helper()
	want := indexOf(parse[iam.Version](version))
	testkit.Eventually(c.t, "the node has "+version, func() bool {
		r := c.do(post, check.CheckPath, question("none", "project:web"))
		return r.status == http.StatusOK && indexOf(parse[nodeStatus](r.body).Version) >= want
	})
}

// catchUp waits until a node has all that a voter has.
func (c *client) catchUp(voter *client) {
	c.t.Helper()
	c.reach(voter.check(question("none", "project:web")).Version.String())
}

// tokenClaims is a JWT's payload, unverified.
type tokenClaims struct {
	iam.Chain
	Iss            string   `json:"iss"`
	Iat            int64    `json:"iat"`
	Exp            int64    `json:"exp"`
	JTI            string   `json:"jti"`
	DerivedFrom    []string `json:"derived_from"`
	ChainAssertion string   `json:"chain_assertion"`
}

// segment returns a JWT's header, which is 0, or its payload.
func segment(jwt string, n int) string {
	return string(testkit.Must(base64.RawURLEncoding.DecodeString(strings.Split(jwt, ".")[n])))
}

func claimsIn(jwt string) tokenClaims { return parse[tokenClaims](segment(jwt, 1)) }

func kidOf(jwt string) string {
	return parse[struct {
		KID string `json:"kid"`
	}](segment(jwt, 0)).KID
}
