package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
)

func say(out io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintf(out, format+"\n", args...)
	return err
}

func printJSON[T any](out io.Writer, value T) error {
	line, err := json.Marshal(value, json.Deterministic(true))
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}

// printable keeps stored text from sending control sequences to a terminal.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}
