package tenant

import (
	"context"
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/corbel-iam/corbel/internal/route"
)

// extraTimeout bounds the wait for content that a reply can do without. After two
// failures in a row such content is left out for as long, so that a reply with
// many logos does not wait for each, and the log gets no line for each request.
const extraTimeout = 2 * time.Second

func newExtras() *gobreaker.CircuitBreaker[route.None] {
	return gobreaker.NewCircuitBreaker[route.None](gobreaker.Settings{
		Timeout:     extraTimeout,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= 2 },
		IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
	})
}

// extra does something with content whose failure must not fail the request.
func (s *Service) extra(ctx context.Context, what string, do func(context.Context) error) (done bool) {
	if !s.Content.Shared() {
		return true
	}
	_, err := s.extras.Execute(func() (route.None, error) {
		limited, cancel := context.WithTimeout(ctx, extraTimeout)
		defer cancel()
		err := do(limited)
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("could not "+what, "reason", err)
		}
		return route.None{}, err
	})
	return err == nil
}
