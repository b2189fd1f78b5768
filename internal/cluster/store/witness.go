package store

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Pebble takes a write-ahead log or a manifest that ends early, or ends badly,
// for one that a crash cut short, and opens without what it held. So a file
// beside them says how much of each was synced, and its checksum.
//
// It is written after each sync and is not synced itself, so it may say too
// little, and never too much. One that cannot be read says nothing.

const witnessFile = "SYNCED"

// witnessed is the names of the two kinds of file.
var witnessed = [...]string{"%06d.log", "MANIFEST-%06d"}

const writeAheadLog = 0

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// extent is the start of a file. Its number is zero if the file is not of a witnessed kind.
type extent struct {
	kind           int
	number, length uint64
	sum            uint32
}

func extentOf(path string) extent {
	for kind, pattern := range witnessed {
		var number uint64
		// Sscanf reads a width as a limit, and numbers may outgrow six digits.
		if _, err := fmt.Sscanf(filepath.Base(path), strings.Replace(pattern, "06", "", 1), &number); err == nil {
			return extent{kind: kind, number: number}
		}
	}
	return extent{}
}

func (e *extent) add(p []byte) {
	if e.number != 0 {
		e.length, e.sum = e.length+uint64(len(p)), crc32.Update(e.sum, castagnoli, p)
	}
}

// verify returns an error unless the file still starts so, or a later one has taken its place.
func (e extent) verify(dir string, names []string) error {
	if e.length == 0 {
		return nil
	}
	name := fmt.Sprintf(witnessed[e.kind], e.number)
	file, err := os.Open(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(names, func(other string) bool {
		later := extentOf(other)
		return later.kind == e.kind && later.number > e.number
	}) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.New(castagnoli)
	switch n, err := io.Copy(sum, io.LimitReader(file, int64(e.length))); {
	case err != nil:
		return err
	case uint64(n) < e.length:
		return fmt.Errorf("%s has %d bytes, and had %d", name, n, e.length)
	case sum.Sum32() != e.sum:
		return fmt.Errorf("%s no longer holds what was written to it", name)
	}
	return nil
}

// extents is the latest file of each kind.
type extents [len(witnessed)]extent

func (all extents) encode() []byte {
	b := numbers(format)
	for _, e := range all {
		b = append(b, numbers(e.number, e.length, uint64(e.sum))...)
	}
	return append(b, numbers(uint64(crc32.Checksum(b, castagnoli)))...)
}

func readWitness(dir string) (all extents) {
	data, _ := os.ReadFile(filepath.Join(dir, witnessFile))
	text := string(data)
	for kind := range all {
		all[kind] = extent{kind, number(text, 3*kind+1), number(text, 3*kind+2), uint32(number(text, 3*kind+3))}
	}
	if string(all.encode()) != text {
		return extents{}
	}
	return all
}

type witness struct {
	file *os.File

	mu     sync.Mutex
	latest extents
}

// openWitness carries on from extents that have been verified.
func openWitness(dir string, latest extents) (*witness, error) {
	file, err := os.OpenFile(filepath.Join(dir, witnessFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Pebble may delete the log that it replays before it begins another.
	latest[writeAheadLog] = extent{}
	w, data := &witness{file: file, latest: latest}, latest.encode()
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Truncate(int64(len(data))), file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return w, nil
}

// begin notes an empty file durably, since after a crash it may have the name of an earlier one.
func (w *witness) begin(e extent) error {
	if e.number == 0 {
		return nil
	}
	w.note(e)
	return w.file.Sync()
}

func (w *witness) note(e extent) {
	if e.number == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest[e.kind] = e
	_, _ = w.file.WriteAt(w.latest.encode(), 0) // what it said before is still true
}
