package oslo

import (
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Operations returns the records that register p. With aliases, a rule's name
// is an alias of its operation.
//
// Where one replaces a record, it keeps that record's aliases and stays
// privileged if that was. It never replaces one that stands for another rule.
func (p *Policy) Operations(replaced []*iam.Operation, aliases bool) ([]*iam.Operation, error) {
	olds := make(map[iam.Pattern]iam.Operation, len(replaced))
	for _, old := range replaced {
		olds[old.Name] = *old
	}
	records := make([]*iam.Operation, len(p.Rules))
	for i, rule := range p.Rules {
		old := olds[rule.Operation]
		op := &iam.Operation{Name: rule.Operation, Aliases: slices.Clone(old.Aliases), Privileged: old.Privileged || rule.audience == admin}
		switch named := rule.name == op.Name.String() || slices.Contains(op.Aliases, rule.name); {
		case !named && len(op.Aliases) > 0:
			return nil, fmt.Errorf("line %d: the rule %q would be %s, which stands for %q: delete that operation first, or choose another service name",
				rule.line, rule.name, op.Name, op.Aliases[0])
		case !named && aliases:
			op.Aliases = []string{rule.name}
		}
		records[i] = op
	}
	return records, nil
}
