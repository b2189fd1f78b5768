package publish

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// sweptFeed has the revocations a, b and c, and the feed's entries for the last two.
func sweptFeed(t testing.TB) *store.Snapshot {
	st := testkit.Must(store.Open(t.TempDir(), testkit.Quiet))
	t.Cleanup(func() { st.Close() })
	var ops []store.Op
	var keys []string
	for _, jti := range []string{"a", "b", "c"} {
		r := &iam.Revocation{JTI: jti, ExpiresAt: iam.Now()}
		ops, keys = append(ops, store.Op{Key: schema.Key(r), Value: testkit.Must(schema.Value(r))}), append(keys, schema.Key(r))
	}
	testkit.OK(t, st.Read(func(empty *store.Snapshot) error {
		// The head comes first, and then the entry that has been swept.
		ops = append(ops, slices.Delete(schema.AppendToFeed(empty, keys, time.Now()), 1, 2)...)
		return nil
	}))
	testkit.OK(t, cluster.Found(st, cluster.Member{SpiffeID: "spiffe://td/corbel/storage/voter/v"}, ops))

	snap := st.Snapshot()
	t.Cleanup(func() { snap.Close() })
	return snap
}

func TestACursorFromBeforeSweptEntriesStartsAfresh(t *testing.T) {
	snap := sweptFeed(t)
	for number, want := range []string{"abc", "bc", "c", ""} {
		page, at := new(FeedPage), position{History: snap.History().ID, Number: uint64(number)}
		testkit.OK(t, page.fill(snap, &at, 10))
		var got []string
		for _, r := range page.Revocations {
			got = append(got, r.JTI)
		}
		if strings.Join(got, "") != want || page.Reset != (number == 0) || page.More || at.Number != 3 {
			t.Errorf("after %d: got %q in %+v, up to %d", number, got, page, at.Number)
		}
	}
}
