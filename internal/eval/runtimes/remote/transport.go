package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// A tenant's cluster may answer anything, and three bytes of JSON can decode to a kilobyte.
// So a reply is small, and has few values, unless it is one that the caller does not decode.
const (
	maxReplyBytes  = 512 << 10
	maxReplyValues = 16 << 10
	maxBulkBytes   = 4 << 20

	requestTimeout = 30 * time.Second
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
	response, err := t.base.RoundTrip(request)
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
