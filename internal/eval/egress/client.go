package egress

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const maxRedirects = 5

// Client returns a client that dials only what p permits, and uses no proxy. It follows a
// redirect only within one origin, since requests carry secrets that are bound to a host.
// Its Transport is an *http.Transport with a pool of its own, so keep the client.
// The caller bounds each request's time, and what it reads of the reply.
func (p Policy) Client() *http.Client {
	dialer := &net.Dialer{Timeout: 10 * time.Second, Control: p.control}
	return &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			DialContext:            dialer.DialContext,
			ForceAttemptHTTP2:      true,
			TLSHandshakeTimeout:    10 * time.Second,
			IdleConnTimeout:        time.Minute,
			MaxIdleConns:           256,
			MaxIdleConnsPerHost:    32,
			MaxResponseHeaderBytes: 64 << 10,
		},
	}
}

// control runs after a name is resolved and before each connect, so no answer from DNS gets around it.
func (p Policy) control(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !p.permits(to.Addr()) {
		return fmt.Errorf("%w: the address is not public, and the operator has not allowed its range with --egress-allow", ErrForbidden)
	}
	return nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if Origin(next.URL) != Origin(via[0].URL) {
		return fmt.Errorf("%w: a redirect may not change the scheme, host or port", ErrForbidden)
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	return nil
}

// Origin returns the scheme, host and port of an http or https URL, in one spelling.
func Origin(u *url.URL) string {
	usual := "80"
	if u.Scheme == "https" {
		usual = "443"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), usual))
}
