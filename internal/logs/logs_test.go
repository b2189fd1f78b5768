package logs

import (
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// However a subject or a caller is spelled in a line, the shortcut that spares lines their parsing loses none.
func FuzzPick(f *testing.F) {
	f.Add([]byte(`{"time":"2027-01-02T10:00:00.1Z","caller":"spiffe://td/a","subject":"\u00e9\"","decisions":[{"outcome":"roles","targets":["system"]}]}`))
	f.Add([]byte(`{"time":"2027-01-02T10:00:00Z","event":"write.proposed","caller":"c","changes":[{"after":{"actor":"user:u"}}]}`))
	f.Add([]byte(`{"time":"2027-01-02T10:00:00Z","caller":"c","refused":"shed"}`))
	f.Add([]byte(`{"time":"2027-01-0`))
	f.Fuzz(func(t *testing.T, line []byte) {
		e, err := Filter{}.Pick(line)
		if err != nil || e == nil {
			return
		}
		again, err := Filter{Since: e.Time, Caller: e.Caller, Subject: e.Subject, Event: e.Event}.Pick(line)
		if testkit.OK(t, err); again == nil {
			t.Errorf("its own fields do not pick %+v", e)
		}
	})
}
