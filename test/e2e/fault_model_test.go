package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/corbel-iam/corbel/internal/admin"
)

// The model of a fault run is a few registers. Each is a role that one user
// holds, and its value is the role's name, so one check shows them all. No value
// is written twice. A write also grants or revokes the register's operation, by
// its value's parity, and leaves behind a domain that no other write touches.
const registers = 4

func registerID(register int) string        { return fmt.Sprint("r", register) }
func registerOperation(register int) string { return "test:" + registerID(register) + ":use" }

func registerRecords() []string {
	records := []string{`{"kind":"domain","id":"d"}`, `{"kind":"user","id":"u","domain_id":"d"}`}
	for register := range registers {
		records = append(records,
			fmt.Sprintf(`{"kind":"operation","name":%q}`, registerOperation(register)),
			fmt.Sprintf(`{"kind":"role","id":%q,"name":%[1]q}`, registerID(register)),
			fmt.Sprintf(`{"kind":"grant","actor":"user:u","role_id":%q,"target":"domain:d"}`, registerID(register)))
	}
	return records
}

func registerOperations() (operations []string) {
	for register := range registers {
		operations = append(operations, registerOperation(register))
	}
	return operations
}

func registerQuestion(token string) string {
	return question(token, "domain:d", registerOperations()...)
}

// span is where a request went, and when, counted from the start of the run.
type span struct {
	node       string
	start, end time.Duration
}

func (s span) String() string { return fmt.Sprintf("on %s from %v to %v", s.node, s.start, s.end) }

// registerWrite has an unknown outcome unless it was acknowledged.
type registerWrite struct {
	span
	register     int
	value        int64
	acknowledged bool
	// index is one at which the state includes the write: if it changed anything, the first.
	index   uint64
	changed bool
}

func (w registerWrite) name() string { return fmt.Sprintf("%s-%d", registerID(w.register), w.value) }
func (w registerWrite) grants() bool { return w.value%2 == 0 }

func (w registerWrite) records() string {
	return fmt.Sprintf(`{"kind":"role","id":%q,"name":%q}
{"kind":"domain","id":%[2]q}
{"kind":"grant","actor":"user:u","permission":%q,"target":"domain:d","delete":%t}`,
		registerID(w.register), w.name(), registerOperation(w.register), !w.grants())
}

// registerRead is a register as some node had it at an index.
type registerRead struct {
	span
	register int
	name     string
	index    uint64
}

type registerAnswer struct {
	span
	admin.Answer
	minIndex uint64
}

// history is everything that the clients of a fault run did and saw.
type history struct {
	epoch                   time.Time
	lastValue, acknowledged atomic.Int64
	// These count what the mixed load saw through to its end.
	batches, tokens, keys atomic.Int64

	adding  sync.Mutex
	writes  []registerWrite
	reads   []registerRead
	answers []registerAnswer
	// cleared is the writes whose domain every voter still had long after, and which was then deleted.
	cleared map[string]bool
}

func (h *history) now() time.Duration { return time.Since(h.epoch) }

func (h *history) addWrite(w registerWrite) {
	h.adding.Lock()
	defer h.adding.Unlock()
	h.writes = append(h.writes, w)
	if w.acknowledged {
		h.acknowledged.Add(1)
	}
}

func (h *history) addRead(r registerRead) {
	h.adding.Lock()
	defer h.adding.Unlock()
	h.reads = append(h.reads, r)
}

func (h *history) addAnswer(a registerAnswer) {
	h.adding.Lock()
	defer h.adding.Unlock()
	h.answers = append(h.answers, a)
}

// verify judges a finished history, given the voters' last exports.
func (h *history) verify(t *testing.T, exports map[string]string) {
	writes := make(map[string]registerWrite)
	for _, w := range h.writes {
		writes[w.name()] = w
	}
	seen := slices.Concat(h.reads, h.verifyDecisions(t, writes))
	firstSeen := make(map[string]uint64)
	for _, r := range seen {
		if w, ok := writes[r.name]; !ok || w.register != r.register || w.start > r.end {
			t.Fatalf("register %d was %q %v, which nobody had written", r.register, r.name, r.span)
		}
		firstSeen[r.name] = min(r.index, cmp.Or(firstSeen[r.name], r.index))
	}
	// A write of unknown outcome that nobody saw explains nothing, and is left out.
	effective := slices.DeleteFunc(slices.Clone(h.writes), func(w registerWrite) bool { return !w.acknowledged && firstSeen[w.name()] == 0 })
	h.verifyNothingLost(t, effective, exports)
	verifyVersions(t, effective, firstSeen, seen)
	h.verifyFreshness(t)
	verifyLinearizable(t, effective, h.reads)
}

// verifyDecisions expects each answer's results to go with its roles, and returns the registers that it shows.
func (h *history) verifyDecisions(t *testing.T, writes map[string]registerWrite) (seen []registerRead) {
	for _, a := range h.answers {
		if len(a.Roles) != registers || len(a.Results) != registers {
			t.Fatalf("the answer %v is not whole: %+v", a.span, a.Answer)
		}
		for register, name := range a.Roles {
			if a.Results[registerOperation(register)].Allowed != writes[name].grants() {
				t.Fatalf("the answer %v shows a part of the write %s: %+v", a.span, name, a.Answer)
			}
			seen = append(seen, registerRead{a.span, register, name, indexOf(a.Version)})
		}
	}
	return seen
}

func domainsIn(export string) map[string]bool {
	domains := make(map[string]bool)
	for text := range strings.Lines(export) {
		if record := parse[struct {
			Kind string `json:"kind"`
			ID   string `json:"id"`
		}](text); record.Kind == "domain" {
			domains[record.ID] = true
		}
	}
	return domains
}

func (h *history) verifyNothingLost(t *testing.T, writes []registerWrite, exports map[string]string) {
	for voter, export := range exports {
		kept := domainsIn(export)
		for _, w := range writes {
			if !kept[w.name()] && !h.cleared[w.name()] {
				t.Fatalf("%s has lost the write %s %v (acknowledged: %v, at index %d)", voter, w.name(), w.span, w.acknowledged, w.index)
			}
		}
	}
}

// verifyVersions expects all that was seen to equal the model at the index it reported.
func verifyVersions(t *testing.T, writes []registerWrite, firstSeen map[string]uint64, seen []registerRead) {
	var timelines [registers][]registerWrite
	for _, w := range writes {
		if !w.changed {
			// Its own index is unknown, but no other write lies between that and its first sighting.
			w.index = firstSeen[w.name()]
		}
		if w.index != 0 {
			timelines[w.register] = append(timelines[w.register], w)
		}
	}
	for _, timeline := range timelines {
		slices.SortFunc(timeline, func(a, b registerWrite) int { return cmp.Compare(a.index, b.index) })
		for i, w := range timeline[1:] {
			if before := timeline[i]; before.index == w.index {
				t.Fatalf("index %d has both %s %v and %s %v", w.index, before.name(), before.span, w.name(), w.span)
			}
		}
	}
	for _, r := range seen {
		timeline := timelines[r.register]
		next := sort.Search(len(timeline), func(i int) bool { return timeline[i].index > r.index })
		if w := timeline[max(0, next-1)]; next == 0 || w.name() != r.name {
			t.Fatalf("%s was seen at index %d %v, but the model has %s from index %d", r.name, r.index, r.span, w.name(), w.index)
		}
	}
}

// verifyFreshness expects each answer to include its min_version, and every
// write acknowledged earlier than its lag before it was asked for.
func (h *history) verifyFreshness(t *testing.T) {
	acknowledged := slices.DeleteFunc(slices.Clone(h.writes), func(w registerWrite) bool { return !w.acknowledged })
	slices.SortFunc(acknowledged, func(a, b registerWrite) int { return cmp.Compare(a.end, b.end) })
	var newest []registerWrite // those that went further than any before
	for _, w := range acknowledged {
		if len(newest) == 0 || w.index > newest[len(newest)-1].index {
			newest = append(newest, w)
		}
	}
	for _, a := range h.answers {
		index := indexOf(a.Version)
		if index < a.minIndex {
			t.Fatalf("the answer %v is at index %d, below its min_version of %d", a.span, index, a.minIndex)
		}
		missed := sort.Search(len(newest), func(i int) bool { return newest[i].index > index })
		if missed < len(newest) && newest[missed].end < a.start-time.Duration(a.LagMS)*time.Millisecond {
			t.Fatalf("the answer %v is at index %d with a lag of %d ms, but index %d was written %v",
				a.span, index, a.LagMS, newest[missed].index, newest[missed].span)
		}
	}
}

func verifyLinearizable(t *testing.T, writes []registerWrite, reads []registerRead) {
	var operations [registers][]porcupine.Operation
	for _, w := range writes {
		if !w.acknowledged {
			w.end = math.MaxInt64 // it may have taken effect at any later time
		}
		operations[w.register] = append(operations[w.register], porcupine.Operation{Input: w.name(), Call: int64(w.start), Return: int64(w.end)})
	}
	for _, r := range reads {
		operations[r.register] = append(operations[r.register], porcupine.Operation{Output: r.name, Call: int64(r.start), Return: int64(r.end)})
	}
	model := porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, written, read any) (bool, any) {
			if written != nil {
				return true, written
			}
			return read == state, state
		},
	}
	for register, history := range operations {
		if result := porcupine.CheckOperationsTimeout(model, history, 5*time.Minute); result != porcupine.Ok {
			t.Fatalf("the %d operations on register %d are not shown to be linearizable: %s", len(history), register, result)
		}
	}
}

// expectEnough fails a run that was too quiet to prove anything.
func (h *history) expectEnough(t *testing.T, rounds int) {
	var fromReplicas, behind int
	for _, a := range h.answers {
		if strings.HasPrefix(a.node, "replica") {
			fromReplicas++
		}
		if a.LagMS >= 500 {
			behind++
		}
	}
	acknowledged := int(h.acknowledged.Load())
	for _, count := range []struct {
		what       string
		got, least int
	}{
		{"rounds of faults", rounds, max(len(voterFaults), len(replicaFaults))},
		{"acknowledged writes", acknowledged, keptEntries * rounds},
		{"writes of unknown outcome", len(h.writes) - acknowledged, 1},
		{"operator reads", len(h.reads), 20 * rounds},
		{"answers from voters", len(h.answers) - fromReplicas, 20 * rounds},
		{"answers from replicas", fromReplicas, 20 * rounds},
		{"batches", int(h.batches.Load()), rounds},
		{"tokens exchanged, used and revoked", int(h.tokens.Load()), rounds / 2},
		{"API keys made, used and revoked", int(h.keys.Load()), rounds / 2},
		{"answers from nodes that were out of touch", behind, rounds},
	} {
		if t.Logf("%d %s", count.got, count.what); count.got < count.least {
			t.Errorf("too few %s: want at least %d", count.what, count.least)
		}
	}
}
