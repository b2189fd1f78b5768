package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

const (
	maxPatternBytes = 2048
	// maxUnicodeClasses bounds those in a dataset's patterns. Each takes as long to read as a kilobyte of anything else.
	maxUnicodeClasses = 100_000
)

// Pattern returns the regular expression that a case's expected value stands for.
func (g *Grader) Pattern(expected string) string {
	if g.IgnoreCase {
		return "(?i)" + expected
	}
	return expected
}

var patternFlags = regexp.MustCompile(`\(\?[imsU-]+[:)]`)

// checkPattern only parses, since compiling writes out each repetition. It puts another flag in the
// place of i, which makes no pattern more or less valid, and has each range read letter by letter.
func checkPattern(expected string) error {
	if len(expected) > maxPatternBytes {
		return fmt.Errorf("expected is a regular expression of over %d bytes", maxPatternBytes)
	}
	unfolded := patternFlags.ReplaceAllStringFunc(expected, func(flags string) string { return strings.ReplaceAll(flags, "i", "m") })
	if _, err := syntax.Parse(unfolded, syntax.Perl); err != nil {
		return fmt.Errorf("expected: %w", err)
	}
	return nil
}

// checkClasses refuses a dataset whose patterns would take too long to check.
func (d Dataset) checkClasses() error {
	classes := 0
	for _, c := range d.Cases {
		if grader := cmp.Or(c.Grader, d.Grader); grader != nil && grader.Kind == Regex && c.Expected != nil {
			classes += strings.Count(*c.Expected, `\p`) + strings.Count(*c.Expected, `\P`)
		}
	}
	if classes > maxUnicodeClasses {
		return fmt.Errorf(`the regular expressions are over the limit of %d classes such as \pL`, maxUnicodeClasses)
	}
	return nil
}
