package explain

import (
	"container/heap"
	"iter"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// ErrOutOfRange names no target, so that it reads the same whatever exists.
var ErrOutOfRange = problem.New(problem.OutOfRange, "a target of this request lies outside the caller's range")

// Who lists, by ascending id, the users who may do the operation on a target.
//
// The candidates are those whom a grant on the target or above it names, directly
// or through a group. Each such list is stored in order of user, so a page costs
// a look at the groups' grants there, and then what it lists.
func (s Search) Who(target iam.Target) (Page, error) {
	var e decide.Evaluator
	e.Begin(s.Walk, decide.Subject{}, s.Range, s.Now)
	at := e.Locate(target)[0]
	if !e.InBounds(at) {
		return Page{}, ErrOutOfRange
	}
	page := Page{limit: s.Limit}
	for c := range merge(s.holders(e.Lineage(at)), s.After) {
		found := Found{UserID: c.id, Target: target}
		if c.promising {
			e.Begin(s.Walk, decide.Subject{Chain: iam.Chain{Sub: c.id}}, s.Range, s.Now)
			found.Decision = e.Decide(e.Locate(target)[0], s.Operation)
		}
		if !page.offer(c.id, found) {
			break
		}
	}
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
		side := iam.Below
		if depth == len(lineage)-1 {
			side = iam.Self
		}
		promising := func(g *iam.Grant) bool { return g.Reach&side != 0 && s.permits(g) }
		// A user's grant that cannot allow is passed on all the same, so that it counts toward the page's work.
		lists = append(lists, &list{read: func(after string, take func(candidate) bool) {
			for g := range s.Walk.GrantsOn(place, iam.UserActor, after) {
				if !take(candidate{g.Actor.ID, promising(g)}) {
					return
				}
			}
		}})
		for g := range s.Walk.GrantsOn(place, iam.GroupActor, "") {
			if groups[g.Actor.ID] || !promising(g) {
				continue
			}
			groups[g.Actor.ID] = true
			lists = append(lists, &list{read: func(after string, take func(candidate) bool) {
				for id := range s.Walk.Members(g.Actor.ID, after) {
					if !take(candidate{id, true}) {
						return
					}
				}
			}})
		}
	}
	return lists
}

func (s Search) permits(g *iam.Grant) bool {
	policy := s.Walk.Policy()
	return policy.Permits(policy.Right(g.RoleID, g.Permission), s.Operation)
}

// list reads candidates in runs, which start short and grow, so that thousands of
// lists can be merged with no iterator held open for each.
type list struct {
	read func(after string, take func(candidate) bool)
	run  []candidate
	size int
}

const maxRun = 256

// fill reads the run that follows an id, and reports whether there is one.
func (l *list) fill(after string) bool {
	l.run, l.size = nil, min(2*l.size+1, maxRun)
	l.read(after, func(c candidate) bool {
		// A run never ends between one user's grants.
		if last := len(l.run) - 1; last >= 0 && l.run[last].id == c.id {
			l.run[last].promising = l.run[last].promising || c.promising
		} else if len(l.run) < l.size {
			l.run = append(l.run, c)
		} else {
			return false
		}
		return true
	})
	return len(l.run) > 0
}

// merge yields each user of the lists once, in order, from the first past after.
func merge(lists []*list, after string) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		var heads byHead
		for _, l := range lists {
			if l.fill(after) {
				heads = append(heads, l)
			}
		}
		for heap.Init(&heads); len(heads) > 0; {
			c := heads[0].run[0]
			for len(heads) > 0 && heads[0].run[0].id == c.id {
				l := heads[0]
				c.promising, l.run = c.promising || l.run[0].promising, l.run[1:]
				if len(l.run) > 0 || l.fill(c.id) {
					heap.Fix(&heads, 0)
				} else {
					heap.Pop(&heads)
				}
			}
			if !yield(c) {
				return
			}
		}
	}
}

// byHead implements heap.Interface.
type byHead []*list

func (h byHead) Len() int           { return len(h) }
func (h byHead) Less(i, j int) bool { return h[i].run[0].id < h[j].run[0].id }
func (h byHead) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byHead) Push(l any)        { *h = append(*h, l.(*list)) }

func (h *byHead) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
