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
	// OnRemove is told the size of each file that retention removes.
	OnRemove func(bytes int64)
	Log      *slog.Logger
}

// Journal is an open log. It is safe for concurrent use.
type Journal struct {
	cfg     Config
	rotated chan struct{}
	failing atomic.Bool

	queue sync.Mutex
	next  *group

	writing  sync.Mutex // guards all below, and the result of a group
	file     *os.File
	size     int64
	openedAt time.Time
	spare    []byte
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
func (j *Journal) Append(lines []byte) error {
	if j.writing.TryLock() {
		defer j.writing.Unlock()
		return j.write(lines)
	}
	j.queue.Lock()
	g := j.next
	g.lines = append(g.lines, lines...)
	j.queue.Unlock()

	j.writing.Lock()
	defer j.writing.Unlock()
	if !g.written {
		j.queue.Lock()
		j.next = &group{lines: j.spare[:0]}
		j.queue.Unlock()
		g.written, g.err, j.spare = true, j.write(g.lines), g.lines
	}
	return g.err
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
	if failing := err != nil; failing != j.failing.Load() {
		j.failing.Store(failing)
		j.cfg.Log.Warn("a log changed state", "log", j.cfg.Name, "writable", !failing, "error", err)
	}
	if err != nil {
		return fmt.Errorf("write the %s log: %w", j.cfg.Name, err)
	}
	return nil
}

// Failing reports whether the last write failed.
func (j *Journal) Failing() bool { return j.failing.Load() }

func (j *Journal) closeFile() error {
	file := j.file
	if j.file, j.size = nil, 0; file == nil {
		return nil
	}
	return file.Close()
}

func (j *Journal) rotate() error {
	stamp := time.Now().UTC().Format(stampLayout)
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
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.file == nil {
		return nil
	}
	return cmp.Or(j.file.Sync(), j.closeFile())
}
