package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func open(t *testing.T, dir string, maxBytes int64, removed *int64) *Journal {
	j := testkit.Must(Open(Config{Dir: dir, Name: "log", MaxBytes: maxBytes, MaxAge: time.Hour, Log: testkit.Quiet, OnRemove: func(n int64) { *removed += n }}))
	t.Cleanup(func() { testkit.OK(t, j.Close()) })
	return j
}

// content returns every file's lines, oldest first.
func content(dir string) (text string, files int) {
	paths := testkit.Must(filepath.Glob(filepath.Join(dir, "log*.jsonl")))
	for _, path := range paths {
		text += string(testkit.Must(os.ReadFile(path)))
	}
	return text, len(paths)
}

func TestConcurrentLinesAllArriveWholeAcrossRotations(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, 16*1000, new(int64))
	var want []string
	for i := range 4000 {
		want = append(want, fmt.Sprintf("line %04d\n", i))
	}
	var writers sync.WaitGroup
	for lines := range slices.Chunk(want, 250) {
		writers.Go(func() {
			for _, line := range lines {
				if err := j.Append([]byte(line)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	text, files := content(dir)
	if got := slices.Sorted(strings.Lines(text)); !slices.Equal(got, want) || files < 40 {
		t.Errorf("%d lines in %d files", len(got), files)
	}
}

func TestAHalfWrittenLineIsDropped(t *testing.T) {
	for before, want := range map[string]string{"a\nb": "a\nc\n", "b": "c\n", "a\n" + strings.Repeat("b", 200_000): "a\nc\n", "a\n": "a\nc\n"} {
		dir := t.TempDir()
		testkit.OK(t, os.WriteFile(filepath.Join(dir, "log.jsonl"), []byte(before), 0o600))
		testkit.OK(t, open(t, dir, 1<<20, new(int64)).Append([]byte("c\n")))
		if got, _ := content(dir); got != want {
			t.Errorf("got %.20q, want %q", got, want)
		}
	}
}

func TestRetentionRemovesTheOldestAndCountsIt(t *testing.T) {
	dir, removed := t.TempDir(), int64(0)
	j := open(t, dir, 1600, &removed)
	for i := range 500 {
		testkit.OK(t, j.Append(fmt.Appendf(nil, "line %04d\n", i)))
	}
	j.upkeep(time.Now())
	text, _ := content(dir)
	if len(text) != 1600 || removed != 3400 || !strings.HasPrefix(text, "line 0340\n") {
		t.Errorf("%d bytes are kept and %d removed, from %.10q", len(text), removed, text)
	}
	for range 2 { // the first rotates the present file
		j.upkeep(time.Now().Add(2 * time.Hour))
	}
	if text, _ := content(dir); text != "" || removed != 5000 {
		t.Errorf("past their age, %d bytes are kept and %d removed", len(text), removed)
	}
}

func TestAFileThatWasRemovedIsMadeAgain(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, 1<<20, new(int64))
	testkit.OK(t, os.Remove(j.path()))
	j.upkeep(time.Now())
	testkit.OK(t, j.Append([]byte("a\n")))
	if got, _ := content(dir); got != "a\n" {
		t.Errorf("got %q", got)
	}
}

func TestFilesKeepTheirOrderAfterTheClockGoesBack(t *testing.T) {
	dir := t.TempDir()
	ahead := "log-" + time.Now().Add(time.Hour).UTC().Format(stampLayout) + extension
	testkit.OK(t, os.WriteFile(filepath.Join(dir, ahead), []byte("first\n"), 0o600))
	j := open(t, dir, 16*10, new(int64))
	for _, line := range []string{"second\n", "third\n"} {
		testkit.OK(t, j.Append([]byte(line)))
	}
	if got, files := content(dir); got != "first\nsecond\nthird\n" || files != 3 {
		t.Errorf("got %q in %d files", got, files)
	}
}

func BenchmarkAppend(b *testing.B) {
	j := testkit.Must(Open(Config{Dir: b.TempDir(), Name: "log", MaxBytes: 1 << 40, Log: testkit.Quiet}))
	defer j.Close()
	line := []byte(strings.Repeat("x", 399) + "\n")
	for b.Loop() {
		testkit.OK(b, j.Append(line))
	}
}
