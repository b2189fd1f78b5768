package explain

import (
	"container/heap"
	"iter"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// ErrOutOfRange names no target, so that it reads the same whatever exists.
var ErrOutOfRange = problem.New(problem.OutOfRange, "a target of this request lies outside the caller's range")

// Who lists, by ascending id, the users who may do the operation on a target.
//
// The candidates are those whom a grant on the target or above it names, directly
// or through a group. Each such list is stored in order of user, so a listing costs
// a look at the groups' grants there, and then what it lists.
func (s Search) Who(target iam.Target) (Page, error) {
	var e decide.Evaluator
	e.Begin(s.Walk, decide.Subject{}, s.Range, s.Now)
	at := e.Locate(target)[0]
	if !e.InBounds(at) {
		return Page{}, ErrOutOfRange
	}
	page, listing := Page{limit: s.Limit}, "who\n"+target.String()+"\n"+s.Operation
	heads := s.recall(listing).heads
	if heads == nil {
		heads = s.open(s.holders(e.Lineage(at)))
	}
	for len(heads) > 0 {
		c := heads[0].run[0]
		found := Found{UserID: c.id, Target: target}
		if c.promising {
			e.Begin(s.Walk, decide.Subject{Sub: c.id}, s.Range, s.Now)
			found.Decision = e.Decide(e.Locate(target)[0], s.Operation)
		}
		if !page.offer(c.id, found) {
			break
		}
		s.pass(&heads, c.id)
	}
	s.leave(listing, page, note{heads: heads})
	return page, nil
}

// candidate is a user with a grant. It is promising if that could allow the operation.
type candidate struct {
	id        string
	promising bool
}

// holders returns lists that hold, between them, everyone who could be allowed at the end of a lineage.
func (s Search) holders(lineage []iam.Target) (lists []*list) {
	groups := make(map[string]bool)
	for depth, place := range lineage {
		users := &list{place: place, side: iam.Below}
		if depth == len(lineage)-1 {
			users.side = iam.Self
		}
		lists = append(lists, users)
		for g := range s.Walk.GrantsOn(place, iam.GroupActor, "") {
			if !groups[g.Actor.ID] && s.promising(g, users.side) {
				groups[g.Actor.ID], lists = true, append(lists, &list{group: g.Actor.ID})
			}
		}
	}
	return lists
}

func (s Search) promising(g *iam.Grant, side iam.Reach) bool {
	return g.Reach&side != 0 && s.permits(g)
}

func (s Search) permits(g *iam.Grant) bool {
	policy := s.Walk.Policy()
	return policy.Permits(policy.Right(g.RoleID, g.Permission), s.Operation)
}

// list is the members of a group, or else the users with a grant on a place. It is
// read in runs, which start short and grow, so that thousands of lists can be merged
// with no iterator held open for each.
type list struct {
	group string
	place iam.Target
	side  iam.Reach

	run  []candidate
	size int
	// ended means that nothing follows run.
	ended bool
}

const firstRun, maxRun = 4, 256

// fill reads the run that follows an id, and reports whether there is one.
func (s Search) fill(l *list, after string) bool {
	if l.ended {
		return false
	}
	l.run, l.size, l.ended = nil, min(max(firstRun, 4*l.size), maxRun), true
	for c := range s.candidates(l, after) {
		// A run never ends between one user's grants.
		if last := len(l.run) - 1; last >= 0 && l.run[last].id == c.id {
			l.run[last].promising = l.run[last].promising || c.promising
		} else if l.ended = len(l.run) < l.size; l.ended {
			l.run = append(l.run, c)
		} else {
			break
		}
	}
	return len(l.run) > 0
}

func (s Search) candidates(l *list, after string) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		if l.group != "" {
			s.Walk.Members(l.group, after)(func(id string) bool { return yield(candidate{id, true}) })
			return
		}
		// A user's grant that cannot allow is passed on all the same, so that it counts toward the page's work.
		s.Walk.GrantsOn(l.place, iam.UserActor, after)(func(g *iam.Grant) bool { return yield(candidate{g.Actor.ID, s.promising(g, l.side)}) })
	}
}

// open merges lists, from their first users past s.After.
func (s Search) open(lists []*list) byHead {
	heads := byHead(slices.DeleteFunc(lists, func(l *list) bool { return !s.fill(l, s.After) }))
	heap.Init(&heads)
	return heads
}

// pass moves every list past its first user, if that is the one with an id.
func (s Search) pass(heads *byHead, id string) {
	for len(*heads) > 0 && (*heads)[0].run[0].id == id {
		l := (*heads)[0]
		if l.run = l.run[1:]; len(l.run) > 0 || s.fill(l, id) {
			heap.Fix(heads, 0)
		} else {
			heap.Pop(heads)
		}
	}
}

// byHead implements heap.Interface. Of one user's candidates, a promising one comes first.
type byHead []*list

func (h byHead) Len() int      { return len(h) }
func (h byHead) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byHead) Push(l any)   { *h = append(*h, l.(*list)) }

func (h byHead) Less(i, j int) bool {
	x, y := h[i].run[0], h[j].run[0]
	order := strings.Compare(x.id, y.id)
	return order < 0 || order == 0 && x.promising && !y.promising
}

func (h *byHead) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
