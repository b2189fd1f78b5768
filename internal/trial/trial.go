// Package trial holds a state to the answers that its author expects, with no
// server. The records go through the reader and the planner of a real write, and
// the answers are the evaluator's.
package trial

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/tidwall/btree/v2"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
)

// Trial is records, and expectations of them.
type Trial struct {
	batch        *apply.Batch
	expectations []placed
}

type placed struct {
	expectation
	where string
}

// New returns an empty trial. classes are the traffic classes beyond the two built in.
func New(classes []string) *Trial {
	t := &Trial{batch: apply.NewBatch(classes)}
	t.batch.Divert(func(object []byte, where string) (bool, error) {
		e, err := parse(object)
		if e != nil && err == nil {
			t.expectations = append(t.expectations, placed{e, where})
		}
		return e != nil, err
	})
	return t
}

// Read adds a file, in any form that apply takes. What is wrong with its text is reported by Run.
func (t *Trial) Read(name string, r io.Reader) error { return t.batch.Read(name, "", r) }

// Report is the result of a trial.
type Report struct {
	// Answers counts those that were compared.
	Answers  int
	Failures []Failure
}

// Failure is an answer that is not the one expected.
type Failure struct {
	// Where is the file and line of the expectation, and Name its own.
	Where, Name string
	Message     string
	Explanation *explain.Explanation
}

// Run applies the records to an empty state, and tries each expectation.
func (t *Trial) Run(now time.Time) (Report, error) {
	state := new(memory)
	for _, batch := range []*apply.Batch{apply.Builtins(state), t.batch} {
		plan, err := batch.Plan(state, iam.InstantOf(now))
		if err != nil {
			return Report{}, err
		}
		state.write(plan.Ops())
	}
	if len(t.expectations) == 0 {
		return Report{}, errors.New(`there is nothing to test: add an object of kind "expect" or "expect_only"`)
	}
	walk, err := raftsource.WalkOf(state)
	if err != nil {
		return Report{}, err
	}
	var report Report
	for _, e := range t.expectations {
		answers, failures, err := e.try(walk, cmp.Or(e.about().At, iam.InstantOf(now)))
		if err != nil {
			return Report{}, err
		}
		report.Answers += answers
		for _, f := range failures {
			f.Where, f.Name = e.where, e.about().Name
			report.Failures = append(report.Failures, f)
		}
	}
	return report, walk.Close()
}

// memory implements store.Reader.
type memory struct{ keys btree.Map[string, string] }

func (m *memory) Get(key string) (string, bool) { return m.keys.Lookup(key) }
func (m *memory) Err() error                    { return nil }

func (m *memory) Scan(span store.Range) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for key, value := range m.keys.Ascend(span.Start) {
			if key >= span.End || !yield(key, value) {
				return
			}
		}
	}
}

// write takes nil for no operations.
func (m *memory) write(ops iter.Seq[store.Op]) {
	if ops == nil {
		return
	}
	for op := range ops {
		if op.Delete {
			m.keys.Delete(op.Key)
		} else {
			m.keys.Set(op.Key, op.Value)
		}
	}
}
