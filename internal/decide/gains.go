package decide

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Gains returns, sorted, what a role or a lone permission permits under p and
// not under other. An alias is listed only where the name of its operation is
// not: there the alias alone makes a question's answer differ.
func (p *Policy) Gains(other *Policy, roleID string, permission iam.Pattern) (names []string) {
	here, there := p.Right(roleID, permission), other.Right(roleID, permission)
	if roleID != "" && here.Role == nil {
		return nil
	}
	lacks := func(name string) bool {
		op := other.byName[name]
		return op == nil || roleID != "" && there.Role == nil || !there.permits(op)
	}
	for i := range p.operations {
		op := &p.operations[i]
		if !here.permits(op) {
			continue
		}
		if name := op.name.String(); lacks(name) {
			names = append(names, name)
			continue
		}
		for _, alias := range op.aliases {
			if lacks(alias) {
				names = append(names, alias)
			}
		}
	}
	slices.Sort(names)
	return names
}
