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

	"github.com/corbel-iam/corbel/internal/admission"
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
	Verifier         *credential.Verifier
	Decisions, Audit *journal.Journal
	// Trust returns the present callers, at less cost than a view.
	Trust   func() (*source.Trust, error)
	Classes admission.Classes
	// MaxStaleness is the lag past which every request is refused.
	MaxStaleness time.Duration
	// MinVersionWait is how long a request may wait for its min_version.
	MinVersionWait time.Duration
	// Forward passes a request that has waited in vain to a node that has its
	// min_version, and returns that node's name and reply; or "" if there is none.
	Forward func(ctx context.Context, caller svid.Peer, inspect bool, minVersion iam.Version, body []byte) (string, Reply)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Handler serves CheckPath and InspectPath.
type Handler struct {
	Config
	metrics  *metrics
	accounts *accounts
}

// New returns a Handler.
func New(cfg Config) *Handler {
	m := newMetrics(cfg.Metrics, cfg.Source)
	return &Handler{cfg, m, newAccounts(cfg.Metrics, cfg.Classes, m)}
}

// Call is a request, as any transport hands it over.
type Call struct {
	Connection *svid.Connection
	Inspect    bool
	Body       io.Reader
	// Size is the length that the client announced, or -1.
	Size int64
	// For is the caller, if the client is a node that passes its request on.
	For *svid.Peer
}

// Reply is the answer to a Call, or its refusal.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
	// RetryAfter is in seconds, and zero unless the request was shed.
	RetryAfter int
	// Close means that the connection is of no further use.
	Close bool
}

// exchange is one request's working memory, reused by later ones.
type exchange struct {
	parser
	answer
	evaluator                decide.Evaluator
	limited                  io.LimitedReader
	body                     bytes.Buffer
	received                 bool // the body, whole
	forwardedBy, forwardedTo string
	relayed                  Reply
	peer                     svid.Peer
	account                  *account
	ticket                   admission.Ticket
	shed                     *admission.Refusal
	inspect                  bool
	now                      time.Time
}

var (
	exchanges = sync.Pool{New: func() any { return new(exchange) }}

	errLogFailing = problem.New(problem.Unavailable, "the decision log cannot be written")
	errBodyLimit  = problem.Newf(problem.TooLarge, "the body is over the limit of %d bytes", MaxBodyBytes)
)

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.ServeFor(w, r, nil, r.URL.Path == InspectPath)
}

// ServeFor answers r as if caller had sent it; nil is r's own client.
func (h *Handler) ServeFor(w http.ResponseWriter, r *http.Request, caller *svid.Peer, inspect bool) {
	h.Serve(r.Context(), Call{svid.ConnectionOf(r), inspect, r.Body, r.ContentLength, caller}, func(reply Reply) {
		header := w.Header()
		header.Set("Content-Type", reply.ContentType)
		header.Set("Content-Length", strconv.Itoa(len(reply.Body)))
		if reply.RetryAfter > 0 {
			header.Set("Retry-After", strconv.Itoa(reply.RetryAfter))
		}
		if reply.Close {
			header.Set("Connection", "close")
		}
		w.WriteHeader(reply.Status)
		_, _ = w.Write(reply.Body) // fails only if the client has gone
	})
}

// Serve calls send with the reply to call. The reply's body is valid until send returns.
func (h *Handler) Serve(ctx context.Context, call Call, send func(Reply)) {
	x, _ := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	x.reply, x.received, x.inspect, x.forwardedBy, x.forwardedTo = x.reply[:0], false, call.Inspect, "", ""
	x.shed, x.decisions, x.allowed, x.denied = nil, 0, 0, 0
	switch err := h.serve(ctx, x, call); {
	case err != nil:
		send(h.refuse(x, problem.From(err, h.Log)))
	case x.forwardedTo != "":
		h.metrics.forwarded.Inc()
		x.line.begin(x.now, x.peer.ID.String())
		x.line.field("forwarded_to", x.forwardedTo)
		_ = h.Decisions.Append(x.line.end()) // the node that answered has logged the decisions
		send(x.relayed)
	default:
		send(Reply{Status: http.StatusOK, ContentType: "application/json", Body: x.reply})
	}
}

func (h *Handler) refuse(x *exchange, p *problem.Problem) Reply {
	x.account.refused(p.Code, x.shed)
	x.line.begin(time.Now(), x.peer.ID.String())
	x.line.field("refused", string(p.Code))
	_ = h.Decisions.Append(x.line.end()) // a refusal stands, logged or not
	reply := Reply{Status: p.Status, ContentType: problem.ContentType, Body: p.JSON(), Close: !x.received || x.peer.ID.IsZero()}
	if x.shed != nil {
		reply.RetryAfter = x.shed.RetryAfter
	}
	return reply
}

// serve takes the body in before it admits the request, and gives up the
// request's seat before the reply goes out: a slow client must not hold one.
func (h *Handler) serve(ctx context.Context, x *exchange, call Call) (err error) {
	unread := x.read(call)
	x.now = time.Now()
	if x.peer, err = call.Connection.Peer(x.now); err == nil && call.For != nil {
		x.peer, x.forwardedBy = *call.For, x.peer.ID.String()
	}
	x.account = h.accounts.of(x.peer.ID, h.classOf(x.peer), x.now)
	if err := cmp.Or(err, unread); err != nil {
		return err
	}
	arrived, answered := x.now, false
	defer func() {
		now := arrived.Add(time.Since(arrived)) // half the cost of time.Now
		if x.ticket.Done(now, x.decisions); answered {
			x.account.answered(x.allowed, x.denied, now.Sub(arrived))
		}
	}()
	if err := x.admit(ctx); err != nil {
		return err
	}
	if err := x.parse(x.body.Bytes()); err != nil {
		return err
	}
	if x.minVersion != nil {
		if err := h.catchUp(ctx, x); err != nil || x.forwardedTo != "" {
			return err
		}
	}
	// The lag is read before the state, so that it cannot be understated.
	lag, err := source.Fresh(h.Source, x.now, h.MaxStaleness)
	if err != nil {
		return err
	}
	if err := source.Read(h.Source, func(view source.View) error { return h.decide(x, view, lag) }); err != nil {
		return err
	}
	if h.Decisions.Append(x.line.end()) != nil {
		return errLogFailing
	}
	answered = true
	return nil
}

// classOf returns the class in a peer's record, as far as this node knows it.
// Whether the peer may ask at all is settled later, on fresh state.
func (h *Handler) classOf(peer svid.Peer) string {
	if trust, err := h.Trust(); err == nil {
		if caller, unknown := trust.Callers.Match(peer); unknown == nil {
			return caller.Class
		}
	}
	return unknownClass
}

var sheddingDetail = map[admission.Limit]string{
	admission.Concurrency: "this node is working on as many requests of the caller's class as it may",
	admission.Budget:      "the caller is over its budget of decisions a second on this node",
	admission.Share:       "a higher class is asking, and the caller has used its share of this node",
}

// admit waits for the request's turn.
func (x *exchange) admit(ctx context.Context) error {
	if x.ticket, x.shed = x.account.Enter(ctx, x.now, x.body.Len()); x.shed != nil {
		return problem.New(problem.Shed, sheddingDetail[x.shed.Limit])
	}
	if x.ticket.Waited {
		x.now = time.Now()
	}
	return nil
}

// noWait is a context that has ended.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// catchUp waits for the request's min_version, and then tries forwarding it.
// The request holds no seat meanwhile.
func (h *Handler) catchUp(ctx context.Context, x *exchange) error {
	if err := h.Source.Await(noWait, *x.minVersion); !problem.Is(err, problem.Behind) {
		return err
	}
	x.ticket.Done(x.now, 0)
	wait, cancel := context.WithTimeout(ctx, h.MinVersionWait)
	defer cancel()
	err := h.Source.Await(wait, *x.minVersion)
	if x.now = time.Now(); err == nil {
		return x.admit(ctx)
	}
	// No other node would know this one's own admin socket for what it is.
	if problem.Is(err, problem.Behind) && x.forwardedBy == "" && !x.peer.Self {
		if x.forwardedTo, x.relayed = h.Forward(ctx, x.peer, x.inspect, *x.minVersion, bytes.Clone(x.body.Bytes())); x.forwardedTo != "" {
			return nil
		}
	}
	return err
}

func (x *exchange) read(call Call) error {
	if call.Size > MaxBodyBytes {
		return errBodyLimit
	}
	x.body.Reset()
	x.limited = io.LimitedReader{R: call.Body, N: MaxBodyBytes + 1}
	if n, err := x.body.ReadFrom(&x.limited); err != nil || n < call.Size {
		return problem.New(problem.BadRequest, "the body did not arrive whole, or in time")
	}
	if x.body.Len() > MaxBodyBytes {
		return errBodyLimit
	}
	x.received = true
	return nil
}

// Ready returns why a check would be refused now, or nil.
func (h *Handler) Ready() error {
	if _, err := source.Fresh(h.Source, time.Now(), h.MaxStaleness); err != nil {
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
	standings := e.Locate(x.targets...)
	for _, at := range standings {
		if !e.InBounds(at) {
			// It names no target, so that it reads the same whatever exists.
			return problem.New(problem.OutOfRange, "a target of this request lies outside the caller's range")
		}
	}
	x.account.subjects.add(who.named.Sub, x.now)
	x.line.begin(x.now, x.peer.ID.String())
	if x.forwardedBy != "" {
		x.line.field("forwarded_by", x.forwardedBy)
	}
	if err := cmp.Or(x.line.subject(&who), h.audit(x, &who, view.Version())); err != nil {
		return err
	}
	return x.write(&x.request, e, standings, view.Version(), lag)
}
