package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableBytes is the size at which a table is closed, so that a later
// compaction never has to rewrite much at once.
const tableBytes = 16 << 20

// tables writes keys, in ascending order, to files that Pebble can adopt.
type tables struct {
	store  *Store
	dir    string
	paths  []string
	writer *sstable.Writer
	added  int
}

func (s *Store) newTables() *tables { return &tables{store: s} }

func (t *tables) open() (err error) {
	if t.writer != nil {
		return nil
	}
	if t.dir == "" {
		if err := os.MkdirAll(t.store.scratch, 0o700); err != nil {
			return err
		}
		if t.dir, err = os.MkdirTemp(t.store.scratch, ""); err != nil {
			return err
		}
	}
	path := filepath.Join(t.dir, fmt.Sprintf("%d.sst", len(t.paths)))
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	t.paths = append(t.paths, path)
	t.writer = sstable.NewWriter(objstorageprovider.NewFileWritable(file), t.store.options.MakeWriterOptions(0, t.store.db.TableFormat()))
	return nil
}

func (t *tables) add(key, value []byte, remove bool) error {
	if t.added++; t.added%64 == 0 && t.writer != nil && t.writer.Raw().EstimatedSize() > tableBytes {
		if err := t.finish(); err != nil {
			return err
		}
	}
	if err := t.open(); err != nil {
		return err
	}
	if remove {
		return t.writer.Delete(key)
	}
	return t.writer.Set(key, value)
}

// clear deletes what the database holds in span, and ends the table there.
func (t *tables) clear(span Range) error {
	if err := t.open(); err != nil {
		return err
	}
	if err := t.writer.DeleteRange([]byte(span.Start), []byte(span.End)); err != nil {
		return err
	}
	return t.finish()
}

func (t *tables) finish() error {
	writer := t.writer
	if t.writer = nil; writer == nil {
		return nil
	}
	return writer.Close()
}

func (t *tables) ingest() error {
	if err := t.finish(); err != nil {
		return err
	}
	return t.store.db.Ingest(context.Background(), t.paths)
}

// discard removes what is left. Whatever it cannot, the next Open does.
func (t *tables) discard() {
	_ = t.finish()
	_ = os.RemoveAll(t.dir)
}
