package decide

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// limits is rule 6: the restrictions of a token and of all that it was made
// from, each of which must be met.
type limits struct {
	targets    []iam.TargetSet
	operations [][]iam.Pattern
	services   []string
	// scopes has those of each API key that has any.
	scopes [][]iam.Scope
	// only, unless zero, is the one target that is left.
	only iam.Target
}

func (l *limits) reset(s *Subject) {
	l.targets, l.operations, l.services, l.scopes = l.targets[:0], l.operations[:0], nil, l.scopes[:0]
	l.only = iam.Target{}
	l.add(s.Restrictions)
	if s.Token == nil {
		return
	}
	if l.services = s.Token.Services; s.Token.Origin != nil {
		for _, r := range s.Token.Origin.Within {
			l.add(r)
		}
		if root := s.Token.Origin.Keystone; root != nil && root.ProjectID != "" {
			l.only = iam.Target{Kind: iam.ProjectTarget, ID: root.ProjectID}
		}
	}
}

func (l *limits) add(r *iam.Restrictions) {
	if r != nil && r.Targets != nil {
		l.targets = append(l.targets, r.Targets)
	}
	if r != nil && r.Operations != nil {
		l.operations = append(l.operations, r.Operations)
	}
}

// unmet has a bit for each set of targets that a place lies outside.
type unmet uint32

// allUnmet holds above the system.
func (l *limits) allUnmet() unmet { return 1<<len(l.targets) - 1 }

// at returns what is unmet at a target, given what is unmet above it.
func (l *limits) at(target iam.Target, above unmet) unmet {
	for i, set := range l.targets {
		if set[target] {
			above &^= 1 << i
		}
	}
	return above
}

func (l *limits) onOperations() bool { return len(l.operations)+len(l.scopes) > 0 || l.services != nil }

func (l *limits) admit(p *Policy, op *operation) bool {
	for _, scopes := range l.scopes {
		if !p.inScope(scopes, op) {
			return false
		}
	}
	for _, patterns := range l.operations {
		if !slices.ContainsFunc(patterns, op.matches) {
			return false
		}
	}
	return l.services == nil || slices.Contains(l.services, op.name.Service)
}

// Within reports whether s exists, and lies inside the subject's restrictions.
func (e *Evaluator) Within(s Standing) bool { return s != nowhere && e.visits[s].unmet == 0 }

// MayAsk reports whether an operation is registered, and the subject's restrictions admit it.
func (e *Evaluator) MayAsk(name string) bool {
	op := e.policy.byName[name]
	return op != nil && e.limits.admit(e.policy, op)
}
