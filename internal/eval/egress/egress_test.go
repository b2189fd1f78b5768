package egress

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestPermits(t *testing.T) {
	lab := Policy{Allowed: prefixes("10.20.0.0/16", "fd00:1::/32")}
	for _, c := range []struct {
		policy    Policy
		want      bool
		addresses string
	}{
		{Policy{}, true, "1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2606:4700::1 2001:200::1"},
		{Policy{}, false, `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 168.63.129.16 169.254.0.1 172.16.0.0
			172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255`},
		{Policy{}, false, ":: ::1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 2001:db8::1%eth0 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1"},
		{lab, true, "10.20.3.4 ::ffff:10.20.3.4 fd00:1::9 1.1.1.1"},
		{lab, false, "10.21.0.1 fd00:2::9 127.0.0.1"},
	} {
		for address := range strings.FieldsSeq(c.addresses) {
			if got := c.policy.permits(netip.MustParseAddr(address)); got != c.want {
				t.Errorf("%v permits %s: %v", c.policy, address, got)
			}
		}
	}
	if lab.permits(netip.Addr{}) {
		t.Error("no address is permitted")
	}
}

func TestEveryFormOfAnAddressIsJudgedAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]byte{0, 1, 10, 100, 127, 169, 172, 192, 224, 255}).Draw(t, "first")
		v4 := [4]byte(append([]byte{first}, rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(t, "rest")...))
		for offset, forms := range map[int][]string{12: {"::ffff:0:0", "64:ff9b::"}, 2: {"2002::1"}} {
			for _, form := range forms {
				v6 := netip.MustParseAddr(form).As16()
				copy(v6[offset:], v4[:])
				if a, b := netip.AddrFrom4(v4), netip.AddrFrom16(v6); (Policy{}).permits(a) != (Policy{}).permits(b) {
					t.Fatalf("%s and %s are judged differently", a, b)
				}
			}
		}
	})
}

func get(t *testing.T, policy Policy, address string) error {
	response, err := policy.Client().Do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestClient(t *testing.T) {
	var reached atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer other.Close()
	redirector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		} else if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	}))
	defer redirector.Close()
	allowed := Policy{Allowed: prefixes("127.0.0.1/32")}
	byName := func(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }
	via := func(to string) string { return redirector.URL + "?to=" + url.QueryEscape(to) }

	for address, policy := range map[string]Policy{
		other.URL:                   {},
		byName(other.URL):           {},
		via(other.URL):              allowed,
		via(byName(redirector.URL)): allowed,
		via(strings.Replace(redirector.URL, "http", "https", 1)): allowed,
	} {
		if err := get(t, policy, address); !errors.Is(err, ErrForbidden) {
			t.Errorf("%s: got %v", address, err)
		}
	}
	testkit.OK(t, get(t, allowed, via("/here")))
	if err := get(t, allowed, redirector.URL+"/loop"); err == nil || !strings.Contains(err.Error(), "more than 5 redirects") {
		t.Errorf("a loop gave %v", err)
	}
	if reached.Load() > 0 {
		t.Error("a forbidden server was reached")
	}
	// Go sends nothing for loopback through a proxy, so no request here could show this.
	if allowed.Client().Transport.(*http.Transport).Proxy != nil {
		t.Error("the client would use a proxy")
	}
}
