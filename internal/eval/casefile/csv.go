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

// maxTitleRows is how many rows may stand above the header.
const maxTitleRows = 10

// header finds the row and the separator that give the columns that are wanted, and
// returns a reader of the rows below. Its error is about the widest row that it tried.
func (f *File) header(text []byte, asked Columns) (table, []string, error) {
	candidates := separators
	if match := separatorLine.FindSubmatch(text); match != nil {
		candidates, text = string(match[1]), text[len(match[0])-1:] // its line still counts
	}
	widest, fault := -1, errors.New("the file is empty")
	for _, separator := range candidates {
		rows := table{csv.NewReader(bytes.NewReader(text)), text}
		rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
		for above := 0; above <= maxTitleRows; above++ {
			start := rows.InputOffset()
			names, err := rows.next()
			if errors.Is(err, io.EOF) {
				break
			} else if err == nil {
				err = f.choose(names, asked)
			}
			// Further down, one cell that reads "question" is more likely a case.
			if err == nil && (above == 0 || f.Used.ID != "" || f.Used.Expected != "") {
				// Spaces are part of a cell, unless the header has them after its separators.
				rows.TrimLeadingSpace = rows.TrimLeadingSpace && bytes.Contains(text[start:rows.InputOffset()], []byte{byte(separator), ' '})
				return rows, names, nil
			} else if err != nil && len(names) > widest {
				widest, fault = len(names), err
			}
		}
	}
	return table{}, nil, fault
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
		row, err := rows.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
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
