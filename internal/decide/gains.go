package decide

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Gains yields, in no order, what a role or a lone permission permits under one
// policy and not under another. An alias is listed only where the name of its
// operation is not: there the alias alone makes a question's answer differ.
type Gains func(roleID string, permission iam.Pattern) iter.Seq[string]

// GainsOver compares p with other.
func (p *Policy) GainsOver(other *Policy) Gains {
	// Where a bit means the same under both, two sets can be compared by it.
	differs := p.newSet()
	for i := range p.operations {
		op := &p.operations[i]
		if i >= len(other.operations) || op.text != other.operations[i].text || !slices.Equal(op.aliases, other.operations[i].aliases) {
			differs.add(op)
		}
	}
	return func(roleID string, permission iam.Pattern) iter.Seq[string] {
		here, there := p.permittedBy(roleID, permission), other.permittedBy(roleID, permission)
		lacks := func(name string) bool {
			op := other.byName[name]
			return op == nil || there == nil || !there.has(op)
		}
		return func(yield func(string) bool) {
			for i, word := range here {
				if i < len(there) {
					word &= ^there[i] | differs[i]
				}
				for ; word != 0; word &= word - 1 {
					op := &p.operations[64*i+bits.TrailingZeros64(word)]
					names := op.aliases
					if lacks(op.text) {
						names = []string{op.text}
					}
					for _, name := range names {
						if lacks(name) && !yield(name) {
							return
						}
					}
				}
			}
		}
	}
}

// permittedBy returns what a role or else a lone permission permits; nil if there is no such role.
func (p *Policy) permittedBy(roleID string, permission iam.Pattern) (set operationSet) {
	if roleID == "" {
		set = p.newSet()
		p.permit(set, permission)
	} else if role := p.roles[roleID]; role != nil {
		set = role.operations()
	}
	return set
}
