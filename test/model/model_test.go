package model

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// system is a real one-voter group on disk, with an index that follows it.
type system struct {
	node   *cluster.Node
	source *raftsource.Source
	writer *commit.Writer
	stop   func()
}

func start(t rapid.TB, dir string) *system {
	st := testkit.Must(store.Open(dir, testkit.Quiet))
	if testkit.Must(st.LoadLog()).MemberID == 0 {
		testkit.OK(t, cluster.Found(st, cluster.Member{}, nil))
	}
	node := testkit.Must(cluster.Open(cluster.Config{Store: st, KeptEntries: 5, Log: testkit.Quiet}))
	s := &system{node: node, source: raftsource.New(node), writer: commit.NewWriter(node)}
	testkit.OK(t, s.source.SetIndexed(true))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- node.Run(ctx) }()
	s.stop = func() {
		cancel()
		testkit.OK(t, cmp.Or(<-done, st.Close()))
	}
	testkit.OK(t, st.Read(func(snap *store.Snapshot) error { return s.write(apply.Builtins(snap), 0) }))
	return s
}

func (s *system) write(batch *apply.Batch, now iam.Instant) error {
	_, err := s.writer.Update(context.Background(), false, func(r store.Reader) (iter.Seq[store.Op], error) {
		batch.PolicyOf = s.source.PolicyOf
		plan, err := batch.Plan(r, now)
		if err != nil {
			return nil, err
		}
		return plan.Ops(), nil
	})
	return err
}

// holds checks that the store has the model's records, and just the links they need.
func holds(t *rapid.T, snap *store.Snapshot, model state) {
	stored := make(state)
	var want, links []string
	for key, value := range snap.Scan(schema.Records) {
		record := testkit.Must(schema.Decode(key, value))
		stored[nameOf(record)] = record
		for _, ref := range testkit.Must(schema.Refs(nil, key, value)) {
			if ref.Linked {
				want = append(want, schema.LinkKey(ref.Key, key))
			}
		}
	}
	if !slices.Equal(stored.lines(), model.lines()) {
		t.Fatalf("the store has\n%q\nand the model\n%q", stored.lines(), model.lines())
	}
	for key := range snap.Scan(store.Prefix(schema.LinkKey("", "")[:1])) {
		links = append(links, key)
	}
	if slices.Sort(want); !slices.Equal(links, want) {
		t.Fatalf("the links are\n%q\nand should be\n%q", links, want)
	}
}

// agrees asks one subject's questions as one batch, and counts the outcomes.
func agrees(t *rapid.T, g generator, e *decide.Evaluator, graphs map[string]decide.Graph, model state, seen map[string]int) {
	subject, bounds := g.subject(model), iam.NewTargetSet(some(g, g.target))
	type question struct {
		target    iam.Target
		operation string
		want      verdict
	}
	questions := make([]question, 12)
	var targets []iam.Target
	for i := range questions {
		q := question{target: g.target(), operation: pick(g, asked...)}
		if subject.Delegation != nil && g.oneIn(2) {
			q.target = iam.Target{Kind: iam.ProjectTarget, ID: subject.Delegation.ProjectID}
		}
		q.want = model.decide(subject, q.target, q.operation, g.now)
		questions[i], targets = q, append(targets, q.target)
	}
	for name, graph := range graphs {
		e.Begin(graph, subject, bounds, g.now)
		standings := e.Locate(targets...)
		for i, q := range questions {
			at := standings[i]
			got, roles := e.Decide(at, q.operation), e.Roles(at)
			right := !got.Allowed() && slices.Contains(q.want.failed, got.Reason)
			if got.Allowed() {
				role := cmp.Or(got.Right.Role, &decide.Role{Role: new(iam.Role)})
				right = q.want.failed == nil && slices.Contains(q.want.via, via(role.ID, got.Right.Permission, got.On))
			}
			if !right || !slices.Equal(roles, q.want.roles) || e.InBounds(at) != model.inside(q.target, bounds) {
				t.Fatalf("%s: %s on %s for %s\ngot %+v, roles %q, in bounds %v\nwant %+v\nin %q",
					name, q.operation, q.target, testkit.JSON(subject), got, roles, e.InBounds(at), q.want, model.lines())
			}
			outcome := cmp.Or(string(got.Reason), "allowed")
			if subject.Delegation != nil && subject.Delegation.GrantID != "" && got.Allowed() {
				outcome = "allowed under a service grant"
			}
			seen[outcome]++
		}
	}
}

func TestEvaluatorIndexAndStoreFollowTheModel(t *testing.T) {
	tempDir, seen := t.TempDir, make(map[string]int)
	rapid.Check(t, func(t *rapid.T) {
		g := generator{rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), iam.InstantOf(time.Unix(1_800_000_000, 0))}
		dir := tempDir()
		sys := start(t, dir)
		defer func() { sys.stop() }()
		model := builtIn()
		var evaluator decide.Evaluator
		past, pastModel := testkit.Must(sys.source.Open()), model
		for range rapid.IntRange(10, 20).Draw(t, "writes") {
			changes, batch := g.write(model), apply.NewBatch(nil)
			for _, c := range changes {
				batch.Add(iam.Change{Record: clone(c.Record), Delete: c.Delete})
			}
			err := sys.write(batch, g.now)
			next := model.apply(changes, g.now)
			if p, ok := errors.AsType[*problem.Problem](err); (next == nil) != (ok && p.Code == problem.BadRequest) || next != nil && err != nil {
				t.Fatalf("the write %s\nto %q\ngave %v, and the model accepts it: %v", testkit.JSON(changes), model.lines(), err, next != nil)
			}
			if next == nil {
				seen["rejected write"]++
			} else {
				model = next
			}
			switch g.IntN(30) {
			case 0:
				sys.stop()
				sys = start(t, dir)
			case 1:
				testkit.OK(t, cmp.Or(sys.source.SetIndexed(false), sys.source.SetIndexed(true)))
			}
			snap, indexed := sys.node.Store().Snapshot(), testkit.Must(sys.source.Open())
			holds(t, snap, model)
			for range 3 {
				stored := testkit.Must(sys.source.Read(snap))
				agrees(t, g, &evaluator, map[string]decide.Graph{"index": indexed, "store": stored}, model, seen)
				testkit.OK(t, stored.Err())
			}
			testkit.OK(t, snap.Close())
			// A view keeps its version, whatever is written after it.
			agrees(t, g, &evaluator, map[string]decide.Graph{"an earlier index": past}, pastModel, seen)
			if g.oneIn(4) {
				past, pastModel = indexed, model
			}
		}
	})
	t.Log(seen)
	for _, outcome := range []string{
		"allowed", "allowed under a service grant", "rejected write",
		"credential_invalid", "unknown_operation", "no_grant", "outside_delegation", "restricted",
	} {
		if seen[outcome] == 0 {
			t.Errorf("no case came out as %q", outcome)
		}
	}
}
