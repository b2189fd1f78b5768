package store

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// visitor is given operations in order. key and value are valid during the call only.
type visitor func(key, value []byte, remove bool) error

// writeTable durably writes a file in the staging folder, for Pebble to adopt.
func (s *Store) writeTable(path string, fill func(add visitor) error) error {
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.options.MakeWriterOptions(1, s.db.TableFormat()))
	err = fill(func(key, value []byte, remove bool) error {
		if remove {
			return w.Delete(key)
		}
		return w.Set(key, value)
	})
	if err := cmp.Or(err, w.Close()); err != nil {
		return err
	}
	dir, err := vfs.Default.OpenDir(s.staging)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
