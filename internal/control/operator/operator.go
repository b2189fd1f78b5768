// Package operator is what operators can do, whatever the transport. Every
// method takes its caller, and is authorized by the evaluator.
package operator

import (
	"cmp"
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Service is the operator API of one voter.
type Service struct {
	Node   *cluster.Node
	Writer *commit.Writer
	Source *raftsource.Source
	CA     *ca.Authority
	Audit  *journal.Journal
	// Classes are the traffic classes beyond the built-in ones.
	Classes []string
}

type refusedEvent struct {
	Operation iam.Pattern  `json:"operation"`
	Code      problem.Code `json:"code"`
}

// authorize returns the user that by acts as, if that user may do op on the
// system in the state that r reads.
func (s *Service) authorize(r store.Reader, by svid.Peer, op iam.Pattern) (string, error) {
	graph, err := s.Source.Read(r)
	if err != nil {
		return "", err
	}
	user, refusal := permit(graph, by, op)
	if err := graph.Err(); err != nil || refusal == nil {
		return user, err
	}
	_ = audit.Record(s.Audit, "refused", by.ID.String(), refusedEvent{op, refusal.Code}) // it stands, audited or not
	return "", refusal
}

func permit(graph *raftsource.Stored, by svid.Peer, op iam.Pattern) (string, *problem.Problem) {
	if by.Role.IsNode() && !by.Self {
		return "", problem.New(problem.NotPermitted, "a node's SVID cannot call the operator API")
	}
	caller, unknown := graph.Trust().Callers.Match(by)
	if unknown != nil {
		return "", unknown
	}
	user := caller.UserID
	if by.Self || by.Role == svid.Operator {
		user = iam.Operator
	}
	if user == "" {
		return "", problem.Newf(problem.NotPermitted, "the caller record of %s has no user_id to act as", by.ID)
	}
	var e decide.Evaluator
	e.Begin(graph, decide.Subject{Chain: iam.Chain{Sub: user}}, nil, iam.InstantOf(time.Now()))
	if !e.Decide(e.Locate(iam.System)[0], op.String()).Allowed() {
		return "", problem.Newf(problem.NotPermitted, "the user %q may not %s on the system", user, op)
	}
	return user, nil
}

// view calls read on the present state, if by may do op in it.
func (s *Service) view(ctx context.Context, by svid.Peer, op iam.Pattern, read func(*store.Snapshot) error) error {
	return s.Writer.View(ctx, func(snap *store.Snapshot) error {
		if _, err := s.authorize(snap, by, op); err != nil {
			return err
		}
		return read(snap)
	})
}

// Permit returns an error unless by may do op, as far as this node knows. It
// needs no leader, so it suits what concerns this node alone, and turning a
// stranger away early.
func (s *Service) Permit(by svid.Peer, op iam.Pattern) error {
	snap := s.Node.Store().Snapshot()
	_, err := s.authorize(snap, by, op)
	return cmp.Or(snap.Close(), err)
}
