package store

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

const (
	// stallAfter is how long one write or sync may take before the disk counts as stalled.
	stallAfter = 5 * time.Second
	// stallMemory is longer than the two seconds between Pebble's reports of a stall.
	stallMemory = 3 * time.Second
	spaceRetry  = 250 * time.Millisecond
)

// disk is the file system as Pebble sees it.
//
// On a full disk Pebble ends the process if the write was to its log, and
// otherwise tries again with no pause. Here the write waits for space instead,
// so that a full disk is a stall, which the node outlives.
type disk struct {
	vfs.FS
	log       *slog.Logger
	witness   *witness
	waits     atomic.Bool
	stalledAt atomic.Pointer[time.Time]
	warning   rate.Sometimes
}

// WaitForSpace says whether a write to a full disk waits, or fails as it does at first.
func (s *Store) WaitForSpace(wait bool) { s.disk.waits.Store(wait) }

// Stalled reports that a write is waiting for the disk, and has been for long.
func (s *Store) Stalled() bool {
	at := s.disk.stalledAt.Load()
	return at != nil && time.Since(*at) < stallMemory
}

func (d *disk) stall(why string) {
	d.stalledAt.Store(new(time.Now()))
	d.warning.Do(func() { d.log.Error("the disk has stalled, and this node waits for it", "reason", why) })
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func (d *disk) withSpace(try func() error) error {
	for {
		err := try()
		if !isFull(err) || !d.waits.Load() {
			return err
		}
		d.stall(err.Error())
		time.Sleep(spaceRetry)
	}
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

func (d *disk) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.begin(path, func() (vfs.File, error) { return d.FS.Create(path, category) })
}

func (d *disk) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.begin(path, func() (vfs.File, error) { return d.FS.ReuseForWrite(old, path, category) })
}

func (d *disk) begin(path string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &diskFile{disk: d, written: extentOf(path)}
	err := d.withSpace(func() (err error) {
		f.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := d.witness.begin(f.written); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// diskFile is written from its start, by one goroutine at a time.
type diskFile struct {
	vfs.File
	disk    *disk
	written extent
}

func (f *diskFile) Write(p []byte) (done int, _ error) {
	err := f.disk.withSpace(func() error {
		n, err := f.File.Write(p[done:])
		done += n
		return err
	})
	f.written.add(p[:done])
	return done, err
}

// A sync that fails is never tried again: the kernel may have dropped what it could not write.

func (f *diskFile) Sync() error     { return f.synced(f.File.Sync()) }
func (f *diskFile) SyncData() error { return f.synced(f.File.SyncData()) }

func (f *diskFile) synced(err error) error {
	if err == nil {
		f.disk.witness.note(f.written)
	}
	return err
}
