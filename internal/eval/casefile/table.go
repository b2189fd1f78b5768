package casefile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
)

// maxCells is the width of a spreadsheet. An empty cell takes one byte to send, and forty to read.
const maxCells = 16_384

// table is a reader of CSV, with the text that it reads.
type table struct {
	*csv.Reader
	text []byte
}

// next returns the next row that is not blank.
func (t table) next() (row []string, err error) {
	for err == nil && blank(row) {
		if start := t.InputOffset(); tooWide(t.text[start:], byte(t.Comma)) {
			return nil, fmt.Errorf("line %d is over the limit of %d cells", 1+bytes.Count(t.text[:start], []byte("\n")), maxCells)
		}
		row, err = t.Read()
	}
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		err = fmt.Errorf(`line %d: a quote is out of place: put a cell that holds one in quotes, and write it "" there`, parse.StartLine)
	}
	return row, err
}

// tooWide reports whether the first row of text has more than maxCells.
func tooWide(text []byte, separator byte) bool {
	cells, quoted, closed := 1, false, false
	text = bytes.TrimLeft(text, "\r\n")
	for i, start := 0, 0; i < len(text) && cells <= maxCells; i++ {
		switch c := text[i]; {
		case c == '"' && !quoted && !closed && len(bytes.TrimSpace(text[start:i])) > 0:
			return false // the reader stops at a stray quote
		case c == '"':
			quoted, closed = !quoted, true
		case quoted:
		case c == separator:
			cells, start, closed = cells+1, i+1, false
		case c == '\n':
			return false
		}
	}
	return cells > maxCells
}
