package journal

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// A file is rotated when it has used this share of the size or age allowed.
	filesPerJournal = 16
	maxFileBytes    = 128 << 20
	blockBytes      = 4 << 10
	upkeepInterval  = time.Second
)

func (j *Journal) fileBytes() int64 { return min(j.cfg.MaxBytes/filesPerJournal, maxFileBytes) }

// Maintain enforces retention until ctx ends. It also lets a failing journal
// recover without traffic, since a node whose log fails is sent none.
func (j *Journal) Maintain(ctx context.Context) {
	go j.watchForStalls(ctx)
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		j.upkeep(j.cfg.Now())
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
	j.withFile(func() { j.tendFile(now) })
}

func (j *Journal) tendFile(now time.Time) {
	switch {
	case j.Failing():
		// On a full disk a short line may still fit the file's last block.
		if j.write(fmt.Appendf(nil, `{"time":%q,"event":"log.resumed"%*s`+"\n", time.Now().UTC().Format(time.RFC3339Nano), blockBytes, "}")) == nil {
			j.report(nil)
		}
	case j.file != nil && !names(j.path(), j.file):
		_ = j.closeFile() // the next write opens the right one
	case j.size > 0 && now.Sub(j.openedAt) > j.cfg.MaxAge/filesPerJournal:
		if err := j.rotate(); err != nil {
			j.cfg.Log.Error("a log cannot be rotated", "log", j.cfg.Name, "error", err)
		}
	}
}

// nextStamp keeps the files' names in their order, even if the clock has gone back.
func (j *Journal) nextStamp() time.Time {
	stamp := time.Now()
	entries, _ := os.ReadDir(j.cfg.Dir) // without them the clock will do
	for _, entry := range entries {
		if at, rotated := rotatedAt(j.cfg.Name, entry.Name()); rotated && !at.Before(stamp) {
			stamp = at.Add(1)
		}
	}
	return stamp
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
