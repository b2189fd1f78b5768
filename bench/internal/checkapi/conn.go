// Package checkapi is a client for Corbel's listeners that does as little as it can
// while the clock runs: requests are finished bytes, and reading a reply allocates nothing.
package checkapi

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// connLifetime turns a server that hangs into an error, without a timer for each request.
const connLifetime = 10 * time.Minute

// Identity is an SVID and the bundle of its trust domain.
type Identity struct {
	svid   *x509svid.SVID
	bundle *x509bundle.Bundle
}

// LoadIdentity reads a folder written by "corbel svid issue".
func LoadIdentity(dir string) (Identity, error) {
	svid, err := x509svid.Load(filepath.Join(dir, "svid.pem"), filepath.Join(dir, "svid_key.pem"))
	if err != nil {
		return Identity{}, err
	}
	bundle, err := x509bundle.Load(svid.ID.TrustDomain(), filepath.Join(dir, "svid_bundle.pem"))
	return Identity{svid, bundle}, err
}

func (id Identity) sameDomain() tlsconfig.Authorizer {
	return tlsconfig.AdaptMatcher(spiffeid.MatchMemberOf(id.svid.ID.TrustDomain()))
}

// ServerTLS returns the settings for serving mutual TLS to the trust domain.
func (id Identity) ServerTLS() *tls.Config {
	return tlsconfig.MTLSServerConfig(id.svid, id.bundle, id.sameDomain())
}

// ClientTLS returns the settings for calling the trust domain over mutual TLS.
func (id Identity) ClientTLS() *tls.Config {
	return tlsconfig.MTLSClientConfig(id.svid, id.bundle, id.sameDomain())
}

// Conn is one HTTP/1.1 connection.
type Conn struct {
	out  io.Writer
	in   *bufio.Reader
	body bytes.Buffer
}

// Dial opens a connection over mutual TLS or, for the zero Identity, a plain one. It closes when ctx ends.
func (id Identity) Dial(ctx context.Context, addr string) (*Conn, error) {
	dial := new(net.Dialer).DialContext
	if id.svid != nil {
		config := id.ClientTLS()
		config.NextProtos = []string{"http/1.1"}
		config.DynamicRecordSizingDisabled = true
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &Conn{out: conn, in: bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(connLifetime))
}

// Get returns the bytes of a GET request, with any further header lines.
func Get(path string, headers ...string) []byte { return request(http.MethodGet, path, nil, headers) }

func post(path, contentType string, body []byte, headers ...string) []byte {
	return request(http.MethodPost, path, body, append(headers, "Content-Type: "+contentType, "Content-Length: "+strconv.Itoa(len(body))))
}

func request(method, path string, body []byte, headers []string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\n%s\r\n\r\n%s", method, path, strings.Join(append([]string{"Host: localhost"}, headers...), "\r\n"), body)
}

// RefusalError is a reply with any status but 2xx.
type RefusalError struct {
	statusLine, body string
}

func (e *RefusalError) Error() string {
	return fmt.Sprintf("refused with %q: %s", e.statusLine, e.body)
}

// Retryable reports whether err is a refusal with status 503.
func Retryable(err error) bool { return refusedWith(err, http.StatusServiceUnavailable) }

// Shed reports whether err is a refusal by admission control.
func Shed(err error) bool { return refusedWith(err, http.StatusTooManyRequests) }

func refusedWith(err error, status int) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	return ok && strings.HasPrefix(refusal.statusLine, "HTTP/1.1 "+strconv.Itoa(status))
}

// RoundTrip sends a request and returns the reply's body, which is valid until the next call.
// Any status but 2xx is a *RefusalError.
func (c *Conn) RoundTrip(request []byte) ([]byte, error) {
	if _, err := c.out.Write(request); err != nil {
		return nil, err
	}
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	var refusal *RefusalError
	if !bytes.HasPrefix(line, []byte("HTTP/1.1 2")) {
		refusal = &RefusalError{statusLine: string(bytes.TrimSpace(line))}
	}
	body, err := c.readBody()
	if refusal != nil {
		refusal.body = string(body)
		return nil, errors.Join(refusal, err)
	}
	return body, err
}

// readBody reads the headers and the body. With no Content-Length, the body must be chunked.
func (c *Conn) readBody() ([]byte, error) {
	length, err := c.readHeaders()
	if err != nil {
		return nil, err
	}
	c.body.Reset()
	if length >= 0 {
		c.body.Grow(length)
		body := c.body.AvailableBuffer()[:length]
		_, err := io.ReadFull(c.in, body)
		return body, err
	}
	if _, err := c.body.ReadFrom(httputil.NewChunkedReader(c.in)); err != nil {
		return nil, err
	}
	_, err = c.readHeaders() // Trailers.
	return c.body.Bytes(), err
}

// readHeaders reads up to a blank line and returns the Content-Length, or -1.
func (c *Conn) readHeaders() (int, error) {
	length := -1
	for {
		line, err := c.in.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		name, value, found := bytes.Cut(line, []byte(":"))
		if !found {
			return length, nil
		}
		if bytes.EqualFold(name, []byte("Content-Length")) {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil {
				return 0, err
			}
		}
	}
}
