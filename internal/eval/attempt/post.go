package attempt

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/corbel-iam/corbel/internal/eval/egress"
)

const (
	maxTries = 8
	// quotedBytes is how much of an error's body is shown.
	quotedBytes = 500
)

// call is a request to an address that a tenant gave.
type call struct {
	url    string
	header http.Header
	// timeout covers every try.
	timeout time.Duration
	// maxBytes bounds the reply.
	maxBytes int64
	// retries reports whether to try again after a reply.
	retries func(reply) bool
}

// reply is what came back. Its status is zero if nothing did.
type reply struct {
	status int
	header http.Header
	body   []byte
}

// post sends a request as JSON, and returns the reply if that is a success.
func (a *attempt) post[Request any](ctx context.Context, c call, request Request) (reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// The pauses add up to about a minute, which is what most rate limits are counted over.
	pauses := backoff.NewExponentialBackOff()
	pauses.Multiplier = 2
	var last error
	got, _ := backoff.Retry(ctx, func() (r reply, _ error) { // its error may be only that a pause was cut short
		if r, last = a.try(ctx, c, body); last == nil {
			return r, nil
		}
		if !c.retries(r) || errors.Is(last, egress.ErrForbidden) {
			return r, backoff.Permanent(last)
		}
		if asked := egress.RetryAfter(r.header); asked > 0 {
			return r, backoff.RetryAfter(asked, last)
		}
		return r, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(c.timeout))
	if errors.Is(last, context.DeadlineExceeded) && ctx.Err() != nil {
		last = fmt.Errorf("there was no reply within %s", c.timeout)
	}
	return got, last
}

// try sends a request once. A reply that breaks off counts as none.
func (a *attempt) try(ctx context.Context, c call, body []byte) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.Client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	r := reply{status: resp.StatusCode, header: resp.Header}
	switch r.body, err = io.ReadAll(io.LimitReader(resp.Body, c.maxBytes+1)); {
	case err != nil:
		return reply{}, err
	case int64(len(r.body)) > c.maxBytes:
		err = fmt.Errorf("the reply is over the limit of %d bytes", c.maxBytes)
	case r.status >= http.StatusMultipleChoices:
		quoted, _ := Clip(a.mask.text(string(r.body)), quotedBytes)
		err = fmt.Errorf("%s answers %d: %s", req.URL.Host, r.status, strings.TrimSpace(quoted))
	}
	return r, err
}
