package apply

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Read adds the records of one file: JSON Lines, a JSON array or YAML. name
// appears in messages and may be empty. The format follows from the name's
// extension, else from the media type, else from whether the text opens with
// a bracket.
//
// It returns an error if r fails. What is wrong with the text is reported by Plan.
func (b *Batch) Read(name, mediaType string, r io.Reader) error {
	b.files = append(b.files, name)
	file := int32(len(b.files))
	input := &failureNoter{Reader: r}
	text := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), 1<<10)
	if isYAML(name, mediaType, text) {
		b.readYAML(text, file)
	} else {
		b.readJSON(text, file)
	}
	return input.err
}

func isYAML(name, mediaType string, text *bufio.Reader) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml":
		return true
	case ".json", ".jsonl", ".ndjson":
		return false
	}
	head, _ := text.Peek(text.Size()) // an error comes again with the next read
	head = bytes.TrimSpace(head)
	return strings.HasSuffix(mediaType, "yaml") || len(head) > 0 && head[0] != '{' && head[0] != '['
}

// failureNoter tells a failure of the input from a fault in its text.
type failureNoter struct {
	io.Reader
	err error
}

func (f *failureNoter) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

var errRecordTooLarge = fmt.Errorf("a record is over the limit of %d bytes", MaxRecordBytes)

// readJSON takes any run of records and arrays of records, however they are laid out in lines.
func (b *Batch) readJSON(r io.Reader, file int32) {
	lines := &lineCounter{Reader: r, line: 1}
	dec := jsontext.NewDecoder(lines, jsontext.AllowDuplicateNames(true)) // each record is checked again, strictly
	for b.tooLarge == nil {
		var err error
		if kind := dec.PeekKind(); kind == '[' && dec.StackDepth() == 0 || kind == ']' {
			_, err = dec.ReadToken()
		} else if record, failed := dec.ReadValue(); failed == nil {
			b.addJSON(record, origin{file, lines.at(dec.InputOffset() - int64(len(record)))})
		} else {
			err = failed
		}
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			// Name the line where the record starts: one that is cut short is
			// noticed only on the line after.
			unread := dec.UnreadBuffer()
			gap := len(unread) - len(bytes.TrimLeft(unread, ", \t\r\n"))
			if errors.Is(err, errRecordTooLarge) {
				err = errRecordTooLarge
			}
			b.faults.add(origin{file, lines.at(dec.InputOffset() + int64(gap))}, iam.ExplainJSON(err))
			return
		}
	}
}

// lineCounter turns offsets into lines, and stops a decoder that reads on and
// on without finishing a record.
type lineCounter struct {
	io.Reader
	read, asked int64
	breaks      []int64 // the offsets of the newlines past asked
	line        int32
}

func (l *lineCounter) Read(p []byte) (int, error) {
	// The decoder holds two records, and may read as much again ahead.
	if l.read-l.asked > 8*MaxRecordBytes {
		return 0, errRecordTooLarge
	}
	n, err := l.Reader.Read(p)
	for line := range bytes.Lines(p[:n]) {
		if l.read += int64(len(line)); line[len(line)-1] == '\n' {
			l.breaks = append(l.breaks, l.read-1)
		}
	}
	return n, err
}

// at returns the line of an offset. Offsets must not decrease.
func (l *lineCounter) at(offset int64) int32 {
	for l.asked = offset; len(l.breaks) > 0 && l.breaks[0] < offset; l.breaks = l.breaks[1:] {
		l.line++
	}
	return l.line
}
