package proxy

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// The proxy lets a request's target through only if what would be dialled is what the operator wrote.
func FuzzHosts(f *testing.F) {
	f.Add("api.example.com", "http://API.example.com/")
	f.Add("[::1]:8000", "http://user@[::1]:8000/a")
	f.Add("a.example", "http://a.example:80@b.example/")
	f.Fuzz(func(t *testing.T, entry, target string) {
		hosts, err := ParseHosts([]string{entry})
		u, notURL := url.ParseRequestURI(target)
		if err != nil || notURL != nil || !hosts.has(u.Hostname(), cmp.Or(u.Port(), "80")) {
			return
		}
		host, port, err := net.SplitHostPort(entry)
		if err != nil {
			host = strings.Trim(entry, "[]")
		}
		if host == "" || !strings.EqualFold(host, u.Hostname()) || !slices.Contains(strings.Fields(cmp.Or(port, "80 443")), cmp.Or(u.Port(), "80")) {
			t.Errorf("%q lets %q through", entry, target)
		}
	})
}
