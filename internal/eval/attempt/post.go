package attempt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json"

	"github.com/corbel-iam/corbel/internal/eval/egress"
)

const (
	maxReplyBytes = 16 << 20
	maxTries      = 8
	// quotedBytes is how much of an error's body is shown.
	quotedBytes = 500
)

// call is a request to an address that a tenant gave.
type call struct {
	url    string
	header http.Header
	// timeout covers every try.
	timeout time.Duration
	// retries reports whether to try again after a reply. The status zero stands for none.
	retries func(status int, body []byte) bool
}

// post sends a request as JSON, and returns the body of a success.
func post[Request any](ctx context.Context, a *attempt, c call, request Request) (reply []byte, mediaType string, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, "", err
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// The pauses add up to about a minute, which is what most rate limits are counted over.
	pauses := backoff.NewExponentialBackOff()
	pauses.Multiplier = 2
	var last error
	_, err = backoff.Retry(limited, func() (struct{}, error) {
		var resp *http.Response
		if resp, reply, last = a.try(limited, c, body); last == nil {
			mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type")) // without one it must be JSON
			return struct{}{}, nil
		}
		if !c.retries(resp.StatusCode, reply) || errors.Is(last, egress.ErrForbidden) {
			return struct{}{}, backoff.Permanent(last)
		}
		if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && seconds > 0 {
			return struct{}{}, backoff.RetryAfter(min(seconds, int(c.timeout/time.Second)+1))
		}
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(c.timeout))
	if err != nil && errors.Is(last, context.DeadlineExceeded) {
		last = fmt.Errorf("there was no reply within %s", c.timeout)
	}
	return reply, mediaType, last
}

// try sends a request once. The response, whose body is closed, is blank if there was none.
func (a *attempt) try(ctx context.Context, c call, body []byte) (*http.Response, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return new(http.Response), nil, err
	}
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.Client.Do(req)
	if err != nil {
		return new(http.Response), nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	switch {
	case err != nil:
	case len(reply) > maxReplyBytes:
		err = fmt.Errorf("the reply is over the limit of %d bytes", maxReplyBytes)
	case resp.StatusCode >= http.StatusMultipleChoices:
		quoted, _ := Clip(a.mask.text(string(reply)), quotedBytes)
		err = fmt.Errorf("%s answers %d: %s", req.URL.Host, resp.StatusCode, strings.TrimSpace(quoted))
	}
	return resp, reply, err
}
