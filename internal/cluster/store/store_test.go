package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"
	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// fixture feeds a store entries, as a log would.
type fixture struct {
	*Store
	t     testkit.Failer
	dir   string
	index uint64
}

func newFixture(t testkit.Failer, dir string) *fixture {
	f := &fixture{Store: testkit.Must(Open(dir, testkit.Quiet)), t: t, dir: dir, index: 1}
	testkit.OK(t, f.Found(1, History{ID: "h"}, []byte("members"), nil))
	return f
}

func (f *fixture) reopen() {
	testkit.OK(f.t, f.Close())
	f.Store = testkit.Must(Open(f.dir, testkit.Quiet))
}

func (f *fixture) entry(txn Txn, ops ...Op) Entry {
	for _, op := range ops {
		testkit.OK(f.t, txn.Ops.Add(op))
	}
	f.index++
	return Entry{Index: f.index, Data: txn.Encode()}
}

func (f *fixture) run(txn Txn, ops ...Op) bool {
	return testkit.Must(f.Apply([]Entry{f.entry(txn, ops...)}, false)).Outcomes[0].Applied
}

func (f *fixture) state() (state map[string]string) {
	testkit.OK(f.t, f.Read(func(s *Snapshot) error {
		state = maps.Collect(s.Scan(Range{firstStateKey, endOfKeys}))
		return nil
	}))
	return state
}

// A transaction applies exactly when what it read still stands, however old its
// reads are and whatever the node remembers of recent writes.
func TestConditionsMakeTransactionsSerializable(t *testing.T) {
	tempDir, outcomes := t.TempDir, make(map[bool]int)
	keys := []string{"a", "a1", "a2", "b", "b1", "c"}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		f, model := newFixture(t, tempDir()), make(map[string]string)
		defer func() { testkit.OK(t, f.Close()) }()
		type planned struct {
			txn  Txn
			read func(map[string]string) string
			saw  string
		}
		var waiting []planned
		for range 200 {
			point, prefix := keys[random.IntN(len(keys))], keys[random.IntN(len(keys))]
			p := planned{read: func(state map[string]string) string {
				seen := maps.Clone(state)
				maps.DeleteFunc(seen, func(key, _ string) bool { return key != point && !strings.HasPrefix(key, prefix) })
				return string(testkit.JSON(seen))
			}}
			testkit.OK(t, f.Read(func(s *Snapshot) error {
				r := s.Record()
				r.Get(point)
				_ = maps.Collect(r.Scan(Prefix(prefix)))
				p.txn, p.saw = Txn{Step: Write, Conditions: r.Conditions(), ReadAt: s.Applied().Index}, p.read(model)
				return nil
			}))
			if waiting = append(waiting, p); random.IntN(4) > 0 {
				continue
			}
			var entries []Entry
			var want []bool
			for _, p := range waiting {
				op := Op{Key: keys[random.IntN(len(keys))], Value: []string{"", "x"}[random.IntN(2)], Delete: random.IntN(3) == 0}
				holds := p.read(model) == p.saw
				if entries, want = append(entries, f.entry(p.txn, op)), append(want, holds); holds && op.Delete {
					delete(model, op.Key)
				} else if holds {
					model[op.Key] = op.Value
				}
				outcomes[holds]++
			}
			var got []bool
			for run := range slices.Chunk(entries, 1+random.IntN(4)) {
				if random.IntN(60) == 0 {
					f.reopen()
				}
				for _, outcome := range testkit.Must(f.Apply(run, false)).Outcomes {
					got = append(got, outcome.Applied)
				}
			}
			if waiting = nil; !slices.Equal(got, want) || !maps.Equal(f.state(), model) {
				t.Fatalf("got %v and %v, want %v and %v", got, f.state(), want, model)
			}
		}
	})
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("the outcomes are %v", outcomes)
	}
}

func TestATransactionThatReadTooMuchYieldsToAnyWrite(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer func() { testkit.OK(t, f.Close()) }()
	plan := func() (txn Txn) {
		testkit.OK(t, f.Read(func(s *Snapshot) error {
			r := s.Record()
			for range maxRecordedReads + 1 {
				r.Get("a")
			}
			txn = Txn{Step: Write, Conditions: r.Conditions(), ReadAt: s.Applied().Index}
			return nil
		}))
		return txn
	}
	if early := plan(); !f.run(plan(), Op{Key: "z"}) || f.run(early, Op{Key: "y"}) {
		t.Errorf("the state is %v", f.state())
	}
	if f.run(Txn{Step: Write, Term: 7}, Op{Key: "x"}) {
		t.Error("a transaction of another term applied")
	}
}

func TestAStagedWriteIsWholeOrNothing(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer func() { testkit.OK(t, f.Close()) }()
	f.run(Txn{Step: Write}, Op{Key: "old", Value: "0"})
	expect := func(applied, want bool, state map[string]string) {
		t.Helper()
		if got := f.state(); applied != want || !maps.Equal(got, state) {
			t.Fatalf("applied %v, and the state is %v", applied, got)
		}
	}
	before := f.state()
	stageBoth := func(id uint64) {
		expect(f.run(Txn{Step: Hold, StageID: id}), true, before)
		expect(f.run(Txn{Step: Hold, StageID: 99}), false, before)
		expect(f.run(Txn{Step: Write}, Op{Key: "other"}), false, before)
		expect(f.run(Txn{Step: Stage, StageID: id}, Op{Key: "new", Value: "1"}), true, before)
		expect(f.run(Txn{Step: Stage, StageID: id, Part: 1}, Op{Key: "old", Delete: true}), true, before)
	}
	for id, interrupt := range []func(){
		func() { f.run(Txn{Step: Discard, StageID: 1}) },
		func() { f.index++; testkit.Must(f.Apply([]Entry{{Index: f.index}}, false)) }, // a new term
	} {
		stageBoth(uint64(id + 1))
		interrupt()
		expect(f.run(Txn{Step: Hold, StageID: uint64(id + 1), Part: 1}), false, before)
		expect(f.run(Txn{Step: Commit, StageID: uint64(id + 1), Part: 2}), false, before)
	}

	stageBoth(7)
	expect(f.run(Txn{Step: Stage, StageID: 7, Part: 3}, Op{Key: "z"}), false, before)
	expect(f.run(Txn{Step: Commit, StageID: 7, Part: 3}), false, before)
	f.reopen()
	expect(f.run(Txn{Step: Commit, StageID: 7, Part: 2}), true, map[string]string{"new": "1"})
	f.reopen()
	if applied, left := testkit.Must(f.LoadLog()).Applied.Index, testkit.Must(os.ReadDir(f.staging)); applied != f.index || len(left) > 0 {
		t.Errorf("index %d of %d is applied, and %v is left", applied, f.index, left)
	}
}

func TestTheLogIsOverwrittenAndCompacted(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer func() { testkit.OK(t, f.Close()) }()
	entries := func(term, first, last uint64) (list []*raftpb.Entry) {
		for i := first; i <= last; i++ {
			list = append(list, &raftpb.Entry{Index: new(i), Term: new(term)})
		}
		return list
	}
	testkit.OK(t, f.SaveLog(nil, entries(1, 2, 9), 1, true))
	testkit.OK(t, f.SaveLog(&raftpb.HardState{Term: new(uint64(2))}, entries(2, 5, 6), 9, true))
	testkit.OK(t, f.CompactLog(EntryID{3, 1}))
	f.reopen()
	log := testkit.Must(f.LoadLog())
	var got []EntryID
	for _, e := range log.Entries {
		got = append(got, EntryID{e.GetIndex(), e.GetTerm()})
	}
	if log.Start != (EntryID{3, 1}) || log.HardState.GetTerm() != 2 || !slices.Equal(got, []EntryID{{4, 1}, {5, 2}, {6, 2}}) {
		t.Errorf("the log is %v after %v", got, log.Start)
	}
}

func TestASeedReplacesTheStateWholeOrNotAtAll(t *testing.T) {
	from, to := newFixture(t, t.TempDir()), newFixture(t, t.TempDir())
	defer func() { testkit.OK(t, cmp.Or(from.Close(), to.Close())) }()
	for _, key := range []string{"b", "d", "f"} { // a frame each
		from.run(Txn{Step: Write}, Op{Key: key, Value: strings.Repeat(key, frameBytes)})
	}
	from.run(Txn{Step: Hold, StageID: 1})
	from.run(Txn{Step: Stage, StageID: 1}, Op{Key: "staged"})
	to.run(Txn{Step: Write}, Op{Key: "a"}, Op{Key: "c"}, Op{Key: "d"}, Op{Key: "z"})
	send := func(f *fixture) []byte {
		var stream bytes.Buffer
		testkit.OK(t, f.Read(func(s *Snapshot) error { _, err := s.Send(&stream); return err }))
		return stream.Bytes()
	}
	stream := send(from)
	flipped := slices.Clone(stream)
	flipped[len(stream)/2]++
	for _, damaged := range [][]byte{nil, stream[:len(stream)/2], stream[:len(stream)-1], flipped} {
		if _, err := to.Receive(bytes.NewReader(damaged)); err == nil {
			t.Errorf("%d damaged bytes were taken", len(damaged))
		}
	}

	earlier := to.Snapshot()
	testkit.OK(t, to.Install(testkit.Must(to.Receive(bytes.NewReader(stream))), Installation{MemberID: 2}))
	if _, kept := earlier.Get("z"); !kept || earlier.Close() != nil {
		t.Error("an open snapshot changed")
	}
	if to.reopen(); !bytes.Equal(send(to), stream) {
		t.Errorf("the keys are %q", slices.Sorted(maps.Keys(to.state())))
	}
	to.index = from.index
	if _, err := to.Apply([]Entry{to.entry(Txn{Step: Commit, StageID: 1, Part: 1})}, false); !errors.Is(err, ErrPartsMissing) {
		t.Errorf("committing what was staged before the seed: %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	f := newFixture(t, t.TempDir())
	testkit.OK(t, f.db.Set([]byte(keyFormat), numbers(format+1), pebble.Sync))
	testkit.OK(t, f.Close())
	if _, err := Open(f.dir, testkit.Quiet); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}

func FuzzTxn(f *testing.F) {
	seed := Txn{Step: Write, Conditions: []Condition{{Range: Prefix("a")}}}
	_, _ = seed.Ops.Add(Op{Key: "ab", Value: "c"}), seed.Ops.Add(Op{Key: "ac", Delete: true})
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		txn, err := decodeTxn(data)
		if err != nil {
			return
		}
		for op := range txn.Ops.All() {
			if op.Key < firstStateKey {
				t.Errorf("an entry reaches the reserved key %q", op.Key)
			}
		}
		again := testkit.Must(decodeTxn(txn.Encode()))
		if !slices.Equal(again.Conditions, txn.Conditions) || !slices.Equal(slices.Collect(again.Ops.All()), slices.Collect(txn.Ops.All())) {
			t.Errorf("%+v reads back as %+v", txn, again)
		}
	})
}

// Nothing of a later release's entry or seed takes effect, so that release finds the store as it needs it.
func TestWhatALaterReleaseSendsIsRefused(t *testing.T) {
	later, dir := newFixture(t, t.TempDir()), t.TempDir()
	defer later.Close()
	testkit.OK(t, newFixture(t, dir).Close())
	f := &fixture{Store: testkit.Must(Open(dir, testkit.Quiet, Prefix("V"))), t: t, index: 1}
	defer f.Close()
	ops := []Op{{Key: "A"}, {Key: "Vnew"}}
	for name, entries := range map[string][]Entry{
		"a format": {{Index: 2, Data: []byte{format + 1}}},
		"a write":  {f.entry(Txn{Step: Write}, ops...)},
		"a part":   {f.entry(Txn{Step: Hold, StageID: 1}), f.entry(Txn{Step: Stage, StageID: 1}, ops...)},
	} {
		if _, err := f.Apply(entries, false); !errors.Is(err, ErrNewer) || len(f.state()) > 0 {
			t.Errorf("%s: got %v, and the state %v", name, err, f.state())
		}
	}
	var seed bytes.Buffer
	later.run(Txn{Step: Write}, ops...)
	testkit.OK(t, later.Read(func(s *Snapshot) error { _, err := s.Send(&seed); return err }))
	if _, err := f.Receive(&seed); !errors.Is(err, ErrNewer) {
		t.Errorf("a seed: got %v", err)
	}
}

// What was written and never synced may be lost or torn in a crash, and is no damage.
func TestATornTailIsNoDamage(t *testing.T) {
	f := newFixture(t, t.TempDir())
	testkit.Must(f.Apply([]Entry{f.entry(Txn{Step: Write}, Op{Key: "synced"})}, true))
	witnessPath := filepath.Join(f.dir, witnessFile)
	atCrash, log := testkit.Must(os.ReadFile(witnessPath)), readWitness(f.dir)[writeAheadLog]
	f.run(Txn{Step: Write}, Op{Key: "torn"})
	testkit.OK(t, f.Close())
	testkit.OK(t, os.WriteFile(witnessPath, atCrash, 0o600))
	testkit.OK(t, os.Truncate(filepath.Join(f.dir, fmt.Sprintf(witnessed[writeAheadLog], log.number)), int64(log.length)+15))
	f.Store = testkit.Must(Open(f.dir, testkit.Quiet))
	defer f.Close()
	if state := f.state(); !maps.Equal(state, map[string]string{"synced": ""}) {
		t.Errorf("got %v", state)
	}
}
