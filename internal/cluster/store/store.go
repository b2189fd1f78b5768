// Package store is one Raft group on disk: its log, its state machine and the
// index applied, all in one Pebble database.
//
// The state machine knows keys and values, and nothing of what they mean. A
// log entry is a transaction: conditions, puts and deletes.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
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
	staging string
	parts   keptParts // for the goroutine that applies
	seeding string
	recent  recentKeys // for the goroutine that applies
}

// Open opens the store in dir, creating an empty one if need be.
func Open(dir string, log *slog.Logger) (*Store, error) {
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Pebble takes two memtables out of the cache's size.
		CacheSize:    128 << 20,
		MemTableSize: 32 << 20,
		Logger:       pebbleLog{log},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Most of what reaches the top level is log entries, which are about to be dropped.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	options.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.FastestCompression }
	options.EnsureDefaults()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	s := &Store{db: db, options: options, staging: filepath.Join(dir, "staging"), seeding: filepath.Join(dir, "seeding")}
	if err := s.Read(s.prepare); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), db.Close())
	}
	return s, nil
}

func (s *Store) prepare(snap *Snapshot) error {
	stamp, stamped := snap.Get(keyFormat)
	stage := snap.Stage()
	switch {
	case snap.Err() != nil:
		return snap.Err()
	case stamped && number(stamp, 0) != format:
		return fmt.Errorf("it has format %d, and this release reads format %d: run a newer release", number(stamp, 0), format)
	}
	return errors.Join(s.db.Set([]byte(keyFormat), numbers(format), pebble.Sync), os.MkdirAll(s.staging, 0o700), s.sweepStaging(stage.ID), os.RemoveAll(s.seeding))
}

// Close releases the database. Every Snapshot must have been closed.
func (s *Store) Close() error { return s.db.Close() }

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
	l.Errorf(format, args...)
	os.Exit(1)
}
