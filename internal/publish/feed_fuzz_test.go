package publish

import (
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// From any cursor the feed gives only revocations, and comes to its end.
func FuzzFeedCursor(f *testing.F) {
	snap := sweptFeed(f)
	f.Add(uint64(0), "")
	f.Add(uint64(2), schema.Key(&iam.Revocation{JTI: "a"}))
	f.Add(uint64(1), "\x00")
	f.Add(uint64(1), "~")
	f.Fuzz(func(t *testing.T, number uint64, listed string) {
		at := position{snap.History().ID, number, listed}
		for range 8 {
			page := new(FeedPage)
			if err := page.fill(snap, &at, 1); problem.Is(err, problem.Behind) && number > 3 {
				return
			} else if err != nil || len(page.Revocations) > 1 {
				t.Fatalf("got %+v, %v", page, err)
			}
			if !page.More && at.Number == 3 {
				return
			}
		}
		t.Fatalf("the feed goes on, at %+v", at)
	})
}
