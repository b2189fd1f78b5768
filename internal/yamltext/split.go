package yamltext

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"
)

// pieceBytes is the size from which a piece ends where it next can.
const pieceBytes = 64 << 10

// piece is a part of a file that is YAML by itself.
type piece struct {
	text       []byte
	linesAbove int
}

// split cuts text between documents, and between the items of a document that is a list written
// with dashes. The library holds a document whole, in 35 to 600 times its size.
//
// Whatever is inside an item is indented further than its dash. A quote or a bracket that breaks
// that rule is left open at the end of its piece, and so is an error.
func split(text []byte, minBytes, maxBytes int, take func(piece) error) error {
	var cuts cutter
	var start, lastCut, at position
	for line := range lines(text) {
		if cuts.before(line) {
			if lastCut = at; at.offset-start.offset >= minBytes {
				if err := take(piece{text[start.offset:at.offset], start.line}); err != nil {
					return err
				}
				start = at
			}
		}
		if at = (position{at.offset + len(line), at.line + 1}); at.offset-lastCut.offset > maxBytes {
			return &Fault{lastCut.line + 1, fmt.Errorf(`an item of a list, or a document that is no list written with "- ", is over the limit of %d bytes`, maxBytes)}
		}
	}
	return take(piece{text[start.offset:], start.line})
}

// breaks is what the library takes for the end of a line.
const breaks = "\n\r\u0085\u2028\u2029"

func lines(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(text) > 0 {
			end := bytes.IndexAny(text, breaks)
			switch {
			case end < 0:
				end = len(text)
			case bytes.HasPrefix(text[end:], []byte("\r\n")):
				end += 2
			default:
				_, size := utf8.DecodeRune(text[end:])
				end += size
			}
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}

type position struct{ offset, line int }

// cutter follows a file from line to line.
type cutter struct {
	// begun is set once the document has content, and list if that began with a dash, after indent spaces.
	begun, list bool
	indent      int
	// directed is set between a directive and the start of its document.
	directed bool
}

// before reports whether a piece may end before the next line.
func (c *cutter) before(line []byte) bool {
	text := bytes.TrimLeft(line, " ")
	indent, directed := len(line)-len(text), c.directed
	switch {
	case isBlank(text):
		return false
	case line[0] == '%': // a directive, or else more of a scalar
		*c = cutter{directed: true}
		return false
	case opensWith(line, "---"):
		*c = cutter{begun: !isBlank(line[3:])}
		return !directed
	case opensWith(line, "..."):
		*c = cutter{}
		return false
	case !c.begun:
		*c = cutter{begun: true, list: opensWith(text, "-"), indent: indent}
		return false
	}
	return c.list && indent == c.indent && opensWith(text, "-")
}

func isBlank(text []byte) bool {
	text = bytes.TrimLeft(text, " \t"+breaks)
	return len(text) == 0 || text[0] == '#'
}

func opensWith(line []byte, mark string) bool {
	rest, found := bytes.CutPrefix(line, []byte(mark))
	next, _ := utf8.DecodeRune(rest)
	return found && (len(rest) == 0 || strings.ContainsRune(" \t"+breaks, next))
}
