package eval

import (
	"errors"
	"strconv"
	"strings"
	"testing"
)

// A cell is the text itself, or that behind an apostrophe, and a spreadsheet finds no formula at its start.
func FuzzCell(f *testing.F) {
	for _, text := range []string{"=1+1", " @SUM(A1)", "-1.5", "-1+1", "\tx", "plain"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := cell(text)
		start := strings.TrimLeft(got, " \t\r\n")
		_, notNumber := strconv.ParseFloat(strings.TrimSpace(got), 64)
		if got != text && got != "'"+text || strings.IndexAny(start, "=+-@") == 0 && errors.Is(notNumber, strconv.ErrSyntax) {
			t.Errorf("%q becomes %q", text, got)
		}
	})
}
