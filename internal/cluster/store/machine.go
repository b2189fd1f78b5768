package store

import (
	"cmp"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Entry is a committed log entry.
type Entry struct {
	EntryID
	// Data is an encoded Txn. It is empty in a leader's first entry, and in a
	// change of membership.
	Data []byte
	// Membership, unless nil, replaces the stored membership.
	Membership []byte
}

// Outcome is what became of a Txn.
type Outcome struct {
	ID, Index uint64
	// Applied is false if a condition failed; then nothing changed.
	Applied bool
}

// Update is what a run of entries did to the state.
type Update struct {
	Applied  EntryID
	Outcomes []Outcome
	// Writes are the operations that took effect, in order.
	Writes []*Ops
	// Reload means that too much changed to list: read the state afresh.
	Reload bool
}

// Apply runs entries through the state machine. The state and the index
// applied change together, so a crash leaves the one matching the other. After
// an error nothing more may be applied until a Seed has been installed.
//
// The entries are durable in the log, so sync is only for a node that must be
// at this index again after a crash, with no leader to tell it what committed.
func (s *Store) Apply(entries []Entry, sync bool) (Update, error) {
	m := machine{store: s, batch: s.db.NewIndexedBatch(), sync: sync}
	defer func() { _ = m.batch.Close() }() // it has been committed, or is being abandoned
	for _, e := range entries {
		if s.recent.since == 0 {
			s.recent.since = e.Index - 1
		}
		if err := m.apply(e); err != nil {
			return Update{}, fmt.Errorf("apply entry %d: %w", e.Index, err)
		}
		m.update.Applied = e.EntryID
	}
	err := m.flush()
	return m.update, err
}

type machine struct {
	store  *Store
	batch  *pebble.Batch
	sync   bool
	update Update
	// stage is read once for a run of entries; nil is not yet.
	stage *StageState
}

func (m *machine) flush() error {
	if m.update.Applied.Index == 0 {
		return nil
	}
	err := commit(m.batch, &pebble.WriteOptions{Sync: m.sync}, m.set(keyApplied, m.update.Applied.encode()))
	m.batch = m.store.db.NewIndexedBatch()
	return err
}

func (m *machine) set(key string, value []byte) error { return m.batch.Set([]byte(key), value, nil) }

func (m *machine) apply(e Entry) error {
	switch {
	case e.Membership != nil:
		return m.set(keyMembership, e.Membership)
	case len(e.Data) == 0:
		// A new term: whoever was staging a write has to start again.
		return m.discardStage()
	}
	t, err := decodeTxn(e.Data)
	if err != nil {
		return err
	}
	holds, stage, err := m.holds(t)
	if err != nil {
		return err
	}
	holds = holds && t.Term == e.Term
	m.update.Outcomes = append(m.update.Outcomes, Outcome{t.ID, e.Index, holds})
	if !holds {
		return nil
	}
	switch t.Step {
	case Hold:
		return m.setStage(StageState{t.StageID, stage.Parts, e.Index})
	case Stage:
		m.store.parts.add(t)
		return cmp.Or(m.store.writePart(t), m.setStage(StageState{t.StageID, t.Part + 1, e.Index}))
	case Commit:
		return m.commitStage(t, e.EntryID)
	case Discard:
		return m.discardStage()
	}
	if stage.ID != 0 {
		if err := m.discardStage(); err != nil {
			return err
		}
	}
	m.update.Writes = append(m.update.Writes, &t.Ops)
	return cmp.Or(m.set(keyLastWrite, e.encode()), t.Ops.each(func(key, value []byte, remove bool) error {
		if err := m.store.unknown.check(key); err != nil {
			return err
		}
		m.store.recent.add(key, e.Index)
		if remove {
			return m.batch.Delete(key, nil)
		}
		return m.batch.Set(key, value, nil)
	}))
}

// holds reports whether t may apply, and returns the stage as t finds it.
func (m *machine) holds(t *Txn) (bool, StageState, error) {
	r := &reader{source: m.batch}
	if m.stage == nil {
		m.stage = new(r.stage())
	}
	stage := *m.stage
	holds := stage.ID == t.StageID || stage.ID == 0 && t.Step == Hold && t.Part == 0
	if t.Step == Stage || t.Step == Commit {
		holds = holds && stage.ID != 0 && stage.Parts == t.Part
	}
	for _, c := range t.Conditions {
		holds = holds && (m.store.recent.spares(c, t.ReadAt) || c.holds(r))
	}
	return holds, stage, r.close()
}
