package store

import (
	"cmp"
	"context"
	"fmt"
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

// stage keeps one part aside. A first part displaces whatever was staged before.
func (m *machine) stage(t *Txn) error {
	if t.Part == 0 {
		if err := m.store.sweepStaging(0); err != nil {
			return err
		}
	}
	err := m.store.writeTable(m.store.partPath(t.StageID, t.Part), t.Ops.each)
	return cmp.Or(err, m.set(keyStage, numbers(t.StageID, t.Part+1)))
}

func (m *machine) discardStage() error {
	return cmp.Or(m.batch.Delete([]byte(keyStage), nil), m.store.sweepStaging(0))
}

func (m *machine) commitStage(t *Txn, id EntryID) error {
	if err := m.flush(); err != nil {
		return err
	}
	var paths []string
	for part := range t.Part + 1 {
		paths = append(paths, m.store.partPath(t.StageID, part))
	}
	err := m.store.writeTable(paths[t.Part], func(add visitor) error {
		return cmp.Or(add([]byte(keyApplied), id.encode(), false), add([]byte(keyLastWrite), id.encode(), false), add([]byte(keyStage), nil, true))
	})
	if err != nil {
		return err
	}
	m.update.Reload, m.update.Writes, m.store.recent = true, nil, recentKeys{since: id.Index}
	return m.store.db.Ingest(context.Background(), paths)
}
