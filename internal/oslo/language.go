package oslo

import (
	"errors"
	"fmt"
	"strings"
)

// Limits on one rule.
const (
	maxCheckBytes = 16 << 10
	// maxDepth bounds parentheses and "not" in a rule, and a chain of references.
	maxDepth = 32
)

// expression is a parsed rule: all of its parts, any of them, or one check.
type expression struct {
	all, negated bool
	parts        []expression
	// check is "kind:match", or empty. With neither it nor parts, all is the value.
	check string
}

// parse reads oslo.policy's rule language, in which "not" binds tightest and
// "or" loosest.
func parse(text string) (expression, error) {
	if text == "" {
		return expression{all: true}, nil
	} else if len(text) > maxCheckBytes {
		return expression{}, fmt.Errorf("is longer than %d bytes", maxCheckBytes)
	}
	p := parser{tokens: tokenize(text)}
	e, err := p.list("or", 0)
	if err == nil && len(p.tokens) > 0 {
		err = fmt.Errorf("has %.80q where it should end", p.tokens[0])
	}
	return e, err
}

// tokenize splits at spaces. A parenthesis counts only at the ends of a word,
// since a check such as project_id:%(project_id)s has some of its own.
func tokenize(text string) (tokens []string) {
	for word := range strings.FieldsSeq(text) {
		for ; strings.HasPrefix(word, "("); word = word[1:] {
			tokens = append(tokens, "(")
		}
		core := strings.TrimRight(word, ")")
		if core != "" {
			tokens = append(tokens, core)
		}
		for range len(word) - len(core) {
			tokens = append(tokens, ")")
		}
	}
	return tokens
}

type parser struct{ tokens []string }

func (p *parser) accept(token string) bool {
	found := len(p.tokens) > 0 && strings.EqualFold(p.tokens[0], token)
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

// list reads operands that are joined by "or", or by "and".
func (p *parser) list(joint string, depth int) (expression, error) {
	e := expression{all: joint == "and"}
	for more := true; more; more = p.accept(joint) {
		var part expression
		var err error
		if e.all {
			part, err = p.operand(depth)
		} else {
			part, err = p.list("and", depth)
		}
		if err != nil {
			return e, err
		}
		e.parts = append(e.parts, part)
	}
	return e, nil
}

func (p *parser) operand(depth int) (expression, error) {
	switch {
	case depth > maxDepth:
		return expression{}, fmt.Errorf("nests more than %d deep", maxDepth)
	case len(p.tokens) == 0:
		return expression{}, errors.New("ends where a check should stand")
	case p.accept("@"):
		return expression{all: true}, nil
	case p.accept("!"):
		return expression{}, nil
	case p.accept("not"):
		e, err := p.operand(depth + 1)
		e.negated = !e.negated
		return e, err
	case p.accept("("):
		e, err := p.list("or", depth+1)
		if err == nil && !p.accept(")") {
			err = errors.New("leaves a parenthesis open")
		}
		return e, err
	}
	check := p.tokens[0]
	quoted := strings.ContainsAny(check[:1], `"'`) && check[0] == check[len(check)-1]
	if quoted || !strings.Contains(check, ":") || strings.ContainsFunc(check, func(r rune) bool { return r < ' ' }) {
		return expression{}, fmt.Errorf("has %.80q where a check of the form kind:match should stand", check)
	}
	p.tokens = p.tokens[1:]
	return expression{check: check}, nil
}
