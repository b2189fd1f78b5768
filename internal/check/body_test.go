package check

import (
	"errors"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestEachCallerHasItsOwnRoomForLargeBodies(t *testing.T) {
	h := New(Config{
		Source: stateless{}, Metrics: prometheus.NewRegistry(), Classes: admission.New(admission.Options{}, 2),
		Trust: func() (*source.Trust, error) { return nil, errors.New("no state yet") },
	})
	read := func(caller string, size int) (*exchange, error) {
		x, peer := new(exchange), svid.Peer{ID: spiffeid.RequireFromString("spiffe://td/" + caller)}
		return x, h.read(x, Call{Connection: new(svid.Connection), For: &peer, Body: strings.NewReader(strings.Repeat(" ", size)), Size: -1})
	}
	expect := func(caller string, size int, want error) {
		t.Helper()
		x, err := read(caller, size)
		if x.vacate(); !errors.Is(err, want) || err == nil && x.body.Len() != size {
			t.Errorf("%d bytes from %s: read %d, and %v", size, caller, x.body.Len(), err)
		}
	}
	var last *exchange
	for range roomBytes / MaxBodyBytes {
		last = testkit.Must(read("greedy", smallBodyBytes+1))
	}
	expect("greedy", smallBodyBytes+1, errNoRoom)
	expect("greedy", smallBodyBytes, nil)
	expect("modest", MaxBodyBytes, nil)
	expect("modest", MaxBodyBytes+1, errBodyLimit)
	last.vacate()
	expect("greedy", smallBodyBytes+1, nil)
}
