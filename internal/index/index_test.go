package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	_ "github.com/corbel-iam/corbel/internal/testkit" // seeds rapid
)

const operation = "a:b:c"

var (
	name, _ = iam.ParsePattern(operation)
	policy  = decide.NewPolicy([]*iam.Operation{{Name: name}}, nil)
)

func allowed(e *decide.Evaluator, g *Graph, user string, target iam.Target) bool {
	e.Begin(g, decide.Subject{Sub: user}, nil, 1)
	return e.Decide(e.Locate(target)[0], operation).Allowed()
}

// The model test has small states. This one has lists long enough to be trees
// and tables of many pages, and reads each published graph during later writes.
func TestPublishedGraphsNeverChange(t *testing.T) {
	const size = 3 * maxFlat
	project := func(i int) iam.Target { return iam.Target{Kind: iam.ProjectTarget, ID: fmt.Sprint(i)} }
	// Fact i is one of three kinds, each of which allows one question.
	fact := func(i int) (records []iam.Record, user string, target iam.Target) {
		id := fmt.Sprint(i)
		grant := &iam.Grant{Actor: iam.Actor{Kind: iam.UserActor, ID: id}, Permission: name, Target: project(i), Reach: iam.Self}
		records = []iam.Record{grant, &iam.User{ID: id, DomainID: "d"}, &iam.Project{ID: id, DomainID: "d"}}
		switch i % 3 {
		case 0: // one of many grants on one domain
			grant.Target, grant.Reach = iam.Target{Kind: iam.DomainTarget, ID: "d"}, iam.Below
		case 1: // one of many groups of one user
			grant.Actor.Kind = iam.GroupActor
			return append([]iam.Record{&iam.Membership{GroupID: id, UserID: "joiner"}}, records...), "joiner", project(i)
		}
		return records, id, project(i)
	}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		b, holds := NewBuilder(), make(map[int]bool)
		b.Apply(iam.Change{Record: &iam.Domain{ID: "d"}})
		b.Apply(iam.Change{Record: &iam.User{ID: "joiner", DomainID: "d"}})
		var readers sync.WaitGroup
		for range 6 {
			for range []int{1, 50, 2 * size}[random.IntN(3)] {
				i := random.IntN(2 * size)
				holds[i] = random.IntN(5) > 0
				records, _, _ := fact(i)
				for n, record := range records {
					b.Apply(iam.Change{Record: record, Delete: n == 0 && !holds[i]})
				}
			}
			graph, want := b.Publish(policy), maps.Clone(holds)
			readers.Go(func() {
				var e decide.Evaluator
				for i := 0; i < 2*size; i += 7 {
					if _, user, target := fact(i); allowed(&e, graph, user, target) != want[i] {
						t.Errorf("fact %d should be %v", i, want[i])
					}
				}
			})
		}
		readers.Wait()
	})
}

func TestDeletedRowsAskForARebuild(t *testing.T) {
	b := NewBuilder()
	for i := 0; !b.Wasteful(); i++ {
		if i > 2000 {
			t.Fatal("the index grows without bound")
		}
		b.Apply(iam.Change{Record: &iam.Project{ID: fmt.Sprint(i), DomainID: "d"}})
		b.Apply(iam.Change{Record: &iam.Project{ID: fmt.Sprint(i)}, Delete: true})
	}
}
