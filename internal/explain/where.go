package explain

import (
	"iter"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
)

// Where lists the targets in the caller's range on which a subject may do the
// operation: each before those below it, and siblings by ascending id.
//
// It descends from the system. Where the evaluator allows everything below a
// place it takes every child, and elsewhere only the way to a landmark. So a listing
// costs a look at the subject's own grants, and then what it lists.
func (s Search) Where(subject decide.Subject) (Page, error) {
	d := descent{Search: s, page: Page{limit: s.Limit}}
	d.Begin(s.Walk, subject, s.Range, s.Now)
	var resume []iam.Target
	if s.After != "" {
		last, err := iam.ParseTarget(s.After)
		at := d.Locate(last)[0]
		if resume = d.Lineage(at); err != nil || resume == nil || !d.InBounds(at) {
			return Page{}, route.ErrCursor
		}
	}
	if d.Live() && d.MayAsk(s.Operation) {
		listing := d.listing()
		if d.ways = s.recall(listing).ways; d.ways == nil {
			d.mapLandmarks()
		}
		d.visit(iam.System, resume)
		s.leave(listing, d.page, note{ways: d.ways})
	}
	return d.page, nil
}

type descent struct {
	Search
	decide.Evaluator
	page   Page
	ways   ways
	mapped map[iam.Target]bool
}

// ways holds, for each place, the children that are landmarks or lie above one.
type ways map[iam.Target][]iam.Target

// listing names all that the landmarks depend on, beside the version.
func (d *descent) listing() string {
	var names []string
	for _, target := range d.Named() {
		names = append(names, target.String())
	}
	for _, actor := range d.Actors() {
		names = append(names, d.Walk.Actor(actor).String())
	}
	slices.Sort(names)
	return strings.Join(append(names, d.Operation), "\n")
}

func (d *descent) mapLandmarks() {
	d.ways, d.mapped = make(ways), make(map[iam.Target]bool)
	for _, target := range d.Named() {
		d.mapWayTo(target)
	}
	for _, actor := range d.Actors() {
		for g := range d.Walk.GrantsTo(d.Walk.Actor(actor)) {
			if d.permits(g) {
				d.mapWayTo(g.Target)
			}
		}
	}
	for _, children := range d.ways {
		slices.SortFunc(children, func(a, b iam.Target) int { return strings.Compare(a.ID, b.ID) })
	}
}

func (d *descent) mapWayTo(target iam.Target) {
	for node := d.Walk.Find(nil, []iam.Target{target}, nil)[0]; node != decide.Missing && target != iam.System && !d.mapped[target]; {
		node = d.Walk.Place(node).Parent
		parent := d.Walk.Place(node).Target
		d.mapped[target], d.ways[parent] = true, append(d.ways[parent], target)
		target = parent
	}
}

// visit lists a target and those below it, and reports whether the page has room
// for more. resume runs from this target down to the last that an earlier page covered.
func (d *descent) visit(target iam.Target, resume []iam.Target) bool {
	at := d.Locate(target)[0]
	if len(resume) == 0 && d.InBounds(at) && !d.page.offer(target.String(), Found{Target: target, Decision: d.Decide(at, d.Operation)}) {
		return false
	}
	after := ""
	if len(resume) > 1 {
		if after = resume[1].ID; !d.visit(resume[1], resume[1:]) {
			return false
		}
	}
	for child := range d.children(at, target, after) {
		if !d.visit(child, nil) {
			return false
		}
	}
	return true
}

func (d *descent) children(at decide.Standing, of iam.Target, after string) iter.Seq[iam.Target] {
	if d.InBounds(at) && d.AllowsBelow(at, d.Operation) {
		return d.Walk.Children(of, after)
	}
	ways := d.ways[of]
	first, passed := slices.BinarySearchFunc(ways, after, func(t iam.Target, id string) int { return strings.Compare(t.ID, id) })
	if passed {
		first++
	}
	return slices.Values(ways[first:])
}
