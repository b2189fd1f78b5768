// Package casefile reads a dataset's cases from CSV or JSON Lines, as people save them.
package casefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// Options says how to read a file.
type Options struct {
	Format   string `json:"format,omitzero" enum:"auto,csv,jsonl" default:"auto" doc:"csv or jsonl; by default jsonl if it starts with a bracket."`
	Encoding string `json:"encoding,omitzero" maxLength:"40" doc:"Such as windows-1252; by default UTF-8, or what a byte order mark says."`
	Columns  `embed:""`
}

// Columns names the columns of a file, or the fields of its objects. Case does not matter.
type Columns struct {
	ID       string `json:"idColumn,omitzero" name:"id-column" doc:"By default id; with no such column, cases are numbered."`
	Task     string `json:"taskColumn,omitzero" name:"task-column" doc:"By default task, input, question or prompt."`
	Expected string `json:"expectedColumn,omitzero" name:"expected-column" doc:"By default expected, answer, target or output."`
}

// File is what a file held.
type File struct {
	Cases []spec.Case
	// Lines has the line on which each case starts.
	Lines []int
	// Used is the columns that were read, and Ignored the rest.
	Used    Columns
	Ignored []string
}

// Read reads a file. Its errors are for the file's author.
func Read(data []byte, o Options) (*File, error) {
	var decoder transform.Transformer = transform.Nop
	if o.Encoding != "" {
		named, err := htmlindex.Get(o.Encoding)
		if err != nil {
			return nil, fmt.Errorf("there is no encoding %q", o.Encoding)
		}
		decoder = named.NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(decoder), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8 text: save it as CSV UTF-8, or name its encoding, such as windows-1252")
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	read := readCSV
	if start := bytes.TrimSpace(text); o.Format == "jsonl" || o.Format != "csv" && len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		read = readJSON
	}
	f := new(File)
	if err := read(f, text, o.Columns); err != nil {
		return nil, err
	}
	if len(f.Cases) == 0 {
		return nil, errors.New("the file holds no cases")
	}
	return f, nil
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// choose sets Used and Ignored from the names that a file has.
func (f *File) choose(names []string, asked Columns) (err error) {
	// A column that is named for one role is not guessed for another.
	named := []string{fold(asked.ID), fold(asked.Task), fold(asked.Expected)}
	find := func(role, asked string, usual ...string) string {
		names := names
		if asked != "" {
			usual = []string{fold(asked)}
		} else {
			names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(named, fold(name)) })
		}
		found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return fold(name) != usual[0] })
		if len(found) == 0 {
			found = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(usual, fold(name)) })
		}
		switch {
		case len(found) == 1:
			return found[0]
		case len(found) > 1:
			err = cmp.Or(err, fmt.Errorf("each of the columns %.200q could be the %s: name one as the %[2]s column, or rename them", found, role))
		case asked != "" || role == "task":
			err = cmp.Or(err, fmt.Errorf("no column is called %s: name the %s column, among %.100q", strings.Join(usual, " or "), role, names[:min(len(names), 20)]))
		}
		return ""
	}
	f.Used = Columns{
		Task:     find("task", asked.Task, "task", "input", "question", "prompt"),
		ID:       find("id", asked.ID, "id"),
		Expected: find("expected", asked.Expected, "expected", "answer", "target", "output", "expected_output", "expected output"),
	}
	f.Ignored = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return fold(name) == "" || name == f.Used.ID || name == f.Used.Task || name == f.Used.Expected
	})
	return err
}

// add adds a case. With no column of ids, it gets its number.
func (f *File) add(line int, id, task string, expected *string) error {
	if len(f.Cases) == spec.MaxCases {
		return fmt.Errorf("the file holds more than %d cases", spec.MaxCases)
	}
	if f.Used.ID == "" {
		id = strconv.Itoa(len(f.Cases) + 1)
	}
	f.Cases, f.Lines = append(f.Cases, spec.Case{ID: strings.TrimSpace(id), Task: task, Expected: expected}), append(f.Lines, line)
	return nil
}
