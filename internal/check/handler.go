// Package check is the check API. It answers a request from one version of the
// state and logs every decision first, or else it refuses.
package check

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/svid"
)

// The routes.
const (
	CheckPath   = "/v4/authz/check"
	InspectPath = "/v4/authz/inspect"
)

// Config is what a Handler is made from.
type Config struct {
	Source           source.Source
	Decisions, Audit *journal.Journal
	// MaxStaleness is the lag past which every request is refused.
	MaxStaleness time.Duration
	// MinVersionWait is how long a request may wait for its min_version.
	MinVersionWait time.Duration
	Metrics        prometheus.Registerer
	Log            *slog.Logger
}

// Handler serves CheckPath and InspectPath.
type Handler struct {
	Config
	verifier *credential.Verifier
	metrics  metrics
}

// New returns a Handler.
func New(cfg Config) *Handler {
	return &Handler{cfg, credential.NewVerifier(), newMetrics(cfg.Metrics, cfg.Source)}
}

// exchange is one request's working memory, reused by later ones.
type exchange struct {
	parser
	answer
	evaluator decide.Evaluator
	standings []decide.Standing
	limited   io.LimitedReader
	body      bytes.Buffer
	peer      svid.Peer
	inspect   bool
	now       time.Time
}

var (
	exchanges   = sync.Pool{New: func() any { return new(exchange) }}
	contentType = []string{"application/json"}

	errLogFailing = problem.New(problem.Unavailable, "the decision log cannot be written")
	errBodyLimit  = problem.Newf(problem.TooLarge, "the body is over the limit of %d bytes", MaxBodyBytes)
)

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x, _ := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	if err := h.serve(x, w, r); err != nil {
		h.refuse(x, w, problem.From(err, h.Log))
		return
	}
	h.metrics.allowed.Add(float64(x.allowed))
	h.metrics.denied.Add(float64(x.denied))
	header := w.Header()
	header["Content-Type"] = contentType
	header["Content-Length"] = []string{strconv.Itoa(len(x.reply))}
	_, _ = w.Write(x.reply) // fails only if the client has gone
}

func (h *Handler) refuse(x *exchange, w http.ResponseWriter, p *problem.Problem) {
	h.metrics.refusals.WithLabelValues(string(p.Code)).Inc()
	x.beginLine(x.now, x.peer.ID.String())
	x.logField("refused", string(p.Code))
	_ = h.Decisions.Append(append(x.line, "}\n"...)) // a refusal stands, logged or not
	p.Write(w)
}

func (h *Handler) serve(x *exchange, w http.ResponseWriter, r *http.Request) (err error) {
	x.now, x.inspect = time.Now(), r.URL.Path == InspectPath
	if x.peer, err = svid.PeerOf(w, r, x.now); err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return problem.New(problem.MethodNotAllowed, "use POST")
	}
	if err := x.read(r); err != nil {
		return err
	}
	if x.minVersion != nil {
		ctx, cancel := context.WithTimeout(r.Context(), h.MinVersionWait)
		defer cancel()
		if err := h.Source.Await(ctx, *x.minVersion); err != nil {
			return err
		}
	}
	// The clock is read after all waiting, and the lag before the state, so that
	// neither a token's expiry nor lag_ms can be understated.
	x.now = time.Now()
	lag, err := h.lag(x.now)
	if err != nil {
		return err
	}
	view, err := h.Source.Open()
	if err != nil {
		return err
	}
	err = h.decide(x, view, lag)
	// A failed read outranks whatever was concluded from it.
	if err := cmp.Or(view.Close(), err); err != nil {
		return err
	}
	if h.Decisions.Append(x.line) != nil {
		return errLogFailing
	}
	return nil
}

func (x *exchange) read(r *http.Request) error {
	if r.ContentLength > MaxBodyBytes {
		return errBodyLimit
	}
	x.body.Reset()
	x.limited = io.LimitedReader{R: r.Body, N: MaxBodyBytes + 1}
	if _, err := x.body.ReadFrom(&x.limited); err != nil {
		return problem.New(problem.BadRequest, "the body did not arrive whole, or in time")
	}
	if x.body.Len() > MaxBodyBytes {
		return errBodyLimit
	}
	return x.parse(x.body.Bytes())
}

func (h *Handler) lag(now time.Time) (time.Duration, error) {
	switch lag, ok := h.Source.Lag(now); {
	case !ok:
		return 0, problem.New(problem.Stale, "this node has no state of known age yet")
	case lag > h.MaxStaleness:
		return 0, problem.Newf(problem.Stale, "this node's state may be %s old, past the limit of %s", lag.Round(time.Millisecond), h.MaxStaleness)
	default:
		return lag, nil
	}
}

// Ready returns why a check would be refused now, or nil.
func (h *Handler) Ready() error {
	if _, err := h.lag(time.Now()); err != nil {
		return err
	}
	if h.Decisions.Failing() {
		return errLogFailing
	}
	return nil
}

func (h *Handler) decide(x *exchange, view source.View, lag time.Duration) error {
	caller, unknown := view.Trust().Callers.Match(x.peer)
	if unknown != nil {
		return unknown
	}
	who, err := h.identify(x, view.Trust(), caller)
	if err != nil {
		return err
	}
	e := &x.evaluator
	e.Begin(view, who.subject, caller.Range, iam.InstantOf(x.now))
	x.standings = x.standings[:0]
	for _, q := range x.questions {
		at := e.At(q.target)
		if !e.InBounds(at) {
			// It names no target, so that it reads the same whatever exists.
			return problem.New(problem.OutOfRange, "a target of this request lies outside the caller's range")
		}
		x.standings = append(x.standings, at)
	}
	x.beginLine(x.now, x.peer.ID.String())
	if err := cmp.Or(x.logSubject(&who), h.audit(x, &who, view.Version())); err != nil {
		return err
	}
	return x.write(&x.request, e, x.standings, view.Version(), lag)
}
