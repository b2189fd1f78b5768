package store

import (
	"slices"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAStagedWriteIsListedIfAllItsPartsAreAtHand(t *testing.T) {
	f := newFixture(t, t.TempDir())
	defer func() { testkit.OK(t, f.Close()) }()
	for id, c := range []struct {
		between func()
		want    []Op
	}{
		{func() {}, []Op{{Key: "a", Value: "1"}, {Key: "ab", Delete: true}}},
		{f.reopen, nil},
		{func() { f.parts.size = maxKeptPartBytes }, nil},
	} {
		txn := Txn{Step: Hold, StageID: uint64(id + 1)}
		f.run(txn)
		txn.Step = Stage
		f.run(txn, Op{Key: "a", Value: "1"})
		c.between()
		txn.Part++
		f.run(txn, Op{Key: "ab", Delete: true})
		txn.Step, txn.Part = Commit, 2
		update := testkit.Must(f.Apply([]Entry{f.entry(txn)}, false))
		var got []Op
		for _, ops := range update.Writes {
			got = slices.AppendSeq(got, ops.All())
		}
		if !update.Outcomes[0].Applied || !slices.Equal(got, c.want) || update.Reload != (c.want == nil) {
			t.Errorf("case %d: got %v and a reload of %t, want %v", id, got, update.Reload, c.want)
		}
	}
}
