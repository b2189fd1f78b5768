package store

import (
	"cmp"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// visitor is given operations in order. key and value are valid during the call only.
type visitor func(key, value []byte, remove bool) error

// table is a file of keys in ascending order, for Pebble to adopt.
type table struct{ *sstable.Writer }

func (t *table) add(key, value []byte, remove bool) error {
	if remove {
		return t.Delete(key)
	}
	return t.Set(key, value)
}

// writeTable writes a table durably.
func (s *Store) writeTable(path string, fill func(*table) error) error {
	file, err := s.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	t := &table{sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.options.MakeWriterOptions(1, s.db.TableFormat()))}
	if err := cmp.Or(fill(t), t.Close()); err != nil {
		return err
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
