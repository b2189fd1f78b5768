// Package oslo turns a service's oslo.policy rules into operations.
//
// Registering an operation grants it to every wildcard that fits, so whatever
// is in doubt comes out privileged.
package oslo

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Policy is the rules of one service.
type Policy struct {
	// Rules are those that guard the API, in order of name.
	Rules []*Rule
	// bases are those that only serve to define others.
	bases []*entry
}

// Rule is an API rule and the operation that stands for it.
type Rule struct {
	*entry
	Operation iam.Pattern
	// Fault says why the rule could not be understood, if it could not.
	Fault error

	demands  []demand
	audience rank
}

var serviceName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)

// Read reads what oslopolicy-sample-generator prints, or a policy file in YAML or JSON.
func Read(service string, r io.Reader) (*Policy, error) {
	if !serviceName.MatchString(service) || service == iam.OwnService {
		return nil, fmt.Errorf("%.80q cannot name a service: use up to 64 of a-z, 0-9, _ and -, such as compute, but not %s", service, iam.OwnService)
	}
	entries, err := readFile(r)
	if err != nil {
		return nil, err
	}
	names, resolver := slices.Sorted(maps.Keys(entries)), newResolver(entries)
	resolved := make([]resolution, len(names))
	for i, name := range names {
		resolved[i] = resolver.resolve(reference{name: name})
	}
	p := new(Policy)
	for i, name := range names {
		if e := entries[name]; e.isBase(resolver.referenced[name]) {
			p.bases = append(p.bases, e)
		} else {
			p.Rules = append(p.Rules, newRule(e, resolved[i]))
		}
	}
	if len(p.Rules) == 0 {
		return nil, errors.New("found no API rule: give what oslopolicy-sample-generator --namespace NAME prints")
	}
	return p, p.nameOperations(service)
}

func newRule(e *entry, resolved resolution) *Rule {
	rule := &Rule{entry: e}
	if resolved.err != nil {
		rule.Fault = fmt.Errorf("line %d: the rule %q %w", e.line, e.name, resolved.err)
	}
	for _, w := range resolved.ways {
		if slices.Equal(e.scopes, []string{"system"}) {
			w = w.with(onSystem)
		}
		rule.demands = append(rule.demands, demandOf(w))
	}
	rule.audience = audience(rule.demands, e.scopes)
	return rule
}

var baseName = regexp.MustCompile(`(^|_)(admin|owner|default|context|reader|or)(_|$)|_api$`)

// isBase reports whether a rule says who someone is, rather than what they do.
func (e *entry) isBase(referenced bool) bool {
	first, _, _ := strings.Cut(e.name, "_")
	return len(e.methods) == 0 && !strings.Contains(e.name, ":") && !isVerb(first) && (referenced || baseName.MatchString(e.name))
}

// nameOperations gives each rule an operation whose name is no other's, nor
// another rule's. Those that clash take on their hints, and then a digest.
func (p *Policy) nameOperations(service string) error {
	for pending, round := p.Rules, 0; len(pending) > 0; round++ {
		for _, rule := range pending {
			phrase := phraseOf(service, rule.name)
			switch {
			case round == 1 && phrase.hint != "":
				phrase.detail = append(phrase.detail, phrase.hint)
			case round == 2:
				phrase.detail = append(phrase.detail, fmt.Sprintf("%.4x", sha256.Sum256([]byte(rule.name))))
			case round > 2:
				return fmt.Errorf("line %d: the operation of the rule %q would be %s, which another rule takes: rename one", rule.line, rule.name, rule.Operation)
			}
			resource, verb := phrase.spell(rule.audience, rule.methods)
			rule.Operation = iam.Pattern{Service: service, Resource: resource, Verb: verb}
		}
		pending = p.clashing()
	}
	return nil
}

func (p *Policy) clashing() []*Rule {
	uses := make(map[string]int)
	for _, rule := range p.Rules {
		if uses[rule.name]++; rule.Operation.String() != rule.name {
			uses[rule.Operation.String()]++
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Rules), func(rule *Rule) bool {
		name := rule.Operation.String()
		return uses[name] == 1 || name == rule.name
	})
}
