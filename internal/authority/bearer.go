package authority

import (
	"errors"
	"sync"
	"time"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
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
	if len(token) > credential.MaxBytes {
		return problem.Newf(problem.Unauthenticated, "the token is over the limit of %d bytes", credential.MaxBytes)
	}
	verified := g.Trust().Verify(s.Verifier, []byte(token), time.Now())
	if verified.Err != nil {
		return errors.Join(problem.New(problem.Unauthenticated, "the token is not valid: "+verified.Err.Error()), verified.Err)
	}
	return Evaluate(g, verified.Subject, func(e *decide.Evaluator) error {
		if !e.Live() {
			return ErrEnded
		}
		return use(Bearer{verified, e})
	})
}

// ErrEnded is the refusal of a genuine credential that the state has ended.
var ErrEnded = problem.New(problem.Unauthenticated, "the credential has been revoked, or its user is unknown or disabled")

// Evaluate calls use with an evaluator that is bound to subject until use returns.
func Evaluate(g decide.Graph, subject decide.Subject, use func(*decide.Evaluator) error) error {
	e, _ := evaluators.Get().(*decide.Evaluator)
	defer evaluators.Put(e)
	e.Begin(g, subject, nil, iam.InstantOf(time.Now()))
	return use(e)
}

var evaluators = sync.Pool{New: func() any { return new(decide.Evaluator) }}
