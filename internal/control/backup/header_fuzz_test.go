package backup

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func FuzzHeader(f *testing.F) {
	f.Add(`{"corbel_backup":2,"taken_at":"2026-01-02T03:04:05Z","groups":2,"content":true}`)
	f.Add(`{"corbel_backup":1,"groups":1}`)
	f.Add(`{"corbel_backup":3,"groups":3}`)
	f.Add(`{"corbel_backup":-1,"groups":1}`)
	var stream bytes.Buffer
	out := s2.NewWriter(&stream)
	testkit.Must(io.WriteString(out, "states"))
	testkit.OK(f, out.Close())
	f.Fuzz(func(t *testing.T, line string) {
		h, states, err := readHeader(strings.NewReader(line + "\n" + stream.String()))
		if err != nil {
			return
		}
		if h.Format < 1 || h.Format > format || h.Groups < 1 || h.Groups > 2 {
			t.Fatalf("took %+v", h)
		}
		if got, err := io.ReadAll(states); !strings.Contains(line, "\n") && (err != nil || string(got) != "states") {
			t.Fatalf("after %q come %q, %v", line, got, err)
		}
	})
}
