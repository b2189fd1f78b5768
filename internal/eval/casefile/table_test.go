package casefile

import (
	"encoding/csv"
	"strings"
	"testing"
)

// However its start is quoted, a row is refused for its width if the reader would find too many cells, and never if it would find fewer.
func FuzzWidth(f *testing.F) {
	for _, start := range []string{"a,b", `"a`, `"a""b",`, ` "a`, `5" disk`, "\r\n\n", "a\n", "\"a\nb\""} {
		f.Add(start, true)
	}
	tail := strings.Repeat(",", maxCells) + `"`
	f.Fuzz(func(t *testing.T, start string, trim bool) {
		for _, text := range []string{start + tail, start + tail + `"`} {
			rows := csv.NewReader(strings.NewReader(text))
			rows.TrimLeadingSpace = trim
			row, err := rows.Read()
			if refused := tooWide([]byte(text), ','); len(row) > maxCells && !refused || refused && err == nil && len(row) <= maxCells && !blank(row) {
				t.Errorf("%q starts a row of %d cells; refused: %t", start, len(row), refused)
			}
		}
	})
}
