// Package journal keeps a log of JSON lines that must be complete: a line has
// been handed to the operating system by the time Append returns, or else
// Append fails.
//
// The usual rotating writers cannot promise that. They leave half a line behind
// after a full disk or a kill, which spoils the next one, and they do not say
// what retention removed.
package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

const (
	extension = ".jsonl"
	// stampLayout is the time of its rotation, in an older file's name.
	stampLayout = "20060102T150405.000000000Z"
)

// Config describes a journal.
type Config struct {
	// The present file is Dir/Name.jsonl; older ones are Dir/Name-TIME.jsonl.
	Dir, Name string
	// Older files are removed once all files together pass MaxBytes, or when
	// their last line is older than MaxAge.
	MaxBytes int64
	MaxAge   time.Duration
	// Now is the time that MaxAge counts back from.
	Now func() time.Time
	// OnRemove is told the size of each file that retention removes.
	OnRemove func(bytes int64)
	Log      *slog.Logger
}

// Journal is an open log. It is safe for concurrent use.
type Journal struct {
	cfg     Config
	rotated chan struct{}
	failing atomic.Bool

	mu      sync.Mutex // guards what follows, and the result of a group
	changed sync.Cond
	next    *group
	spare   []byte
	// One goroutine at a time has a turn at the file; turns counts them.
	busy  bool
	turns uint64
	// stalled is set while one turn has lasted too long.
	stalled bool
	scribe  *scribe

	// These belong to whoever has the turn.
	file     *os.File
	size     int64
	openedAt time.Time
}

// group is the lines that go out in one write.
type group struct {
	lines   []byte
	written bool
	err     error
}

// Open opens the journal, dropping any last line that a crash cut short.
func Open(cfg Config) (*Journal, error) {
	j := &Journal{cfg: cfg, next: new(group), rotated: make(chan struct{}, 1)}
	j.changed.L = &j.mu
	return j, j.open()
}

func (j *Journal) path() string { return filepath.Join(j.cfg.Dir, j.cfg.Name+extension) }

func (j *Journal) open() error {
	if err := os.MkdirAll(j.cfg.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(j.path(), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if j.size, err = trimToLastLine(file); err != nil {
		return errors.Join(err, file.Close())
	}
	j.file, j.openedAt = file, time.Now()
	return nil
}

func trimToLastLine(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return 0, err
	}
	end := info.Size()
	for block := make([]byte, 64<<10); end > 0; {
		start := max(0, end-int64(len(block)))
		if _, err := file.ReadAt(block[:end-start], start); err != nil {
			return 0, err
		}
		kept := bytes.LastIndexByte(block[:end-start], '\n') + 1
		if end = start + int64(kept); kept > 0 {
			break
		}
	}
	return end, file.Truncate(end)
}

// Append writes whole lines. Those that arrive during a write share the next.
// If the file blocks it fails within seconds, though the lines may yet be written.
// The calling goroutine must not be locked to its thread.
func (j *Journal) Append(lines []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.busy && len(j.next.lines) == 0 {
		return j.writeInTurn(append(j.spare[:0], lines...))
	}
	g := j.next
	if !j.stalled {
		g.lines = append(g.lines, lines...)
	}
	for j.busy && !g.written && !j.stalled {
		j.changed.Wait()
	}
	switch {
	case g.written:
	case j.stalled:
		return j.stallError()
	default:
		j.next = &group{lines: j.spare[:0]}
		g.err = j.writeInTurn(g.lines)
		g.written = true
	}
	return g.err
}

// writeInTurn is called with the lock held, and lets go of it during the write. It keeps lines.
func (j *Journal) writeInTurn(lines []byte) error {
	if j.scribe == nil {
		j.scribe = newScribe(j.write)
	}
	s := j.scribe
	j.busy, j.turns, j.spare = true, j.turns+1, nil
	j.mu.Unlock()
	o := s.write(lines)
	j.mu.Lock()
	if o.dismissed {
		close(s.left)
		j.changed.Broadcast() // the turn goes on, but the rest of the group is done
		return j.stallError()
	}
	j.spare = lines
	j.endTurn()
	return o.err
}

func (j *Journal) endTurn() {
	j.busy, j.stalled = false, false
	j.changed.Broadcast()
}

// withFile waits for a turn, however long that takes.
func (j *Journal) withFile(use func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.busy {
		j.changed.Wait()
	}
	j.busy, j.turns = true, j.turns+1
	j.mu.Unlock()
	use()
	j.mu.Lock()
	j.endTurn()
}

func (j *Journal) write(lines []byte) (err error) {
	if j.size > 0 && j.size+int64(len(lines)) > j.fileBytes() {
		err = j.rotate()
	}
	if err == nil && j.file == nil {
		err = j.open()
	}
	if err == nil {
		j.size += int64(len(lines))
		if _, err = j.file.Write(lines); err != nil {
			_ = j.closeFile() // opening it again drops what was half written
		}
	}
	if err != nil {
		err = fmt.Errorf("write the %s log: %w", j.cfg.Name, err)
		j.report(err)
	}
	return err
}

// report logs each change between failing and not.
func (j *Journal) report(failure error) {
	if failing := failure != nil; j.failing.Swap(failing) != failing {
		j.logChange(failure)
	}
}

func (j *Journal) logChange(failure error) {
	j.cfg.Log.Warn("a log changed state", "log", j.cfg.Name, "writable", failure == nil, "error", failure)
}

// Failing reports that a write has failed or stalled, and Maintain has not yet found that mended.
func (j *Journal) Failing() bool { return j.failing.Load() }

func (j *Journal) closeFile() error {
	file := j.file
	if j.file, j.size = nil, 0; file == nil {
		return nil
	}
	return file.Close()
}

func (j *Journal) rotate() error {
	stamp := j.nextStamp().UTC().Format(stampLayout)
	err := os.Rename(j.path(), filepath.Join(j.cfg.Dir, j.cfg.Name+"-"+stamp+extension))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // someone moved it away
	}
	select {
	case j.rotated <- struct{}{}:
	default:
	}
	return cmp.Or(err, j.closeFile(), j.open())
}

// Close flushes the journal to disk.
func (j *Journal) Close() (err error) {
	j.withFile(func() {
		j.mu.Lock()
		if j.scribe != nil {
			j.scribe.stop()
			j.scribe = nil
		}
		j.mu.Unlock()
		if j.file != nil {
			err = cmp.Or(j.file.Sync(), j.closeFile())
		}
	})
	return err
}
