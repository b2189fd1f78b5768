package system

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// partBytes is the size from which a state is applied as several files. The large cloud is one.
const partBytes = 512 << 20

// parts cuts a state into files, between lines, and applies each as it fills.
type parts struct {
	path  string
	apply func() error
	file  *os.File
	size  int
}

func (p *parts) Write(text []byte) (_ int, err error) {
	rest := text
	if end := bytes.IndexByte(text, '\n') + 1; end > 0 && p.size >= partBytes {
		if _, err := p.file.Write(text[:end]); err != nil {
			return 0, err
		}
		if err := p.finish(); err != nil {
			return 0, err
		}
		rest = text[end:]
	}
	if p.file == nil {
		if p.file, err = os.Create(p.path); err != nil {
			return 0, err
		}
	}
	p.size += len(rest)
	_, err = p.file.Write(rest)
	return len(text), err
}

func (p *parts) finish() error {
	// Sync, so that the server's own syncs do not wait behind this file.
	err := errors.Join(p.file.Sync(), p.file.Close())
	if p.file, p.size = nil, 0; err != nil {
		return err
	}
	return p.apply()
}

func (s *Corbel) apply(ctx context.Context, state func(io.Writer) (int, error)) (err error) {
	p := &parts{path: s.path(".jsonl")}
	p.apply = func() error {
		defer func(start time.Time) { s.ApplyTime += time.Since(start) }(time.Now())
		return s.group.Run(ctx, s.command([]string{"apply"}, p.path))
	}
	if s.Records, err = state(p); err != nil {
		return err
	}
	return p.finish()
}
