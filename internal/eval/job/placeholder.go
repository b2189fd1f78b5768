package job

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const namePattern = `[A-Za-z][A-Za-z0-9_.-]*`

var placeholderPattern = regexp.MustCompile(`\{\{ *(` + namePattern + `) *\}\}`)

// CheckCommand says why a line for sh -c is malformed, uses a placeholder that
// is not among names, or has one where it could not be one word of data.
func CheckCommand(line string, names ...string) error {
	_, _, err := bind(line, names)
	return err
}

// valueVariable names the shell variable that holds the value of names[index].
func valueVariable(index int) string { return "CORBEL_VALUE_" + strconv.Itoa(index) }

// bind turns each placeholder into a reference to its variable, quoted to suit its place, and
// returns the names that line uses. No value enters the line, so even where a shell
// reads the line otherwise than the parser does, a value cannot become a command.
func bind(line string, names []string) (bound string, used []string, err error) {
	switch {
	case strings.TrimSpace(line) == "":
		return "", nil, errors.New("the command is empty")
	case strings.Contains(line, "\x00"):
		return "", nil, errors.New("the command holds a NUL byte")
	case len(line) > maxLineBytes:
		return "", nil, fmt.Errorf("the command is longer than %d KiB", maxLineBytes>>10)
	}
	// A mark is plain text wherever it stands, and cannot be part of a name.
	marks := marks("," + rand.Text()[:12])
	marked := placeholderPattern.ReplaceAllStringFunc(line, func(placeholder string) string {
		used = append(used, strings.Trim(placeholder, "{ }"))
		return marks.nth(len(used) - 1)
	})
	for _, name := range used {
		if !slices.Contains(names, name) {
			return "", nil, unknownPlaceholder(name, names)
		}
	}
	file, err := parse(marked)
	if errors.Is(err, errTooDeep) {
		return "", nil, err
	} else if err != nil {
		return "", nil, whyMalformed(line)
	}
	places := marks.locate(file)
	var references []string
	for i, name := range used {
		place := places[i]
		if place.quoting == refused {
			return "", nil, fmt.Errorf("{{%s}} cannot be one word of data %s", name, place.why())
		}
		references = append(references, marks.nth(i), place.quoting.around("${"+valueVariable(slices.Index(names, name))+"}"))
	}
	bound = strings.NewReplacer(references...).Replace(unquoteDocuments(marked, places))
	if len(bound) > MaxWordBytes {
		return "", nil, errors.New("the command has too many placeholders")
	}
	return bound, used, nil
}

func unknownPlaceholder(name string, names []string) error {
	if len(names) == 0 {
		return fmt.Errorf("unknown placeholder {{%s}}: this command takes none", name)
	}
	return fmt.Errorf("unknown placeholder {{%s}}: this command takes {{%s}}", name, strings.Join(names, "}}, {{"))
}

// whyMalformed tells a fault in the line itself, at its own column, from a placeholder that is out of place.
func whyMalformed(line string) error {
	asName := func(placeholder string) string { return strings.Repeat("_", len(placeholder)) }
	if _, err := parse(placeholderPattern.ReplaceAllStringFunc(line, asName)); err != nil {
		return fmt.Errorf("the command is not valid POSIX sh: %w", err)
	}
	return errors.New("a placeholder cannot be one word of data inside $((...)) or ${...}, or as a name")
}
