package oslo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Limits on a policy file.
const (
	MaxFileBytes = 4 << 20
	MaxRules     = 10_000
	maxNameBytes = 200
)

// entry is a rule as its file gives it.
type entry struct {
	name, check string
	line        int
	// inForce is false for a default that a sample shows in a comment.
	inForce bool
	notes
}

// notes is what a sample's comments say about the rule below them.
type notes struct{ methods, scopes []string }

// The lines of a sample that are not prose.
var (
	defaultLine = regexp.MustCompile(`^#"([^"]*)": "(.*)"$`)
	renamedLine = regexp.MustCompile(`^# "([^"]+)": "rule:([^"]+)"$`)
	routeLine   = regexp.MustCompile(`^# (\[?(?:'?(?:GET|HEAD|POST|PUT|PATCH|DELETE)'?(?:, )?)+\]?)  +\S`)
	scopeLine   = regexp.MustCompile(`^# Intended scope\(s\): (.+)$`)
	letters     = regexp.MustCompile(`[A-Za-z]+`)
)

// readFile returns the rules of a sample or a policy file, by name. As in a
// service, a rule in force overrides the default of its name, and that of a
// rule which was renamed from it.
func readFile(r io.Reader) (map[string]*entry, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("a policy file is limited to %d bytes", MaxFileBytes)
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	inForce, err := readMapping(text)
	if err != nil {
		return nil, err
	}
	f := file{rules: make(map[string]*entry), renamed: make(map[string]string)}
	for i, line := range strings.Split(string(text), "\n") {
		for ; len(inForce) > 0 && inForce[0].line <= i+1 && err == nil; inForce = inForce[1:] {
			err = f.add(inForce[0])
		}
		if err == nil {
			err = f.readComment(strings.TrimSpace(line), i+1)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if len(inForce) > 0 {
		return nil, errors.New("the file breaks its lines with a character other than CR or LF")
	}
	f.followRenames()
	return f.rules, nil
}

type file struct {
	rules   map[string]*entry
	renamed map[string]string // the old name, by the new
	pending notes
}

func (f *file) readComment(line string, number int) error {
	if m := defaultLine.FindStringSubmatch(line); m != nil {
		return f.add(entry{name: m[1], check: m[2], line: number})
	} else if strings.HasPrefix(line, `#"`) {
		return errors.New(`a default must be written #"NAME": "RULE", on one line`)
	} else if m := routeLine.FindStringSubmatch(line); m != nil {
		f.pending.methods = append(f.pending.methods, letters.FindAllString(m[1], -1)...)
	} else if m := scopeLine.FindStringSubmatch(line); m != nil {
		f.pending.scopes = letters.FindAllString(m[1], -1)
	} else if m := renamedLine.FindStringSubmatch(line); m != nil {
		f.renamed[m[2]] = m[1]
	}
	return nil
}

func (f *file) add(e entry) error {
	if err := iam.CheckID(e.name); err != nil {
		return fmt.Errorf("a rule's name %w", err)
	} else if len(e.name) > maxNameBytes || strings.ContainsFunc(e.name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the name %.80q is not up to %d ASCII characters without a space", e.name, maxNameBytes)
	}
	e.notes, f.pending = f.pending, notes{}
	switch first := f.rules[e.name]; {
	case first == nil && len(f.rules) == MaxRules:
		return fmt.Errorf("a policy file is limited to %d rules", MaxRules)
	case first == nil:
		f.rules[e.name] = &e
	case first.inForce == e.inForce && first.check != e.check:
		return fmt.Errorf("the rule %q disagrees with line %d: import one service at a time", e.name, first.line)
	case e.inForce:
		first.check, first.line, first.inForce = e.check, e.line, true
	case !e.inForce:
		first.notes = e.notes
	}
	return nil
}

func (f *file) followRenames() {
	overrides := make(map[*entry]*entry)
	for name, oldName := range f.renamed {
		if rule, old := f.rules[name], f.rules[oldName]; rule != nil && !rule.inForce && old != nil && old.inForce && old.check != "rule:"+name {
			overrides[rule] = old
		}
	}
	for rule, old := range overrides {
		rule.check, rule.line, rule.inForce = old.check, old.line, true
	}
}

// readMapping returns the rules that are in force, in order. JSON is YAML too.
func readMapping(text []byte) (rules []entry, _ error) {
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := dec.Decode(&document); errors.Is(err, io.EOF) {
			return rules, nil
		} else if load, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, fmt.Errorf("line %d: malformed YAML or JSON: %s", max(load.Mark.Line, 1), load.Message)
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" {
			continue
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: a policy file maps the names of rules to rules", root.Line)
		}
		for i := 0; i < len(root.Content); i += 2 {
			key, value := root.Content[i], root.Content[i+1]
			if value.Alias != nil {
				value = value.Alias
			}
			// An unquoted ! is an empty value to YAML, which would read as "anyone".
			if key.ShortTag() != "!!str" || value.ShortTag() != "!!str" || value.Value == "" && value.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) == 0 {
				return nil, fmt.Errorf("line %d: the rule %.80q must be text in quotes", key.Line, key.Value)
			}
			rules = append(rules, entry{name: key.Value, check: value.Value, line: key.Line, inForce: true})
		}
	}
}
