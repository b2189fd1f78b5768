package model

import (
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// watched counts the looks at a group's members, and at an actor's grants.
type watched struct {
	source.Walk
	looks *int
}

func (w watched) Members(groupID, after string) iter.Seq[string] {
	*w.looks++
	return w.Walk.Members(groupID, after)
}

func (w watched) GrantsTo(a iam.Actor) iter.Seq[*iam.Grant] {
	*w.looks++
	return w.Walk.GrantsTo(a)
}

func TestAListingFindsItsCandidatesOnce(t *testing.T) {
	const size = 50
	sys := start(t, t.TempDir())
	defer sys.stop()
	write := func(text string) {
		batch := apply.NewBatch(nil)
		testkit.OK(t, batch.Read("", "", strings.NewReader(text)))
		testkit.OK(t, sys.write(batch, 1))
	}
	var text strings.Builder
	for i := range size {
		fmt.Fprintf(&text, `{"kind":"project","id":"p%d","domain_id":"d"} {"kind":"user","id":"u%[1]d","domain_id":"d"}
			{"kind":"group","id":"g%[1]d","domain_id":"d"} {"kind":"membership","group_id":"g%[1]d","user_id":"u%[1]d"}
			{"kind":"grant","actor":"group:g%[1]d","permission":"a:b:c","target":"project:p0"}
			{"kind":"grant","actor":"user:u0","permission":"a:b:c","target":"project:p%[1]d"}`, i)
	}
	write(`{"kind":"domain","id":"d"} {"kind":"operation","name":"a:b:c"}` + text.String())

	for name, c := range map[string]struct {
		search func(explain.Search) (explain.Page, error)
		looks  int
	}{
		"who": {func(s explain.Search) (explain.Page, error) {
			return s.Who(iam.Target{Kind: iam.ProjectTarget, ID: "p0"})
		}, size},
		"where": {func(s explain.Search) (explain.Page, error) {
			return s.Where(decide.Subject{Sub: "u0"})
		}, 2},
	} {
		looks, found, version := 0, 0, ""
		pins := explain.Pins{Open: func() (source.Walk, error) {
			w, err := sys.source.OpenWalk()
			return watched{w, &looks}, err
		}}
		for s := (explain.Search{Operation: "a:b:c", Range: iam.TargetSet{iam.System: true}, Limit: 5}); found == 0 || s.After != ""; {
			testkit.OK(t, pins.Read(version, time.Now(), func(w source.Walk, pad *explain.Pad, _ time.Time) (bool, error) {
				m := &mirror{rests: found == 0}
				s.Walk, s.Pad, s.Mirror, version = w, pad, m, string(w.Version())
				page, err := c.search(s)
				if !m.rests {
					t.Errorf("%s: the page after %q does not rest on the mirror, as the first did", name, s.After)
				}
				s.After, found = page.Next, found+len(page.Found)
				return s.After != "", err
			}))
			switch found {
			case 10: // later pages are of a version that has passed
				write(fmt.Sprintf(`{"kind":"domain","id":%q}`, name))
			case 20: // and then of one whose index has gone
				testkit.OK(t, sys.source.SetIndexed(false))
			}
		}
		testkit.OK(t, pins.Close())
		testkit.OK(t, sys.source.SetIndexed(true))
		if found != size || looks != c.looks {
			t.Errorf("%s: found %d with %d looks, want %d with %d", name, found, looks, size, c.looks)
		}
	}
}

type mirror struct{ rests bool }

func (m *mirror) RestsOnMirror() bool { return m.rests }
func (m *mirror) RestOnMirror()       { m.rests = true }
