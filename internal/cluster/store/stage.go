package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Each part of a staged write is kept as a table in the staging folder, and
// keyStage says which write that is and how many parts it has. The Commit has
// Pebble adopt them all at once, together with the index applied, which is
// atomic at any size.

func (s *Store) partPath(stageID, part uint64) string {
	return filepath.Join(s.staging, fmt.Sprintf("%x-%d.sst", stageID, part))
}

// sweepStaging removes every file but the parts of one write; zero is none.
func (s *Store) sweepStaging(keep uint64) error {
	entries, err := os.ReadDir(s.staging)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), fmt.Sprintf("%x-", keep)) {
			err = cmp.Or(err, os.Remove(filepath.Join(s.staging, entry.Name())))
		}
	}
	return err
}

// StageState describes the stage. Its ID is zero while it is closed.
type StageState struct {
	ID, Parts uint64
	// TouchedAt is the index of its holder's last entry.
	TouchedAt uint64
}

func (r *reader) stage() StageState {
	value, _ := r.Get(keyStage)
	return StageState{number(value, 0), number(value, 1), number(value, 2)}
}

// Stage describes the stage.
func (s *Snapshot) Stage() StageState { return s.stage() }

func (m *machine) setStage(s StageState) error {
	m.stage = &s
	return m.set(keyStage, numbers(s.ID, s.Parts, s.TouchedAt))
}

func (s *Store) writePart(t *Txn) error {
	return s.writeTable(s.partPath(t.StageID, t.Part), func(table *table) error { return t.Ops.each(table.add) })
}

// ErrPartsMissing means that the store was seeded while a write was being
// staged, and lacks the parts from before. It needs a later seed.
var ErrPartsMissing = errors.New("parts of a staged write are missing")

func (m *machine) discardStage() error {
	m.stage, m.store.parts = new(StageState), keptParts{}
	return cmp.Or(m.batch.Delete([]byte(keyStage), nil), m.store.sweepStaging(0))
}

func (m *machine) commitStage(t *Txn, id EntryID) error {
	if err := m.flush(); err != nil {
		return err
	}
	var paths []string
	for part := range t.Part {
		paths = append(paths, m.store.partPath(t.StageID, part))
		if _, err := os.Stat(paths[part]); errors.Is(err, fs.ErrNotExist) {
			return ErrPartsMissing
		}
	}
	paths = append(paths, m.store.partPath(t.StageID, t.Part))
	err := m.store.writeTable(paths[t.Part], func(table *table) error {
		return cmp.Or(table.Set([]byte(keyApplied), id.encode()), table.Set([]byte(keyLastWrite), id.encode()), table.Delete([]byte(keyStage)))
	})
	if err != nil {
		return err
	}
	m.store.parts.commit(t, &m.update)
	m.stage, m.store.recent = new(StageState), recentKeys{since: id.Index}
	return m.store.db.Ingest(context.Background(), paths)
}
