package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
)

// answer writes the reply, and its lines of the decision log, from one version of the state.
func (h *Handler) answer(x *exchange, query Query) error {
	if x.elsewhere != nil {
		if err := source.Read(h.Source, func(view source.View) error { return join.Admit(view.Routing(), x.elsewhere) }); err != nil {
			return err
		}
	}
	if query == nil && x.explained {
		walk, err := h.OpenWalk()
		if err != nil {
			return err
		}
		defer x.weighWalk()
		err = h.decide(x, walk, walk)
		return cmp.Or(walk.Close(), err)
	}
	return source.Read(h.Source, func(view source.View) error {
		if query == nil {
			return h.decide(x, view, nil)
		}
		caller, unknown := view.Trust().Callers.Match(x.peer)
		if unknown != nil {
			return unknown
		}
		reply, err := query.Answer(&Session{Version: view.Version(), Lag: x.lag, handler: h, x: x, view: view, caller: caller})
		if len(reply) > MaxReplyBytes {
			return errReplyLimit
		}
		x.reply = append(append(x.reply, reply...), '\n')
		return err
	})
}

// weighWalk charges a walk of the store by its time, at a plain decision a microsecond.
func (x *exchange) weighWalk() { x.ticket.Weigh(int(time.Since(x.now).Microseconds())) }

// decide answers a check or an inspection. walk is view, if the decisions are to be explained.
func (h *Handler) decide(x *exchange, view source.View, walk source.Walk) error {
	caller, unknown := view.Trust().Callers.Match(x.peer)
	if unknown != nil {
		return unknown
	}
	who, standings, err := h.begin(x, view, caller)
	if err != nil {
		return err
	}
	var explainer *explain.Explainer
	if walk != nil {
		explainer = &explain.Explainer{Evaluator: &x.evaluator, Walk: x.named(walk), Subject: who.subject, Range: caller.Range, Flaw: who.flaw}
	}
	defer x.ticket.GiveWay()
	return x.write(&x.request, &x.evaluator, explainer, &x.ticket, standings, x.version, x.lag)
}

// begin binds the evaluator to the request's subject, finds its targets within the
// caller's range, audits it, and opens its line of the decision log.
func (h *Handler) begin(x *exchange, view source.View, caller *source.Caller) (who, []decide.Standing, error) {
	who, err := h.identify(x, view.Trust(), caller)
	if err != nil {
		return who, nil, err
	}
	graph := decide.Graph(view)
	if x.version = view.Version(); view.Routing() != nil {
		if graph, err = h.join(x, view, who.subject); err != nil {
			return who, nil, err
		}
	}
	e := &x.evaluator
	e.Begin(graph, who.subject, caller.Range, iam.InstantOf(x.now))
	standings := x.locate()
	for _, at := range standings {
		if !e.InBounds(at) {
			return who, nil, explain.ErrOutOfRange
		}
	}
	return who, standings, cmp.Or(x.beginLine(&who), h.audit(x, &who, x.version))
}

// stride is how many targets a batch that gives way works on at a stretch.
const stride = 128

// locate returns the standing at each of the request's targets.
func (x *exchange) locate() []decide.Standing {
	if !x.ticket.GivesWay() {
		return x.evaluator.Locate(x.targets...)
	}
	standings := make([]decide.Standing, 0, len(x.targets))
	for targets := range slices.Chunk(x.targets, stride) {
		x.ticket.GiveWay()
		standings = append(standings, x.evaluator.Locate(targets...)...)
	}
	return standings
}

// beginLine opens a line of the decision log about a subject.
func (x *exchange) beginLine(who *who) error {
	x.account.subjects.add(who.named.Sub, x.now)
	x.line.begin(x.now, x.peer.ID.String())
	if x.forwardedBy != "" {
		x.line.field("forwarded_by", x.forwardedBy)
	}
	return x.line.subject(who)
}
