package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// DamageError means that a store's files no longer hold what was written to them.
type DamageError struct {
	Dir   string
	Cause error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the store in %s is damaged: %v", e.Dir, e.Cause)
}

// ErrNewer means that a store, a state or a log entry is a later release's.
var ErrNewer = errors.New("run a newer release")

func checkFormat(what string, found uint64) error {
	if found != format {
		return fmt.Errorf("%s has format %d, and this release reads format %d: %w", what, found, format, ErrNewer)
	}
	return nil
}

// unknownKinds is the keys that are kept for the kinds of record of later
// releases. Such a record might take access away, so no node passes over one.
type unknownKinds []Range

func (u unknownKinds) check(key []byte) error {
	for _, span := range u {
		if string(key) >= span.Start && string(key) < span.End {
			return fmt.Errorf("there is a kind of record, %q, that this release does not know: %w", key[:1], ErrNewer)
		}
	}
	return nil
}

// inspect changes nothing. It returns an error unless this release may open the store.
func (s *Store) inspect(synced extents) error {
	names, err := vfs.Default.List(s.dir)
	if err != nil || !slices.ContainsFunc(names, func(name string) bool { return filepath.Ext(name) == ".log" || filepath.Ext(name) == ".sst" }) && synced[writeAheadLog].length == 0 {
		return err // nothing has been stored yet
	}
	marker, _ := atomicfs.ReadMarker(vfs.Default, s.dir, "format-version") // Pebble says what is wrong with it
	if version, _ := strconv.ParseUint(marker, 10, 64); version > uint64(pebble.FormatNewest) {
		return fmt.Errorf("it has Pebble's format %d, and this release reads formats up to %d: %w", version, pebble.FormatNewest, ErrNewer)
	}
	for _, e := range synced {
		err = cmp.Or(err, e.verify(s.dir, names))
	}
	if err == nil {
		err = s.inspectKeys()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); err == nil || errors.Is(err, ErrNewer) || ok && errno != syscall.ENOENT && errno != syscall.EIO {
		return err // such as a permission, which says nothing of the files
	}
	return s.condemn(err)
}

func (s *Store) inspectKeys() error {
	options := s.options.Clone()
	options.ReadOnly, options.FS = true, vfs.Default
	db, err := pebble.Open(s.dir, options)
	if err != nil {
		return err
	}
	r := &reader{source: db}
	if stamp, stamped := r.Get(keyFormat); stamped {
		err = checkFormat("it", number(stamp, 0))
	}
	for _, span := range s.unknown {
		for key := range r.Scan(span) {
			err = cmp.Or(err, s.unknown.check([]byte(key)))
			break
		}
	}
	return cmp.Or(err, r.close(), db.Close())
}

// condemn notes damage, and returns the first that was found.
func (s *Store) condemn(cause error) error {
	s.markDamaged(&DamageError{s.dir, cause})
	return context.Cause(s.sound)
}

// suspect notes err as damage if it is that, and returns it.
func (s *Store) suspect(err error) error {
	if pebble.IsCorruptionError(err) {
		return s.condemn(err)
	}
	return err
}

// AwaitDamage returns a *DamageError as soon as a read finds damage, or nil when ctx ends.
func (s *Store) AwaitDamage(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.sound.Done():
		return context.Cause(s.sound)
	}
}
