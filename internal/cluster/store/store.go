// Package store is one Raft group on disk: its log, its state machine and the
// index applied, all in one Pebble database.
//
// The state machine knows keys and values, and nothing of what they mean. A
// log entry is a transaction: conditions, puts and deletes.
package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

// format is the version of the key layout, of the values, and of log entries.
const format = 1

// Keys below firstStateKey belong to this package.
const (
	// This node's own, in order.
	keyFormat    = "\x01format"
	keyLogStart  = "\x01log-start"
	keyMemberID  = "\x01member"
	keyHardState = "\x01raft"
	keyStanding  = "\x01standing"
	prefixLog    = "\x02"

	// Replicated, like everything after them.
	firstReplicatedKey = "\x03"
	keyApplied         = "\x03applied"
	keyMembership      = "\x03membership"
	keyHistory         = "\x03history"
	keyLastWrite       = "\x03last-write"
	keyStage           = "\x03stage"

	firstStateKey = " "
	endOfKeys     = "\xff"
)

// Store is an open database. Reads are safe alongside one goroutine that
// saves the log and one that applies it.
type Store struct {
	db      *pebble.DB
	options *pebble.Options
	disk    *disk
	// release frees what the database stands on, once that is closed.
	release func() error
	dir     string
	staging string
	parts   keptParts // for the goroutine that applies
	seeding string
	recent  recentKeys // for the goroutine that applies
	unknown unknownKinds
	// sound ends, with a *DamageError as its cause, when damage is found.
	sound       context.Context
	markDamaged context.CancelCauseFunc
}

// Open opens the store in dir, creating an empty one if need be. It leaves
// untouched one that is damaged, or a later release's. Keys within unknown are
// a later release's too, whether they are there already or arrive.
func Open(dir string, log *slog.Logger, unknown ...Range) (*Store, error) {
	s := &Store{
		dir: dir, staging: filepath.Join(dir, "staging"), seeding: filepath.Join(dir, "seeding"), unknown: unknown,
		disk: &disk{FS: vfs.Default, log: log, warning: rate.Sometimes{Interval: time.Minute}},
	}
	s.sound, s.markDamaged = context.WithCancelCause(context.Background())
	s.configure(pebbleLog{log})
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, cmp.Or(context.Cause(s.sound), err))
	}
	return s, nil
}

func (s *Store) configure(log pebbleLog) {
	failures := &rate.Sometimes{Interval: time.Second}
	s.options = &pebble.Options{
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Pebble takes two memtables out of the cache's size.
		CacheSize: 128 << 20,
		// Small writes fall all over the keys, so every few memtables cost a rewrite of the level below.
		MemTableSize: 32 << 20,
		Logger:       log,
		FS:           s.disk,
		EventListener: &pebble.EventListener{
			// By default this ends the process. The read that found it fails all the same.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				_ = s.condemn(fmt.Errorf("%s: %w", filepath.Base(info.Path), info.Details))
			},
			BackgroundError: func(err error) {
				if isFull(s.suspect(err)) {
					log.Fatalf("%v", err) // nothing waits for space now, and Pebble would try for ever
				}
				failures.Do(func() { log.Errorf("%v", err) })
			},
		},
	}
	s.options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Most of what reaches the top level is log entries, which are about to be dropped.
	s.options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	s.options.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.FastestCompression }
	s.options.EnsureDefaults()
}

func (s *Store) open() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	synced := readWitness(s.dir)
	if err := s.inspect(synced); err != nil {
		return err
	}
	if s.disk.witness, err = openWitness(s.dir, synced); err != nil {
		return err
	}
	var timer io.Closer
	s.options.FS, timer = vfs.WithDiskHealthChecks(s.disk, stallAfter, nil, func(info vfs.DiskSlowInfo) { s.disk.stall(info.String()) })
	s.release = func() error { return errors.Join(timer.Close(), s.disk.witness.file.Close()) }
	if s.db, err = pebble.Open(s.dir, s.options); err != nil {
		return errors.Join(s.suspect(err), s.release())
	}
	if err := s.Read(s.prepare); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

func (s *Store) prepare(snap *Snapshot) error {
	stage := snap.Stage()
	if snap.Err() != nil {
		return snap.Err()
	}
	return errors.Join(s.db.Set([]byte(keyFormat), numbers(format), pebble.Sync), os.MkdirAll(s.staging, 0o700), s.sweepStaging(stage.ID), os.RemoveAll(s.seeding))
}

// Close releases the database, and reports any damage that was found. Every
// Snapshot must have been closed.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.release(), context.Cause(s.sound)) }

// commit commits a batch, unless it is empty or one of the steps that filled it failed, and closes it.
func commit(b *pebble.Batch, options *pebble.WriteOptions, steps ...error) error {
	err := cmp.Or(steps...)
	if err == nil && !b.Empty() {
		err = b.Commit(options)
	}
	return cmp.Or(err, b.Close())
}

// numbers encodes integers so that they sort.
func numbers(values ...uint64) []byte {
	b := make([]byte, 0, 8*len(values))
	for _, v := range values {
		b = binary.BigEndian.AppendUint64(b, v)
	}
	return b
}

// number returns the nth integer that numbers encoded, or zero.
func number(encoded string, n int) uint64 {
	if len(encoded) < 8*(n+1) {
		return 0
	}
	return binary.BigEndian.Uint64([]byte(encoded[8*n : 8*(n+1)]))
}

type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("store", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Error("store", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it can no longer keep its promises.
func (l pebbleLog) Fatalf(format string, args ...any) {
	l.log.Error("the store cannot go on: mend the disk, and start again", "detail", fmt.Sprintf(format, args...))
	os.Exit(1)
}
