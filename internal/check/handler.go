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
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/svid"
)

// The routes.
const (
	CheckPath   = "/v4/authz/check"
	InspectPath = "/v4/authz/inspect"
	WhoPath     = "/v4/authz/who"
	WherePath   = "/v4/authz/where"
)

// Config is what a Handler is made from.
type Config struct {
	Source           source.Source
	Stores           *join.Stores
	Verifier         *credential.Verifier
	Decisions, Audit *journal.Journal
	// Trust returns the present callers, at less cost than a view.
	Trust func() (*source.Trust, error)
	// OpenWalk returns the present state, for an explanation or a listing.
	OpenWalk func() (source.Walk, error)
	Classes  admission.Classes
	Public   *admission.Public
	// MaxStaleness is the lag past which every request is refused.
	MaxStaleness time.Duration
	// MinVersionWait is how long a request may wait for its min_version.
	MinVersionWait time.Duration
	// Forward passes a request that has waited in vain to a node that has its
	// min_version, and returns that node's name and reply; or "" if there is none.
	Forward func(ctx context.Context, caller svid.Peer, path string, minVersion iam.Version, body []byte) (string, Reply)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Handler serves the routes, and any more that it is offered.
type Handler struct {
	Config
	metrics  *metrics
	accounts *accounts
	pins     *explain.Pins
	queries  map[string]func() Query
}

// New returns a Handler. The caller must Close it.
func New(cfg Config) *Handler {
	m := newMetrics(cfg.Metrics, cfg.Source)
	return &Handler{cfg, m, newAccounts(cfg.Metrics, cfg.Classes, m), &explain.Pins{Open: cfg.OpenWalk}, map[string]func() Query{
		WhoPath:   func() Query { return new(WhoRequest) },
		WherePath: func() Query { return new(WhereRequest) },
	}}
}

// Offer has the Handler read the bodies that come to a path as a Query, also when
// another node passes them on. It must be called before any request is served.
func (h *Handler) Offer(path string, newQuery func() Query) { h.queries[path] = newQuery }

// Offers reports whether the Handler has a Query for a path.
func (h *Handler) Offers(path string) bool { return h.queries[path] != nil }

// Close releases the versions that listings hold.
func (h *Handler) Close() error { return h.pins.Close() }

// Call is a request, as any transport hands it over.
type Call struct {
	Connection *svid.Connection
	Path       string
	// Query reads and answers the request; it is nil for CheckPath and InspectPath.
	Query Query
	Body  io.Reader
	// Size is the length that the client announced, or -1.
	Size int64
	// For is the caller, if the client is a node that passes its request on.
	For *svid.Peer
	// Known, unless nil, belongs to the connection, and to one request at a time.
	Known *Known
}

// Reply is the answer to a Call, or its refusal.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
	// Refusal is what Body says, unless that is an answer or came from another node.
	Refusal *problem.Problem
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
	room                     room
	forwardedBy, forwardedTo string
	relayed                  Reply
	peer                     svid.Peer
	account                  *account
	ticket                   admission.Ticket
	shed                     *admission.Refusal
	inspect                  bool
	now                      time.Time

	// ctx, version and lag are those of the decisions in hand, and elsewhere the positions of min_version that are not Raft's.
	ctx           context.Context
	version       []byte
	lag           time.Duration
	elsewhere     iam.Positions
	graph         join.Graph
	joined        bool
	joinedVersion []byte
}

var (
	exchanges = sync.Pool{New: func() any { return new(exchange) }}

	errLogFailing = problem.New(problem.Unavailable, "the decision log cannot be written")
)

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.ServeFor(w, r, nil, r.URL.Path)
}

// ServeFor answers r as if caller had sent it to path; nil is r's own client.
func (h *Handler) ServeFor(w http.ResponseWriter, r *http.Request, caller *svid.Peer, path string) {
	call := Call{Connection: svid.ConnectionOf(r), Path: path, Body: r.Body, Size: r.ContentLength, For: caller}
	if newQuery := h.queries[path]; newQuery != nil {
		call.Query = newQuery()
	}
	h.Serve(r.Context(), call, func(reply Reply) { reply.Write(w) })
}

// Write sends the reply.
func (r Reply) Write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", r.ContentType)
	header.Set("Content-Length", strconv.Itoa(len(r.Body)))
	if r.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(r.RetryAfter))
	}
	if r.Close {
		header.Set("Connection", "close")
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // fails only if the client has gone
}

// Serve calls send with the reply to call. The reply's body is valid until send returns.
func (h *Handler) Serve(ctx context.Context, call Call, send func(Reply)) {
	x, _ := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	x.reply, x.received, x.inspect, x.forwardedBy, x.forwardedTo = x.reply[:0], false, call.Path == InspectPath, "", ""
	x.shed, x.decisions, x.allowed, x.denied, x.line.text = nil, 0, 0, 0, x.line.text[:0]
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
	x.line.text = x.line.text[:0] // whatever was decided is no answer
	x.line.begin(time.Now(), x.peer.ID.String())
	x.line.field("refused", string(p.Code))
	_ = h.Decisions.Append(x.line.end()) // a refusal stands, logged or not
	reply := Reply{Status: p.Status, ContentType: problem.ContentType, Body: p.JSON(), Refusal: p, Close: !x.received || x.peer.ID.IsZero()}
	if x.shed != nil {
		reply.RetryAfter = x.shed.RetryAfter
	}
	return reply
}

// serve takes the body in before it admits the request, and gives up the
// request's seat before the reply goes out: a slow client must not hold one.
func (h *Handler) serve(ctx context.Context, x *exchange, call Call) (err error) {
	unread := h.read(x, call)
	defer x.vacate()
	x.now = time.Now()
	if x.peer, err = call.Connection.Peer(x.now); err == nil && call.For != nil {
		x.peer, x.forwardedBy = *call.For, x.peer.ID.String()
	}
	x.account = h.accountOf(x.peer, call.Known, x.now)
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
	if call.Query == nil {
		err = x.parse(x.body.Bytes(), x.inspect)
	} else {
		x.minVersion, err = call.Query.Parse(x.body.Bytes())
	}
	if err != nil {
		return err
	}
	if x.ctx, x.elsewhere, x.joined, x.unbounded = ctx, nil, false, nil; x.minVersion != nil {
		if err := h.catchUp(ctx, x, call.Path); err != nil || x.forwardedTo != "" {
			return err
		}
	}
	// The lag is read before the state, so that it cannot be understated.
	if x.lag, err = source.Fresh(h.Source, x.now, h.MaxStaleness); err != nil {
		return err
	}
	if err := h.answer(x, call.Query); err != nil {
		return h.passOn(ctx, x, call.Path, err)
	}
	if len(x.line.text) > 0 && h.Decisions.Append(x.line.text) != nil {
		return errLogFailing
	}
	answered = true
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
func (h *Handler) catchUp(ctx context.Context, x *exchange, path string) error {
	var inRaft iam.Version
	inRaft, x.elsewhere = x.minVersion.Split()
	if err := h.Source.Await(noWait, inRaft); !problem.Is(err, problem.Behind) {
		return err
	}
	x.ticket.Done(x.now, 0)
	wait, cancel := context.WithTimeout(ctx, h.MinVersionWait)
	defer cancel()
	err := h.Source.Await(wait, inRaft)
	if x.now = time.Now(); err == nil {
		return x.admit(ctx)
	}
	return h.passOn(ctx, x, path, err)
}

// passOn tries forwarding a request for which this node is behind. It returns err unless another node answers.
func (h *Handler) passOn(ctx context.Context, x *exchange, path string, err error) error {
	// No other node would know this one's own admin socket for what it is.
	// Nor could one answer a request that has no body, and asks by its headers.
	if problem.Is(err, problem.Behind) && x.forwardedBy == "" && !x.peer.Self && x.body.Len() > 0 {
		x.ticket.Done(x.now, 0)
		inRaft, _ := x.minVersion.Split()
		x.line.text = x.line.text[:0] // whatever was decided is no answer
		if x.forwardedTo, x.relayed = h.Forward(ctx, x.peer, path, inRaft, bytes.Clone(x.body.Bytes())); x.forwardedTo != "" {
			return nil
		}
	}
	return err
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
