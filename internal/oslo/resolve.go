package oslo

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits on a rule once its references are followed and it is multiplied out.
const (
	maxWays       = 64
	maxConditions = 32
)

var (
	errTooComplex = fmt.Errorf("has more than %d alternatives, or one of more than %d checks", maxWays, maxConditions)
	errLongChain  = fmt.Errorf("starts a chain of more than %d references", maxDepth)
)

// condition is a check that must hold or, if negated, must not.
type condition struct {
	kind, match string
	negated     bool
}

func (c condition) String() string {
	if c.negated {
		return "not " + c.kind + ":" + c.match
	}
	return c.kind + ":" + c.match
}

// way is one set of conditions under which a rule passes. A rule is the list of
// its ways: with none it admits nobody, and with an empty one anybody.
type way []condition

// resolver follows the references among the rules of one file.
type resolver struct {
	rules map[string]*entry
	// referenced holds the rules that another refers to.
	referenced map[string]bool
	done       map[reference]resolution
	path       []string
}

type reference struct {
	name    string
	negated bool
}

type resolution struct {
	ways []way
	err  error
	// chain is the most references that lead on from it, one after another. With errLongChain there may be more.
	chain int
}

func newResolver(rules map[string]*entry) *resolver {
	return &resolver{rules: rules, referenced: make(map[string]bool), done: make(map[reference]resolution)}
}

// resolve multiplies a rule out. A fault anywhere beneath it is the rule's own,
// so that no "not" can turn a broken rule into one that passes.
func (r *resolver) resolve(to reference) resolution {
	// A rule that made one chain too long may itself be within the limit.
	known, ok := r.done[to]
	if len(r.path)+known.chain > maxDepth {
		return resolution{err: errLongChain}
	} else if ok && !errors.Is(known.err, errLongChain) {
		return known
	}
	rule := r.rules[to.name]
	if rule == nil {
		return resolution{err: fmt.Errorf("refers to the rule %.80q, which the file lacks", to.name)}
	}
	if slices.Contains(r.path, to.name) {
		return resolution{err: fmt.Errorf("leads to a cycle through the rule %q", to.name)}
	}
	var result resolution
	if e, err := parse(rule.check); err != nil && len(r.path) > 0 {
		result.err = fmt.Errorf("refers to the rule %q, which %w", to.name, err)
	} else if err != nil {
		return resolution{err: err}
	} else {
		r.path = append(r.path, to.name)
		result = r.expand(e, to.negated)
		r.path = r.path[:len(r.path)-1]
	}
	if errors.Is(result.err, errLongChain) {
		result.chain = maxDepth + 1 - len(r.path)
	}
	r.done[to] = result
	return result
}

func (r *resolver) expand(e expression, negated bool) (result resolution) {
	negated = negated != e.negated
	if kind, match, _ := strings.Cut(e.check, ":"); kind == "rule" {
		r.referenced[match] = true
		result = r.resolve(reference{match, negated})
		result.chain++
		return result
	} else if e.check != "" {
		return resolution{ways: []way{{{kind, match, negated}}}}
	}
	all := e.all != negated
	if all {
		result.ways = []way{nil}
	}
	for _, part := range e.parts {
		next := r.expand(part, negated)
		if next.err != nil {
			return resolution{err: next.err}
		}
		if result.chain = max(result.chain, next.chain); all {
			result.ways, result.err = both(result.ways, next.ways)
		} else {
			result.ways, result.err = either(result.ways, next.ways...)
		}
		if result.err != nil {
			return resolution{err: result.err}
		}
	}
	return result
}

// or adds a way to a list, and leaves out any that asks for more than another.
func or(ways []way, w way) []way {
	if slices.ContainsFunc(ways, w.includes) {
		return ways
	}
	return append(slices.DeleteFunc(ways, func(old way) bool { return old.includes(w) }), w)
}

func either(ways []way, more ...way) ([]way, error) {
	for _, w := range more {
		if ways = or(ways, w); len(ways) > maxWays || len(w) > maxConditions {
			return nil, errTooComplex
		}
	}
	return ways, nil
}

func both(left, right []way) (ways []way, err error) {
	if len(left)*len(right) > maxWays {
		return nil, errTooComplex
	}
	for _, x := range left {
		for _, y := range right {
			if ways, err = either(ways, x.with(y...)); err != nil {
				return nil, err
			}
		}
	}
	return ways, nil
}

func (w way) includes(other way) bool {
	return len(w) >= len(other) && !slices.ContainsFunc(other, func(c condition) bool { return !slices.Contains(w, c) })
}

func (w way) with(more ...condition) way {
	joined := slices.Clone(w)
	for _, c := range more {
		if !slices.Contains(joined, c) {
			joined = append(joined, c)
		}
	}
	return joined
}
