package cloud

import "slices"

// RoleOn returns the strongest role that the user holds on the target.
// It is the oracle for every answer, so it stays as plain as it can be.
func (a *Actor) RoleOn(target *Target) Role {
	if !a.Active() || !target.Active() {
		return NoRole
	}
	best := NoRole
	for at := target; at != nil; at = at.Parent {
		for _, g := range at.grants {
			covers := g.Reach.CoversBelow()
			if at == target {
				covers = g.Reach.CoversSelf()
			}
			if covers && g.Role > best && a.actsAs(g.Actor) {
				best = g.Role
			}
		}
	}
	return best
}

func (a *Actor) actsAs(other *Actor) bool {
	return a == other || other.Kind == Group && slices.Contains(a.Groups, other)
}
