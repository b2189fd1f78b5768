// Package jwks fetches other issuers' public keys, so that replicas never call out.
package jwks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	maxBytes = 1 << 20
	// Timeout bounds one request to a provider.
	Timeout      = 5 * time.Second
	maxRedirects = 3
)

// bounded cuts off any reply at maxBytes, once it is expanded. The OpenID library reads discovery's whole.
type bounded struct{}

func (bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxBytes)
	}
	return resp, err
}

// Client calls providers. It follows no redirect to an address that is not secure.
var Client = &http.Client{Transport: bounded{}, Timeout: Timeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	if err := iam.CheckSecureURL(next.URL.String()); err != nil || next.URL.Scheme != via[0].URL.Scheme && next.URL.Scheme != "https" {
		return errors.New("a redirect leads away from https")
	}
	return nil
}}

// Fetch returns the key set that is published at uri.
func Fetch(ctx context.Context, uri string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, uri, nil)
	if err != nil {
		return nil, err
	}
	resp, err := Client.Do(req)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, fmt.Errorf("%s does not answer within %s", uri, Timeout)
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %d", uri, resp.StatusCode)
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("read up to %d bytes from %s: %w", maxBytes, uri, err)
	}
	return body, nil
}
