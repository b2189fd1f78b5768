package check

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"math/bits"
	"unicode/utf8"
)

// appendEscaped appends s as the inside of a JSON string.
func appendEscaped(b []byte, s string) []byte {
	if plainPrefix(s) == len(s) {
		return append(b, s...)
	}
	quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
	return append(b, quoted[1:len(quoted)-1]...)
}

// plainPrefix returns how many bytes s begins with that JSON never needs escaped or checked.
func plainPrefix(s string) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	rest := s
	for ; len(rest) >= 8; rest = rest[8:] {
		// Each term sets the high bit of the first byte that it is after, and of none before.
		w := binary.LittleEndian.Uint64([]byte(rest[:8]))
		if special := (w | (w - ' '*ones) | ((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones)) & highs; special != 0 {
			return len(s) - len(rest) + bits.TrailingZeros64(special)/8
		}
	}
	for rest != "" && rest[0] >= ' ' && rest[0] < utf8.RuneSelf && rest[0] != '"' && rest[0] != '\\' {
		rest = rest[1:]
	}
	return len(s) - len(rest)
}
