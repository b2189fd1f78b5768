package cli

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// field is one member of a JSON object.
type field struct {
	name  string
	value jsontext.Value
}

// fieldsIn returns the members of a well-formed object, in their order.
func fieldsIn(object jsontext.Value) (fields []field) {
	dec := jsontext.NewDecoder(bytes.NewReader(object))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		var f field
		err = cmp.Or(json.UnmarshalDecode(dec, &f.name), json.UnmarshalDecode(dec, &f.value))
		fields = append(fields, f)
	}
	return fields
}

// plain renders a JSON value on one line, for people.
func plain(value jsontext.Value) string {
	var parts []string
	switch value.Kind() {
	case 'n':
		return ""
	case '"':
		var text string
		_ = json.Unmarshal(value, &text) // it is a string
		if at, err := time.Parse(time.RFC3339, text); err == nil {
			return at.Format(time.RFC3339)
		} else if strings.HasPrefix(text, "data:image/") {
			return "(an image)"
		}
		return text
	case '[':
		var items []jsontext.Value
		_ = json.Unmarshal(value, &items) // it is an array
		for _, item := range items {
			parts = append(parts, plain(item))
		}
		return strings.Join(parts, ", ")
	case '{':
		if pin := new(spec.Pin); json.Unmarshal(value, pin, json.RejectUnknownMembers(true)) == nil && pin.Owner != "" {
			return pin.ID + "@" + pin.Version
		}
		for _, f := range fieldsIn(value) {
			parts = append(parts, f.name+"="+plain(f.value))
		}
		return strings.Join(parts, " ")
	}
	return string(value)
}

// brief shortens a cell of a table. --json has it whole.
func brief(text string) string {
	const width = 100
	if short, cut := attempt.Clip(strings.TrimSpace(text), width); cut {
		return short + "..."
	}
	return strings.TrimSpace(text)
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// words turns a field's name into words.
func words(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "$1 $2")) }

// printList prints an array of objects as a table. A column "a|b" shows a, or else b.
func printList(out io.Writer, columns []string, list jsontext.Value) error {
	var items []map[string]jsontext.Value
	if err := json.Unmarshal(list, &items); err != nil {
		return err
	}
	header, rows := make([]string, len(columns)), make([][]string, len(items))
	for i, column := range columns {
		names := strings.Split(column, "|")
		header[i] = strings.ToUpper(words(names[len(names)-1]))
		for row, item := range items {
			var cell string
			for _, name := range names {
				cell = cmp.Or(cell, plain(item[name]))
			}
			rows[row] = append(rows[row], brief(cell))
		}
	}
	return printTable(out, header, rows)
}

// printObject prints a field to a line. Objects within a field get a line each.
func printObject(out io.Writer, object jsontext.Value) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range fieldsIn(object) {
		lines := []string{plain(f.value)}
		var items []jsontext.Value
		if json.Unmarshal(f.value, &items) == nil && len(items) > 0 && items[0].Kind() == '{' {
			lines = nil
			for _, item := range items {
				lines = append(lines, plain(item))
			}
		} else if inner := fieldsIn(f.value); f.value.Kind() == '{' && len(inner) > 0 && inner[0].value.Kind() == '{' {
			lines = nil
			for _, item := range inner {
				lines = append(lines, item.name+" "+plain(item.value))
			}
		}
		for name := words(f.name); len(lines) > 0; name, lines = "", lines[1:] {
			fmt.Fprintf(table, "%s\t%s\n", name, cmp.Or(printable(lines[0]), "-"))
		}
	}
	return table.Flush()
}
