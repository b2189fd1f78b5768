package authority

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
)

// Bearer is the holder of a token that is live in one state.
type Bearer struct {
	credential.Result
	*decide.Evaluator
}

// WithBearer calls use if token is live in g: it verifies, is not revoked, and
// its user is enabled. Otherwise it returns an unauthenticated problem. The
// evaluator is bound to the token until use returns.
func (s Guard) WithBearer(g Graph, token string, use func(Bearer) error) error {
	verified, err := s.Verify(g.Trust(), token)
	if err != nil {
		return err
	}
	return bearing(g, verified, use)
}

// WithAnyBearer is WithBearer for the users of every store, and so can fail for want
// of one. targets is those that use asks about. It returns the version that it read, if that is not the state's own.
func (s Guard) WithAnyBearer(ctx context.Context, state source.State, token string, use func(Bearer) error, targets ...iam.Target) (version []byte, _ error) {
	verified, err := s.Verify(state.Trust(), token)
	if err != nil {
		return nil, err
	}
	g, err := s.Stores.Of(ctx, state, join.Request{Subject: verified.Subject, Targets: targets, Now: time.Now()})
	if err != nil {
		return nil, err
	}
	return g.Version, bearing(g.Graph, verified, use)
}

// Vouch asks a user's own store, if that is not Raft, whether the subject still stands. Corbel's
// own APIs go by the grants in Raft, whose record of such a user says nothing of that.
func (s Guard) Vouch(ctx context.Context, state source.State, subject decide.Subject) error {
	routing := state.Routing()
	if routing == nil {
		return nil
	}
	if _, domain := state.Lookup(iam.Actor{Kind: iam.UserActor, ID: subject.Sub}); routing.Of(domain) == nil {
		return nil
	}
	g, err := s.Stores.Of(ctx, state, join.Request{Subject: subject, Now: time.Now()})
	if problem.Is(err, problem.Stale) { // a code of the check API alone
		return problem.New(problem.Unavailable, problem.From(err, s.Stores.Log).Detail)
	} else if err != nil {
		return err
	}
	return Evaluate(g.Graph, subject, requireLive)
}

// Verify returns an unauthenticated problem unless a token verifies. Whether it is live is the evaluator's to say.
func (s Guard) Verify(trust *source.Trust, token string) (credential.Result, error) {
	if len(token) > credential.MaxBytes {
		return credential.Result{}, problem.Newf(problem.Unauthenticated, "the token is over the limit of %d bytes", credential.MaxBytes)
	}
	verified := trust.Verify(s.Verifier, []byte(token), time.Now())
	if verified.Err != nil {
		return verified, errors.Join(problem.New(problem.Unauthenticated, "the token is not valid: "+verified.Err.Error()), verified.Err)
	}
	return verified, nil
}

func bearing(g decide.Graph, verified credential.Result, use func(Bearer) error) error {
	return Evaluate(g, verified.Subject, func(e *decide.Evaluator) error {
		if err := requireLive(e); err != nil {
			return err
		}
		return use(Bearer{verified, e})
	})
}

func requireLive(e *decide.Evaluator) error {
	if !e.Live() {
		return ErrEnded
	}
	return nil
}

// ErrEnded is the refusal of a genuine credential that the state has ended.
var ErrEnded = problem.New(problem.Unauthenticated, "the credential has been revoked, or its user is unknown or disabled")

// Evaluate calls use with an evaluator that is bound to subject until use returns.
func Evaluate(g decide.Graph, subject decide.Subject, use func(*decide.Evaluator) error) error {
	e, _ := evaluators.Get().(*decide.Evaluator)
	defer evaluators.Put(e)
	e.Begin(g, subject, nil, iam.Now())
	return use(e)
}

var evaluators = sync.Pool{New: func() any { return new(decide.Evaluator) }}
