// Package authority decides who may call the operator API, and whose token is live, by asking the evaluator.
package authority

import (
	"context"
	"errors"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Guard judges callers on one node's state, and audits its refusals.
type Guard struct {
	Source   *raftsource.Source
	Stores   *join.Stores
	Verifier *credential.Verifier
	Audit    *journal.Journal
}

type refusedEvent struct {
	Operation iam.Pattern  `json:"operation"`
	Code      problem.Code `json:"code"`
}

// Graph is a state that authority can be judged on.
type Graph interface {
	decide.Graph
	Trust() *source.Trust
}

// actsAs returns the user that an SVID acts as.
func actsAs(trust *source.Trust, by svid.Peer) (string, *problem.Problem) {
	if by.Role.IsNode() && !by.Self {
		return "", problem.New(problem.NotPermitted, "a node's SVID cannot call the operator API")
	}
	switch caller, unknown := trust.Callers.Match(by); {
	case unknown != nil:
		return "", unknown
	case by.Self || by.Role == svid.Operator:
		return iam.Operator, nil
	case caller.UserID == "":
		return "", problem.Newf(problem.NotPermitted, "the caller record of %s has no user_id to act as", by.ID)
	default:
		return caller.UserID, nil
	}
}

// permit asks the evaluator whether by may do op on the system in g. present says where users are kept.
func (s Guard) permit(g Graph, present source.State, by svid.Peer, op iam.Pattern) *problem.Problem {
	user, refusal := actsAs(g.Trust(), by)
	if refusal != nil {
		return refusal
	}
	subject := decide.Subject{Sub: user}
	if user != iam.Operator {
		// Each store bounds its own reads.
		if err := s.Vouch(context.Background(), present, subject); errors.Is(err, ErrEnded) {
			return problem.Newf(problem.NotPermitted, "the user %q is disabled or gone in its own store", user)
		} else if err != nil {
			return problem.From(err, s.Stores.Log)
		}
	}
	_ = Evaluate(g, subject, func(e *decide.Evaluator) error {
		if !e.Decide(e.Locate(iam.System)[0], op.String()).Allowed() {
			refusal = problem.Newf(problem.NotPermitted, "the user %q may not %s on the system", user, op)
		}
		return nil
	})
	return refusal
}

// conclude returns the error of a failed read, or else any refusal, which it audits.
func (s Guard) conclude(readErr error, refusal *problem.Problem, by svid.Peer, op iam.Pattern) error {
	if readErr != nil || refusal == nil {
		return readErr
	}
	_ = audit.Record(s.Audit, "refused", by.ID.String(), refusedEvent{op, refusal.Code}) // it stands, audited or not
	return refusal
}

// Permit returns an error unless by may do op, as far as this node knows. It
// needs no leader, so it suits what concerns this node alone, and turning a
// stranger away early.
func (s Guard) Permit(by svid.Peer, op iam.Pattern) error {
	view, err := s.Source.Open()
	if err != nil {
		return err
	}
	refusal := s.permit(view, view, by, op)
	return s.conclude(view.Close(), refusal, by, op)
}

// Authorize returns the user that by acts as, if that user may do op in the
// state that r reads.
func (s Guard) Authorize(r store.Reader, by svid.Peer, op iam.Pattern) (string, error) {
	trust, err := s.Source.TrustOf(r)
	if err != nil {
		return "", err
	}
	user, _ := actsAs(trust, by)
	if user == iam.Operator {
		// No write can touch this user's authority, so it need not be read from r.
		return user, s.Permit(by, op)
	}
	g, err := s.Source.Read(r)
	if err != nil {
		return "", err
	}
	// Read from r, the routing would be a condition of the write, and a mirror changes it every round.
	var refusal *problem.Problem
	err = source.Read(s.Source, func(present source.View) error {
		refusal = s.permit(g, present, by, op)
		return g.Err()
	})
	return user, s.conclude(err, refusal, by, op)
}
