package admin

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Operate sends one operation of the tenant API. request is of its type, and query has any further parameters.
func (c *Client) Operate(ctx context.Context, o *tenantapi.Operation, request any, query url.Values) (*http.Response, error) {
	path := o.Path
	if o.ForOperator() {
		path = o.OperatorPath()
	}
	target, body, err := o.HTTPRequest(path, request, query)
	if err != nil {
		return nil, err
	}
	return c.Send(ctx, o.Method, target, "application/json", bytes.NewReader(body))
}

// Perform is Operate with types.
func (c *Client) Perform[In, Out any](ctx context.Context, o tenantapi.Op[In, Out], request In) (reply Out, _ error) {
	resp, err := c.Operate(ctx, o.Operation, request, nil) //nolint:bodyclose // decode closes it
	if err != nil {
		return reply, err
	}
	return decode[Out](resp.Body, nil)
}

// Await polls a run or a scorecard until it has finished. seen is called with each state, and returns its status.
func (c *Client) Await[Out any](ctx context.Context, get tenantapi.Op[tenant.Ref, Out], id string, seen func(Out) eval.Status) (Out, error) {
	// A server that restarts goes on with the work, so the wait does too.
	const patience = 2 * time.Minute
	answered := time.Now()
	pace := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.5, MaxInterval: time.Second}
	state, err := backoff.Retry(ctx, func() (Out, error) {
		state, err := c.Perform(ctx, get, tenant.Ref{ID: id})
		if err == nil && seen(state).Finished() {
			return state, nil
		} else if err == nil {
			answered = time.Now()
			return state, errUnfinished
		}
		if refusal, refused := errors.AsType[*problem.Problem](err); refused && !refusal.Retryable || time.Since(answered) > patience {
			err = backoff.Permanent(err)
		}
		return state, err
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0))
	return state, backoff.LastError(err)
}

var errUnfinished = errors.New("it has not finished")
