package journal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// followInterval is how often a Reader that follows looks for more.
const followInterval = 100 * time.Millisecond

// Reader reads a journal's files in order, while a server may be writing and rotating them.
type Reader struct {
	Dir, Name string
	// Since passes over the files that ended before it.
	Since time.Time
	// Follow waits for more lines, until the context ends.
	Follow bool
	// Take is given each whole line, which is valid until it returns.
	Take func(Line) error
	// Idle is called before each wait for more.
	Idle func() error
}

// Line is a line of a journal, without its newline.
type Line struct {
	File   string
	Number int
	Text   []byte
}

// Read gives each line to Take, once.
func (r Reader) Read(ctx context.Context) error {
	// read is the name of the last rotated file that was read, and drained the
	// file that was last read as the present one. Keeping that open keeps its identity.
	var read string
	var drained *os.File
	defer func() { drained.Close() }()
	for {
		// The present file is opened first, so that a rotation cannot slip one past the listing.
		present, err := os.Open(filepath.Join(r.Dir, r.Name+extension))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if read, err = r.readRotated(ctx, read, drained, present); err == nil && present != nil {
			drained.Close()
			drained = present
			err = r.readFile(ctx, present, r.Follow)
		} else if present.Close(); err == nil && r.Follow {
			err = r.wait(ctx)
		}
		if err != nil || !r.Follow {
			return err
		}
	}
}

// readRotated reads the rotated files whose names follow read, except drained, and
// up to present. It returns the name of the last that it passed.
func (r Reader) readRotated(ctx context.Context, read string, drained, present *os.File) (string, error) {
	entries, err := os.ReadDir(r.Dir)
	for _, entry := range entries {
		endedAt, rotated := rotatedAt(r.Name, entry.Name())
		if err != nil || !rotated || entry.Name() <= read || endedAt.Before(r.Since) && !endedAt.IsZero() {
			continue
		}
		path := filepath.Join(r.Dir, entry.Name())
		if names(path, present) {
			break
		}
		if read = entry.Name(); !names(path, drained) {
			err = r.readPath(ctx, path)
		}
	}
	return read, err
}

func (r Reader) readPath(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // retention has just removed it
	} else if err != nil {
		return err
	}
	defer file.Close()
	return r.readFile(ctx, file, false)
}

// readFile reads to the end or, if it follows, until another file has taken this one's name.
func (r Reader) readFile(ctx context.Context, file *os.File, follow bool) error {
	in, line, offset := bufio.NewReaderSize(file, 256<<10), Line{File: file.Name()}, int64(0)
	for {
		part, err := in.ReadSlice('\n')
		switch line.Text = append(line.Text, part...); {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err == nil:
			offset += int64(len(line.Text))
			line.Number, line.Text = line.Number+1, line.Text[:len(line.Text)-1]
			err = cmp.Or(r.Take(line), ctx.Err())
		case !errors.Is(err, io.EOF):
		case !follow:
			return nil // half a line is one that is still being written
		default:
			// The half line is read again, since a restart would write over it.
			if follow = names(file.Name(), file); follow {
				err = r.wait(ctx)
			} else {
				err = nil
			}
			_, seekErr := file.Seek(offset, io.SeekStart)
			err = cmp.Or(err, seekErr)
		}
		if line.Text = line.Text[:0]; err != nil {
			return err
		}
	}
}

func (r Reader) wait(ctx context.Context) error {
	if err := r.Idle(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(followInterval):
		return nil
	}
}

// names reports whether path is the name of an open file, which may be nil.
func names(path string, file *os.File) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// rotatedAt reports whether file is an older file of a journal and, if its name says so, when it ended.
func rotatedAt(journal, file string) (time.Time, bool) {
	rest, ours := strings.CutPrefix(file, journal+"-")
	stamp, lines := strings.CutSuffix(rest, extension)
	endedAt, _ := time.Parse(stampLayout, stamp)
	return endedAt, ours && lines
}
