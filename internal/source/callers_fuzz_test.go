package source

import (
	"math"
	"strings"
	"testing"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// A service gets its own record, or else the longest pattern that ends at one of its slashes.
func FuzzCallers(f *testing.F) {
	f.Add("td/a/b", "td/a/*", "td/*")
	f.Add("td/ab", "td/a/*", "td/a")
	f.Add("td/a", "td/a/*", "t/*")
	f.Fuzz(func(t *testing.T, peer, first, second string) {
		id, err := spiffeid.FromString("spiffe://" + peer)
		if err != nil {
			return
		}
		var records []*iam.Caller
		want, longest := "", 0
		for _, pattern := range []string{"spiffe://" + first, "spiffe://" + second} {
			record := &iam.Caller{SpiffeID: pattern, Targets: []iam.Target{iam.System}}
			if (iam.Change{Record: record}).Normalize() != nil {
				continue
			}
			records = append(records, record)
			if prefix, open := strings.CutSuffix(pattern, "*"); pattern == id.String() {
				want, longest = pattern, math.MaxInt
			} else if open && strings.HasPrefix(id.String(), prefix) && len(prefix) > longest {
				want, longest = pattern, len(prefix)
			}
		}
		var got string
		if caller, unknown := newCallers(records).Match(svid.Peer{ID: id}); unknown == nil {
			got = caller.SpiffeID
		}
		if got != want {
			t.Errorf("%s matches %q, not %q", id, got, want)
		}
	})
}
