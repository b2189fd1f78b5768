// Package admin calls a running server, through its admin socket or its public listener.
package admin

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Client calls one server. An error that the server sends is a *problem.Problem.
type Client struct {
	dir    datadir.Dir
	http   *http.Client
	base   string
	header http.Header
}

// Open finds what it needs in the server's data folder.
func Open(dir datadir.Dir) (*Client, error) {
	identity, err := svid.Load(dir.SVID())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, notRunning(dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s is closed to this user: run as the user that the server runs as", dir)
	case err != nil:
		return nil, err
	}
	return &Client{dir: dir, base: "https://localhost", http: &http.Client{Transport: &http.Transport{
		TLSClientConfig: identity.ClientTLS(),
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dir.DialAdmin(ctx) },
	}}}, nil
}

// Public returns a client of a server's public listener, which sends header with every request.
func Public(address string, header http.Header) *Client {
	// A redirect would turn a write into a GET, or take the credential elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: strings.TrimRight(address, "/"), header: header, http: &http.Client{CheckRedirect: stay}}
}

func notRunning(dir datadir.Dir) error {
	return fmt.Errorf("no server is running on %s: start one with: corbel serve --data %s", dir, dir)
}

// Close drops the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Do sends a request and returns the body of a successful reply.
func (c *Client) Do(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	resp, err := c.Send(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Send is Do for a caller that needs the whole reply.
func (c *Client) Send(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, c.header)
	req.Header.Set("Content-Type", contentType)
	resp, err := c.http.Do(req)
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		if c.dir != "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)) {
			return nil, notRunning(c.dir)
		}
		return nil, fmt.Errorf("the server cannot be reached: %w", dial)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if method == http.MethodGet {
			return nil, fmt.Errorf("the server did not answer: %w", failed.Err)
		}
		return nil, fmt.Errorf("the server did not answer, so this may or may not have taken effect, whole: %w", failed.Err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		return nil, problem.Read(resp)
	}
	return resp, nil
}

func decode[Reply any](body io.ReadCloser, err error) (reply Reply, _ error) {
	if err != nil {
		return reply, err
	}
	defer body.Close()
	err = json.UnmarshalRead(body, &reply)
	return reply, err
}

// Get reads a route's JSON.
func (c *Client) Get[Reply any](ctx context.Context, path string) (Reply, error) {
	return decode[Reply](c.Do(ctx, http.MethodGet, path, "", nil))
}

// Call sends JSON and reads JSON.
func (c *Client) Call[Reply, Request any](ctx context.Context, method, path string, request Request) (reply Reply, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	return decode[Reply](c.Do(ctx, method, path, "application/json", bytes.NewReader(body)))
}

// IssueSVID makes a key, has the server sign it, and writes the SVID to dir.
// It returns when the SVID expires.
func (c *Client) IssueSVID(ctx context.Context, request operator.SVIDRequest, dir string) (time.Time, error) {
	key, keyPEM, err := ca.NewKey()
	if err != nil {
		return time.Time{}, err
	}
	if request.CSR, err = svid.NewCSR(key); err != nil {
		return time.Time{}, err
	}
	issued, err := c.Call[svid.Issued](ctx, http.MethodPost, api.SVIDsPath, request)
	if err != nil {
		return time.Time{}, err
	}
	return issued.ExpiresAt, svid.Files{Cert: []byte(issued.Certificate), Key: keyPEM, Bundle: []byte(issued.Bundle)}.Write(dir)
}
