package job

import (
	"errors"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxFrames is room for at least 200 levels of nesting. A level takes two bytes to send, and up to 10 KB of stack to read.
const maxFrames = 4000

var errTooDeep = errors.New("the command is nested far more than the limit of 200 deep")

// shallow is text that can be read only from a short stack. The parser has no limit of its own, but reads as it descends.
type shallow struct{ text *strings.Reader }

func (s shallow) Read(p []byte) (int, error) {
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return s.text.Read(p)
}

func parse(line string) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(syntax.LangPOSIX), syntax.KeepComments(true)).Parse(shallow{strings.NewReader(line)}, "")
}
