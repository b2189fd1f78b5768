package e2e

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// guest uses the console with a cookie jar, and no browser.
type guest struct {
	t    *testing.T
	home string
	jar  http.CookieJar
}

// webPage is where a request ended, after any redirects.
type webPage struct {
	reply
	at *url.URL
	// cookies were set on the way.
	cookies []*http.Cookie
}

func (s *server) guest() guest {
	return guest{s.t, "http://" + s.public + "/console", testkit.Must(cookiejar.New(nil))}
}

func (s *server) loginLink(name ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run("", append([]string{"login-link"}, name...)...))
}

// signedIn follows a new link: the operator's, unless a person is named.
func (s *server) signedIn(name ...string) guest {
	s.t.Helper()
	g := s.guest()
	g.reads(s.loginLink(name...), "Sign out")
	return g
}

// send takes a whole address or a path below the console's, and the names and values of headers in turn.
func (g guest) send(method, address string, form url.Values, headers ...string) (p webPage) {
	g.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = g.home + address
	}
	req := testkit.Must(http.NewRequestWithContext(g.t.Context(), method, address, strings.NewReader(form.Encode())))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	client := http.Client{Jar: g.jar, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if p.cookies = append(p.cookies, next.Response.Cookies()...); next.URL.Hostname() != "127.0.0.1" || len(before) > 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	testkit.OK(g.t, err)
	defer resp.Body.Close()
	body := string(testkit.Must(io.ReadAll(resp.Body)))
	return webPage{reply{resp.StatusCode, resp.Proto, resp.Header, body}, resp.Request.URL, append(p.cookies, resp.Cookies()...)}
}

func (g guest) open(address string) webPage {
	g.t.Helper()
	return g.send(get, address, nil)
}

// reads expects a page that has each text.
func (g guest) reads(address string, texts ...string) webPage {
	g.t.Helper()
	p := g.open(address)
	if p.status != http.StatusOK {
		g.t.Fatalf("%s: %d %s", address, p.status, p.body)
	}
	contains(g.t, p.body, texts...)
	return p
}

// find returns the first group of a pattern, or "".
func (p webPage) find(pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(p.body); match != nil {
		return html.UnescapeString(match[1])
	}
	return ""
}

func (g guest) csrf() string {
	g.t.Helper()
	return g.reads("/new").find(`name="csrf" value="([^"]+)"`)
}

// submits expects a form to succeed, given the names and values of its fields in turn.
func (g guest) submits(path string, fields ...string) webPage {
	g.t.Helper()
	p := g.send(post, path, formOf(append(fields, "csrf", g.csrf())...))
	if p.status != http.StatusOK {
		g.t.Fatalf("%s: %d %s", path, p.status, p.body)
	}
	return p
}

func (g guest) signedOut() bool {
	g.t.Helper()
	return strings.HasSuffix(g.open("/new").at.Path, "/login")
}

// twin has copies of the cookies as they are now.
func (g guest) twin() guest {
	home, cookies := testkit.Must(url.Parse(g.home)), g.jar
	g.jar = testkit.Must(cookiejar.New(nil))
	g.jar.SetCookies(home, cookies.Cookies(home))
	return g
}
