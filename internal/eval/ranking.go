package eval

import (
	"cmp"
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// pair is a case's places in two scorecards.
type pair [2]int32

// absent is the place of a case that a scorecard lacks.
const absent = -1

// ranking is the cases of two scorecards, in the order in which a comparison lists them.
type ranking struct {
	pairs  []pair
	counts map[Change]int
}

// rankingKey names two scorecards as they stand: a verdict is only ever added.
type rankingKey struct {
	tenant string
	ids    [2]string
	done   [2]int
}

// rankings keeps the latest, so that only a comparison's first page reads every verdict.
type rankings struct {
	kept *lru.Cache[rankingKey, ranking]
	// room bounds the verdicts in memory, to those of the largest comparison.
	room *semaphore.Weighted
}

func newRankings() *rankings {
	kept, _ := lru.New[rankingKey, ranking](16) // only a size below 1 fails
	return &rankings{kept, semaphore.NewWeighted(2 * spec.MaxCases)}
}

// of returns the ranking of two scorecards, in which so many cases are done.
func (rs *rankings) of(ctx context.Context, t content.Tenant, ids [2]string, done [2]int) (ranking, error) {
	key, size := rankingKey{t.Key(), ids, done}, int64(done[0]+done[1])
	if r, ok := rs.kept.Get(key); ok {
		return r, nil
	}
	if err := rs.room.Acquire(ctx, size); err != nil {
		return ranking{}, err
	}
	defer rs.room.Release(size)
	var marks [2][]mark
	for side, id := range ids {
		var err error
		if marks[side], err = t.Rows(ctx, readMarks, func(m *mark) []any { return []any{&m.caseID, &m.verdict, &m.place} }, id); err != nil {
			return ranking{}, err
		}
	}
	r := rank(marks[0], marks[1])
	rs.kept.Add(key, r)
	return r, nil
}

// mark is a case's verdict, and its place in its scorecard.
type mark struct {
	caseID  string
	verdict attempt.Verdict
	place   int32
}

var readMarks = content.Scoped(`SELECT case_id, verdict, place FROM corbel_results WHERE tenant = $1 AND run_id = $2 ORDER BY verdict, place`)

func rank(base, head []mark) ranking {
	unmatched := make(map[string]*mark, len(base))
	for i := range base {
		unmatched[base[i].caseID] = &base[i]
	}
	byChange, none := make(map[Change][]pair), &mark{place: absent}
	for _, m := range head {
		was := cmp.Or(unmatched[m.caseID], none)
		delete(unmatched, m.caseID)
		change := changeOf(was.verdict, m.verdict)
		byChange[change] = append(byChange[change], pair{was.place, m.place})
	}
	for _, was := range unmatched {
		byChange[Removed] = append(byChange[Removed], pair{was.place, absent})
	}
	r := ranking{counts: make(map[Change]int)}
	for _, change := range Changes {
		group := byChange[change]
		slices.SortFunc(group, func(x, y pair) int { return int(cmp.Or(x[1]-y[1], x[0]-y[0])) })
		r.counts[change], r.pairs = len(group), append(r.pairs, group...)
	}
	return r
}
