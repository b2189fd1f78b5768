package casefile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// separators is those that spreadsheets save with.
const separators = ",;\t|"

// separatorLine is how Excel is told a file's separator.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([,;\t|])"?\r?\n`)

func blank(row []string) bool { return strings.TrimSpace(strings.Join(row, "")) == "" }

// header finds the separator, which is the one that gives the header the
// columns that are wanted, and returns a reader of the rows below.
func (f *File) header(text []byte, asked Columns) (rows *csv.Reader, names []string, err error) {
	candidates := separators
	if match := separatorLine.FindSubmatch(text); match != nil {
		candidates, text = string(match[1]), text[len(match[0])-1:] // its line still counts
	}
	widest := -1
	for _, separator := range candidates {
		rows = csv.NewReader(bytes.NewReader(text))
		rows.Comma, rows.FieldsPerRecord = separator, -1
		var failed error
		for names = nil; failed == nil && blank(names); {
			names, failed = rows.Read()
		}
		if failed == nil {
			if failed = f.choose(names, asked); failed == nil {
				return rows, names, nil
			}
		}
		if len(names) > widest {
			widest, err = len(names), failed
		}
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the file is empty")
	}
	return nil, nil, explainCSV(err)
}

func explainCSV(err error) error {
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return fmt.Errorf(`line %d: a quote is out of place: put a cell that holds one in quotes, and write it "" there`, parse.StartLine)
	}
	return err
}

func readCSV(f *File, text []byte, asked Columns) error {
	rows, names, err := f.header(text, asked)
	if err != nil {
		return err
	}
	place := func(name string) int {
		return slices.IndexFunc(names, func(other string) bool { return name != "" && other == name })
	}
	id, task, expected := place(f.Used.ID), place(f.Used.Task), place(f.Used.Expected)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainCSV(err)
		}
		if blank(row) {
			continue
		}
		line, _ := rows.FieldPos(0)
		if len(row) > len(names) && !blank(row[len(names):]) {
			return fmt.Errorf("line %d has %d cells, and the header has %d: put a cell that holds %q in quotes", line, len(row), len(names), rows.Comma)
		}
		cell := func(i int) string {
			if i < 0 || i >= len(row) {
				return ""
			}
			return row[i]
		}
		var want *string
		if strings.TrimSpace(cell(expected)) != "" {
			want = new(cell(expected))
		}
		if err := f.add(line, cell(id), cell(task), want); err != nil {
			return err
		}
	}
}
