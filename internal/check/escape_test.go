package check

import (
	"strings"
	"testing"
)

func TestPlainPrefixStopsAtTheFirstSpecialByte(t *testing.T) {
	for c := range 256 {
		special := c < ' ' || c >= 0x80 || c == '"' || c == '\\'
		for at := range 20 {
			for _, around := range []string{" ", "!", "#", "]", "\x7f"} {
				text := strings.Repeat(around, at) + string([]byte{byte(c)}) + strings.Repeat(around, 19-at)
				want := len(text)
				if special {
					want = at
				}
				if got := plainPrefix(text + "\x00"); got != want {
					t.Fatalf("%q: got %d, want %d", text, got, want)
				}
			}
		}
	}
}
