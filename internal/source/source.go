// Package source says what the check API needs from wherever facts come from.
package source

import (
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Source is a replica of the state.
type Source interface {
	// Lag bounds the age, at now, of any View opened after the call. ok is
	// false if there is no state, or its age is unknown.
	Lag(now time.Time) (lag time.Duration, ok bool)
	// Await waits for the state to reach a version. If it never can, or ctx ends
	// first, the error is a foreign_version or a behind problem.
	Await(ctx context.Context, version iam.Version) error
	// Open returns the present state.
	Open() (View, error)
}

// View is the state at one version, for one request.
type View interface {
	decide.Graph
	Trust() *Trust
	// Version returns the version, as JSON that the caller must not change.
	Version() []byte
	// Close releases the view. If it returns an error then a read failed, and
	// nothing that was decided on the view may be used.
	Close() error
}

// Trust is whose tokens count, and who may ask.
type Trust struct {
	Issuers credential.Issuers
	Callers Callers
}

// NewTrust compiles records, which the caller must not change afterwards.
func NewTrust(issuers []*iam.Issuer, callers []*iam.Caller) (*Trust, error) {
	t := &Trust{Issuers: make(credential.Issuers, len(issuers)), Callers: newCallers(callers)}
	for _, record := range issuers {
		issuer, err := credential.NewIssuer(record)
		if err != nil {
			return nil, err
		}
		t.Issuers[record.Iss] = issuer
	}
	return t, nil
}
