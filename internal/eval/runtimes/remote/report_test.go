package remote

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

// A report gives back what was put in it, and no part of one passes for the whole.
func FuzzReport(f *testing.F) {
	f.Add([]byte("output"), []byte("log"), uint8(3), "a banner\n")
	f.Fuzz(func(t *testing.T, output, log []byte, status uint8, banner string) {
		if parseReport(banner); strings.Contains(banner, reportMark) {
			return
		}
		encode := base64.StdEncoding.EncodeToString
		printed := fmt.Sprintf("%s%s%d 1 %d false\n%s\n:\n%s\n:", banner, reportMark, status, len(log), encode(output), encode(log))
		if end, whole := parseReport(printed + "\n"); !whole || end.ExitCode != int(status) || !bytes.Equal(end.Output, output) || !bytes.Equal(end.Log, log) {
			t.Fatalf("%q reads as %+v", printed, end)
		}
		for cut := range printed {
			if _, whole := parseReport(printed[:cut]); whole {
				t.Fatalf("%q passes for whole", printed[:cut])
			}
		}
	})
}
