package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam/targetheader"
	"github.com/corbel-iam/corbel/internal/problem"
)

// TargetHeader is where a request says where it means to act, as an RFC 8941
// dictionary with one of project="ID", domain="ID" and system-scope="all".
const TargetHeader = targetheader.Name

// Owner returns the owner of the resource that a request is about, from the
// service's own records, or [ErrNotFound].
type Owner func(*http.Request) (Target, error)

// Access is what let a request through a guard.
type Access struct {
	// Subject is for the handler's further checks.
	Subject Subject
	// Decision is the allow. Its Target is where the handler may act.
	Decision
}

type accessKey struct{}

// AccessOf returns the Access in the context of a guarded request. Elsewhere it
// returns the zero value, whose Subject is refused everything.
func AccessOf(ctx context.Context) Access {
	access, _ := ctx.Value(accessKey{}).(Access)
	return access
}

// Guard returns middleware that lets a request through only if its bearer token
// is allowed the operation, and otherwise answers as [WriteError] does.
//
// The target is the resource's owner, whatever the request says. Only a route
// that is about no existing resource, such as one that creates or lists, has a
// nil owner: its target is in [TargetHeader].
//
// The handler's context has the [Access], a memo, and as its minimum version any
// [VersionHeader] of the request.
func (c *Client) Guard(operation string, owner Owner) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			if memoOf(ctx) == nil { // guards in a row share one
				var done func()
				ctx, done = WithMemo(ctx)
				defer done()
			}
			if owner == nil {
				w.Header().Add("Vary", TargetHeader)
			}
			if ctx, err := c.admit(ctx, r, operation, owner); err != nil {
				WriteError(w, err)
			} else {
				next.ServeHTTP(w, r.WithContext(ctx))
			}
		})
	}
}

// admit returns the handler's context.
func (c *Client) admit(ctx context.Context, r *http.Request, operation string, owner Owner) (context.Context, error) {
	who, err := bearer(r.Header)
	if err != nil {
		return nil, err
	}
	minVersion, err := VersionFrom(r.Header)
	if err != nil {
		return nil, problem.Newf(problem.BadRequest, "%s is %s", VersionHeader, err)
	}
	ctx = WithMinVersion(ctx, minVersion)
	target, err := c.targetOf(r, owner)
	if errors.Is(err, ErrNotFound) {
		return nil, cmp.Or(c.verify(ctx, who, operation), err)
	} else if err != nil {
		return nil, err
	}
	decision, err := c.Check(ctx, who, target, operation)
	if err != nil {
		return nil, err
	}
	return context.WithValue(ctx, accessKey{}, Access{who, decision}), decision.Err()
}

// verify fails for a bad token as a check would, so that its bearer cannot learn which ids exist.
func (c *Client) verify(ctx context.Context, who Subject, operation string) error {
	decision, err := c.Check(ctx, who, System(), operation)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Code == OutOfRange {
		return nil // the service knows of no target that it may ask about
	} else if err == nil && decision.Reason == CredentialInvalid {
		return decision.Err()
	}
	return err
}

func bearer(header http.Header) (Subject, error) {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	switch who := Token(strings.TrimLeft(token, " ")); {
	case !strings.EqualFold(scheme, "Bearer"):
		return Subject{}, errNoToken
	case len(header.Values("Authorization")) > 1 || token == "" || !who.sendable():
		return Subject{}, &Denial{Reason: CredentialInvalid}
	default:
		return who, nil
	}
}

func (c *Client) targetOf(r *http.Request, owner Owner) (Target, error) {
	if owner == nil {
		place, err := targetheader.Parse(r.Header.Values(TargetHeader))
		if err != nil {
			return Target{}, problem.New(problem.BadRequest, err.Error())
		}
		return Target{place}, nil
	}
	target, err := owner(r)
	if err == nil && target == (Target{}) {
		err = errors.New("the resource has none")
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("find a resource's owner: %w", err)
		c.log.ErrorContext(r.Context(), "corbel guard failed", "route", r.Pattern, "error", err)
	}
	return target, err
}
