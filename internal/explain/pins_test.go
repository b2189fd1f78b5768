package explain

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// counted is a version that counts itself while it is open.
type counted struct {
	source.Walk
	version string
	open    *atomic.Int32
}

func (c counted) Version() []byte { return []byte(c.version) }
func (c counted) Settle() error   { return nil }

func (c counted) Close() error {
	c.open.Add(-1)
	return nil
}

func TestVersionsAreHeldWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int32
		present := 0
		pins := Pins{Open: func() (source.Walk, error) {
			open.Add(1)
			return counted{version: fmt.Sprint(present), open: &open}, nil
		}}
		page := func(version string, more bool) (got string) {
			err := pins.Read(version, time.Now(), func(w source.Walk, _ *Pad, asOf time.Time) (bool, error) {
				got = fmt.Sprintf("%s, %s old", w.Version(), time.Since(asOf))
				return more, nil
			})
			if problem.Is(err, problem.Conflict) {
				return "gone"
			}
			testkit.OK(t, err)
			return got
		}
		expect := func(version, want string, held int32) {
			t.Helper()
			if got := page(version, false); got != want || open.Load() != held {
				t.Errorf("version %q is %q with %d held, want %q with %d", version, got, open.Load(), want, held)
			}
		}
		expect("", "0, 0s old", 0)
		for ; present <= MaxPins; present++ {
			page("", true)
			<-time.After(time.Second)
			page("", true)
		}
		expect("0", "gone", MaxPins)
		expect("1", "1, 1m3s old", MaxPins)
		<-time.After(PinLife - time.Second/2)
		expect("1", "gone", 1)
		testkit.OK(t, pins.Close())
		expect(fmt.Sprint(MaxPins), "gone", 0)
	})
}
