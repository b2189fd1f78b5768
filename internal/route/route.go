// Package route is what the handlers on both listeners share: who is
// calling, JSON in and out, errors as problem documents, and long transfers.
package route

import (
	"encoding/json/v2"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// maxBodyBytes bounds a body that holds one object.
const maxBodyBytes = 1 << 20

// Call is one request. On the public listener, By is zero.
type Call struct {
	W  http.ResponseWriter
	R  *http.Request
	By svid.Peer
}

// Mux adds routes to a listener.
type Mux struct {
	*http.ServeMux
	Log *slog.Logger
	// Public marks the listener whose clients have no SVID.
	Public bool
	// Admit, unless nil, may delay or refuse each request before its route sees it.
	Admit func(*Call) error
	// Around, unless nil, wraps the handler of each route as it is added.
	Around func(pattern string, handler http.Handler) http.Handler
}

// Route adds a route. handle must have sent nothing if it returns an error.
func (m Mux) Route(pattern string, handle func(*Call) error) {
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var by svid.Peer
		var err error
		if !m.Public {
			by, err = svid.PeerOf(w, r)
		}
		c := &Call{w, r, by}
		if err == nil && m.Admit != nil {
			err = m.Admit(c)
		}
		if err == nil {
			err = handle(c)
		}
		// A read that times out ends the context too, though the client is still there.
		if err != nil && r.Context().Err() != nil && !errors.Is(err, errSlowBody) {
			Abort()
		} else if err != nil {
			problem.From(err, m.Log).Write(w)
		}
	})
	if m.Around != nil {
		handler = m.Around(pattern, handler)
	}
	m.Handle(pattern, handler)
}

// Abort breaks the connection, so that half a reply cannot pass for a whole one.
func Abort() { panic(http.ErrAbortHandler) }

// JSON makes a handler of a function from a request's JSON to a reply's.
// Such a function waits on the Raft group, which has its own limits, so the
// server's limit on the reply does not apply.
func JSON[In, Out any](do func(*Call, In) (Out, error)) func(*Call) error {
	return func(c *Call) error {
		in, err := c.ReadJSON[In]()
		if err != nil {
			return err
		}
		c.TakeTime()
		out, err := do(c, in)
		if err != nil {
			return err
		}
		return c.Reply(out)
	}
}

// ReadJSON reads the body. An empty one is the zero In.
func (c *Call) ReadJSON[In any]() (in In, _ error) {
	body, err := c.Body()
	if err != nil || len(body) == 0 {
		return in, err
	}
	if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true)); err != nil {
		return in, problem.New(problem.BadRequest, iam.ExplainJSON(err).Error())
	}
	return in, nil
}

// None is the request of a route or an operation that takes nothing, or the reply of one that returns nothing.
type None struct{}

var errSlowBody = problem.New(problem.BadRequest, "the body did not arrive in time")

// BodyError explains a failure to read the body.
func BodyError(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errSlowBody
	}
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem.Newf(problem.TooLarge, "the body is over the limit of %d bytes", limit.Limit)
	}
	return problem.Newf(problem.BadRequest, "the body cannot be read: %v", err)
}

// Body reads a body that holds one object.
func (c *Call) Body() ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, maxBodyBytes))
	if err != nil {
		return nil, BodyError(err)
	}
	return body, nil
}

// Reply sends value as JSON.
func (c *Call) Reply[T any](value T) error { return c.ReplyStatus(http.StatusOK, value) }

// ReplyStatus is Reply with another status.
func (c *Call) ReplyStatus[T any](status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", "application/json")
	c.W.WriteHeader(status)
	_, _ = c.Stream(30 * time.Second).Write(append(body, '\n')) // fails only if the client has gone
	return nil
}

// Setting a deadline fails only on a connection that is closed already.

// TakeTime lifts the limit on how soon the reply must be sent.
func (c *Call) TakeTime() { _ = http.NewResponseController(c.W).SetWriteDeadline(time.Time{}) }

// Stream returns the request's body and the reply, for a transfer that is as
// long as the state is large. Either may stand still for idle.
func (c *Call) Stream(idle time.Duration) io.ReadWriter {
	return stream{c, http.NewResponseController(c.W), idle}
}

type stream struct {
	*Call
	control *http.ResponseController
	idle    time.Duration
}

func (s stream) Read(p []byte) (int, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(s.idle))
	n, err := s.R.Body.Read(p)
	if err != nil {
		// From here on a deadline would only cancel the request.
		_ = s.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

func (s stream) Write(p []byte) (int, error) {
	_ = s.control.SetWriteDeadline(time.Now().Add(s.idle))
	return s.W.Write(p)
}
