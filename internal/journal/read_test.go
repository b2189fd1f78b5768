package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAReaderMissesNothingAcrossRotations(t *testing.T) {
	const lines = 3000
	dir := t.TempDir()
	// Nothing maintains it, so it rotates every few lines and removes nothing.
	j := testkit.Must(Open(Config{Dir: dir, Name: "log", MaxBytes: 100 * filesPerJournal, Log: slog.Default()}))
	defer j.Close()
	next := 0
	r := Reader{Dir: dir, Name: "log", Follow: true, Idle: func() error { return nil }}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r.Take = func(line Line) error {
		if string(line.Text) != strconv.Itoa(next) {
			return fmt.Errorf("%s, line %d is %s, want %d", line.File, line.Number, line.Text, next)
		}
		if next++; next == lines {
			stop()
		}
		return nil
	}
	followed := make(chan error)
	go func() { followed <- r.Read(ctx) }()
	for i := range lines {
		testkit.OK(t, j.Append(fmt.Appendln(nil, i)))
	}
	if err := <-followed; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}

	testkit.OK(t, j.Append([]byte("half a li")))
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "log-20000101T000000.000000000Z.jsonl"), []byte("before Since\n"), 0o600))
	next, r.Follow, r.Since = 0, false, time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	if testkit.OK(t, r.Read(t.Context())); next != lines {
		t.Errorf("read %d lines of %d", next, lines)
	}
}
