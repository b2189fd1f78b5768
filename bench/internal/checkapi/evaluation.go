package checkapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

const pollInterval = 20 * time.Millisecond

// Tenant calls the tenant API with a workspace's key.
type Tenant struct {
	Addr string
	Key  string `json:"apiKey"`
	// operator is the internal token, which is sent if there is no key.
	operator string
}

// NewTenant has the operator make a workspace that may have so many cases under way.
func NewTenant(ctx context.Context, addr, internalToken, workspace string, concurrency int) (Tenant, error) {
	operator, t := Tenant{Addr: addr, operator: internalToken}, Tenant{Addr: addr}
	issued, err := operator.Send(ctx, http.MethodPost, "/internal/tenant-keys", fmt.Appendf(nil, `{"workspace":%q}`, workspace))
	if err != nil {
		return t, err
	}
	if err := json.Unmarshal(issued, &t); err != nil {
		return t, err
	}
	_, err = operator.Send(ctx, http.MethodPut, "/internal/workspaces/"+workspace+"/allowance", fmt.Appendf(nil, `{"concurrency":%d}`, concurrency))
	return t, err
}

// Send returns the body of a success.
func (t Tenant) Send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+t.Addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if t.Key == "" {
		request.Header.Set("X-Internal-Token", t.operator)
	} else {
		request.Header.Set("Authorization", "Bearer "+t.Key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, reply)
	}
	return reply, err
}

// Listing returns the bytes that ask for a list.
func (t Tenant) Listing(path string) []byte { return Get(path, bearer(t.Key)) }

// RegisterHarness registers the harness "h", which is a command.
func (t Tenant) RegisterHarness(ctx context.Context, command string) error {
	_, err := t.Send(ctx, http.MethodPost, "/harnesses", fmt.Appendf(nil, `{"id":"h","version":"1.0.0","kind":"command","command":%q}`, command))
	return err
}

// Dataset returns a version of the dataset "d", each of whose cases expects its task.
func Dataset(major, cases int) []byte {
	body := fmt.Appendf(nil, `{"id":"d","version":"%d.0.0","cases":[`, major)
	for i := range cases {
		task := fmt.Sprintf("Repeat this sentence word for word, with its number, which is %d.", i)
		body = fmt.Appendf(body, `{"id":"case-%d","task":%q,"expected":%[2]q},`, i, task)
	}
	return append(body[:len(body)-1], "]}"...)
}

// Work is a run or a scorecard.
type Work struct {
	ID, Status                       string
	CreatedAt, StartedAt, FinishedAt time.Time
	Verdict, Error                   string
	Summary                          struct{ Total, Passed, Errored int }

	// Path is where it is.
	Path string `json:"-"`
}

// QueueRun has "h" run on a case that expects its task.
func (t Tenant) QueueRun(ctx context.Context) (Work, error) {
	return t.queue(ctx, "/runs", `{"harness":{"id":"h"},"case":{"task":"hello","expected":"hello"}}`)
}

// QueueScorecard has "h" run on "d".
func (t Tenant) QueueScorecard(ctx context.Context) (Work, error) {
	return t.queue(ctx, "/scorecards", `{"harness":{"id":"h"},"dataset":{"id":"d"}}`)
}

func (t Tenant) queue(ctx context.Context, path, body string) (w Work, _ error) {
	reply, err := t.Send(ctx, http.MethodPost, path, []byte(body))
	if err == nil {
		err = json.Unmarshal(reply, &w)
	}
	w.Path = path + "/" + w.ID
	return w, err
}

// Passed reports whether every case has.
func (w Work) Passed() bool {
	return w.Status == "succeeded" && (w.Verdict == "passed" || w.Summary.Total > 0 && w.Summary.Passed == w.Summary.Total)
}

// Await polls until enough holds. A case that errors is an error, and so is an end without it.
func (t Tenant) Await(ctx context.Context, w Work, enough func(Work) bool) (Work, error) {
	for ticks := time.Tick(pollInterval); ; <-ticks {
		reply, err := t.Send(ctx, http.MethodGet, w.Path, nil)
		if err == nil {
			err = json.Unmarshal(reply, &w)
		}
		if err != nil || enough(w) {
			return w, err
		} else if !w.FinishedAt.IsZero() || w.Summary.Errored > 0 {
			return w, fmt.Errorf("%s did not pass: %.1000s", w.Path, reply)
		}
	}
}
