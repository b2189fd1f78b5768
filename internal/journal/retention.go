package journal

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// A file is rotated when it has used this share of the size or age allowed.
	filesPerJournal = 16
	maxFileBytes    = 128 << 20
	upkeepInterval  = time.Second
)

func (j *Journal) fileBytes() int64 { return min(j.cfg.MaxBytes/filesPerJournal, maxFileBytes) }

// Maintain enforces retention until ctx ends. It also lets a failing journal
// recover without traffic, since a node whose log fails is sent none.
func (j *Journal) Maintain(ctx context.Context) {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		j.upkeep(time.Now())
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-j.rotated:
		}
	}
}

func (j *Journal) upkeep(now time.Time) {
	if err := j.prune(now); err != nil {
		j.cfg.Log.Error("old log files cannot be removed", "log", j.cfg.Name, "error", err)
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	switch {
	case j.Failing():
		_ = j.write([]byte(`{"time":"` + now.UTC().Format(time.RFC3339Nano) + `","event":"log.resumed"}` + "\n")) // Failing tells
	case j.file != nil && !names(j.path(), j.file):
		_ = j.closeFile() // the next write opens the right one
	case j.size > 0 && now.Sub(j.openedAt) > j.cfg.MaxAge/filesPerJournal:
		if err := j.rotate(); err != nil {
			j.cfg.Log.Error("a log cannot be rotated", "log", j.cfg.Name, "error", err)
		}
	}
}

func (j *Journal) prune(now time.Time) error {
	entries, err := os.ReadDir(j.cfg.Dir)
	if err != nil {
		return err
	}
	total := j.fileBytes() // room for the present file
	for _, entry := range slices.Backward(entries) {
		if _, rotated := rotatedAt(j.cfg.Name, entry.Name()); !rotated {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if total += info.Size(); total > j.cfg.MaxBytes || now.Sub(info.ModTime()) > j.cfg.MaxAge {
			if err := os.Remove(filepath.Join(j.cfg.Dir, entry.Name())); err != nil {
				return err
			}
			j.cfg.OnRemove(info.Size())
		}
	}
	return nil
}
