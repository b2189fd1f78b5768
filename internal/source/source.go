// Package source says what the check API needs from wherever facts come from.
package source

import (
	"cmp"
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Source is a replica of the state.
type Source interface {
	// Lag bounds the age, at now, of any View opened after the call. ok is
	// false if there is no state, or its age is unknown.
	Lag(now time.Time) (lag time.Duration, ok bool)
	// CheckClock returns a refusal if nothing may be decided by now, a reading of the clock.
	CheckClock(now time.Time) error
	// Await waits for the state to reach a version. If it never can, or ctx ends
	// first, the error is a foreign_version or a behind problem.
	Await(ctx context.Context, version iam.Version) error
	// Open returns the present state.
	Open() (View, error)
}

// Layer is one store's graph, as it is joined with another's.
type Layer interface {
	decide.Graph
	// Lookup returns an actor's handle, or decide.Nobody, and the domain in its record, or "" if it has none.
	Lookup(iam.Actor) (_ decide.Actor, domainID string)
	// Actor returns the actor that a handle stands for.
	Actor(decide.Actor) iam.Actor
}

// State is what the Raft log holds at one version.
type State interface {
	Layer
	Trust() *Trust
	// Routing is nil where everything is Corbel's own.
	Routing() *Routing
	Position() iam.Position
}

// View is the state at one version, for one request.
type View interface {
	State
	// Version returns the version, as JSON that the caller must not change.
	Version() []byte
	// Close releases the view. If it returns an error then a read failed, and
	// nothing that was decided on the view may be used.
	Close() error
}

// Fresh returns the lag of src at now, or a stale problem if that is unknown or past limit.
func Fresh(src Source, now time.Time, limit time.Duration) (time.Duration, error) {
	if err := src.CheckClock(now); err != nil {
		return 0, err
	}
	switch lag, ok := src.Lag(now); {
	case !ok:
		return 0, problem.New(problem.Stale, "this node has no state of known age yet")
	case lag > limit:
		return 0, problem.Newf(problem.Stale, "this node's state may be %s old, past the limit of %s", lag.Round(time.Millisecond), limit)
	default:
		return lag, nil
	}
}

// Read calls read on the present state. A failed read outranks whatever was concluded from it.
func Read(src Source, read func(View) error) error {
	view, err := src.Open()
	if err != nil {
		return err
	}
	err = read(view)
	return cmp.Or(view.Close(), err)
}
