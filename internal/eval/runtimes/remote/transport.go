package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/corbel-iam/corbel/internal/eval/egress"
)

// A tenant's cluster may answer anything, and three bytes of JSON can decode to a kilobyte.
// So a reply is small, and has few values, unless it is one that the caller does not decode.
const (
	maxReplyBytes  = 512 << 10
	maxReplyValues = 16 << 10
	maxBulkBytes   = 4 << 20

	requestTimeout = 30 * time.Second
	// throttleTime is the part of that in which a 429 is waited out.
	throttleTime = 25 * time.Second
)

type bulkKey struct{}

// Bulk marks the context of a request whose reply may be as large as a job's output.
func Bulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

// Client returns base with a header on each request, unless its value is empty, and with
// bounds on each request's time and reply. Base must follow no redirect to another host.
func Client(base *http.Client, header, value string) *http.Client {
	client := *base
	client.Transport, client.Timeout = transport{base.Transport, header, value}, requestTimeout
	return &client
}

type transport struct {
	base          http.RoundTripper
	header, value string
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if t.value != "" {
		request.Header.Set(t.header, t.value)
	}
	// Left to base, a compressed reply is expanded before it is measured.
	request.Header.Del("Accept-Encoding")
	response, err := t.send(request)
	if err != nil {
		return nil, err
	}
	response.Header.Del("Content-Encoding")
	if request.Context().Value(bulkKey{}) != nil && response.StatusCode < http.StatusMultipleChoices {
		response.Body = http.MaxBytesReader(nil, response.Body, maxBulkBytes)
	} else {
		response.Body = &fewValues{ReadCloser: http.MaxBytesReader(nil, response.Body, maxReplyBytes)}
	}
	return response, nil
}

// send sends a request again while the cluster turns it away as one too many, and there is time. The cluster has not acted on such a one.
func (t transport) send(request *http.Request) (*http.Response, error) {
	pauses, giveUp := backoff.NewExponentialBackOff(), time.Now().Add(throttleTime)
	for {
		response, err := t.base.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusTooManyRequests {
			return response, err
		}
		pause := max(egress.RetryAfter(response.Header), pauses.NextBackOff())
		if pause > time.Until(giveUp) {
			return response, nil
		}
		response.Body.Close()
		select {
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-time.After(pause):
		}
		if request = request.Clone(request.Context()); request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

var errValues = errors.New("the reply has too many values")

// fewValues bounds the values in JSON by its commas.
type fewValues struct {
	io.ReadCloser
	commas int
}

func (f *fewValues) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if f.commas += bytes.Count(p[:n], []byte(",")); f.commas > maxReplyValues {
		return 0, errValues
	}
	return n, err
}

// ReadAll reads and closes the body that a call returned.
func ReadAll(body io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}
