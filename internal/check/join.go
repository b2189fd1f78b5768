package check

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
)

// join returns the graph of a request that may need another store, and sets its
// version and lag. The request holds no seat while it waits for one, so that a
// slow store keeps no other domain's requests waiting.
func (h *Handler) join(x *exchange, view source.View, subject decide.Subject) (_ decide.Graph, err error) {
	waited := false
	x.joined, err = h.Stores.Join(x.ctx, &x.graph, view, join.Request{
		Subject: subject, Targets: x.targets, Least: x.elsewhere, Now: x.now,
		Waiting: func() { waited = true; x.ticket.Done(x.now, 0) },
	})
	if x.unbounded = nil; !x.joined {
		return view, err
	}
	x.unbounded = x.graph.Unbounded
	x.joinedVersion = x.graph.AppendVersion(x.joinedVersion[:0])
	if x.version, x.lag = x.joinedVersion, max(x.lag, x.graph.Lag); waited {
		err = x.admit(x.ctx)
	}
	return &x.graph, err
}

// named returns the graph that the request was decided on, with the names that walk has.
func (x *exchange) named(walk source.Walk) explain.Graph {
	if !x.joined {
		return walk
	}
	return namedGraph{&x.graph, walk}
}

type namedGraph struct {
	*join.Graph
	names source.Walk
}

func (g namedGraph) NameOf(a iam.Actor) string { return g.names.NameOf(a) }
