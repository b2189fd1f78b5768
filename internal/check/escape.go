package check

import "github.com/go-json-experiment/json/jsontext"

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
	rest := s
	for len(rest) >= 8 && special[rest[0]]|special[rest[1]]|special[rest[2]]|special[rest[3]]|
		special[rest[4]]|special[rest[5]]|special[rest[6]]|special[rest[7]] == 0 {
		rest = rest[8:]
	}
	for rest != "" && special[rest[0]] == 0 {
		rest = rest[1:]
	}
	return len(s) - len(rest)
}

var special = func() (table [256]byte) {
	for c := range table {
		if c < ' ' || c >= 0x7f || c == '"' || c == '\\' {
			table[c] = 1
		}
	}
	return table
}()
