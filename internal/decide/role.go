package decide

import (
	"slices"
	"sync/atomic"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Role is a role within a Policy. It refers to no Policy, so the next can share it.
type Role struct {
	*iam.Role
	registry *registry
	implies  []*Role
	// implied is set once a role of any Policy implies this one.
	implied atomic.Bool

	// These are worked out on first use, so that a policy with many roles costs
	// little to replace. Goroutines that race to do so get the same result.
	closed    atomic.Pointer[closure]
	permitted atomic.Pointer[operationSet]
}

// own returns the permissions that a role has without those that it implies.
func (r *Role) own() []iam.Pattern {
	if builtin := iam.WorkspaceRoleOf(r.ID); builtin != "" {
		return slices.Concat(r.Permissions, builtin.Operations())
	}
	return r.Permissions
}

// closure is a role together with all that it implies.
type closure struct {
	roles []*Role  // breadth first
	names []string // of the roles that are listed, sorted
}

func (r *Role) closure() *closure {
	if c := r.closed.Load(); c != nil {
		return c
	}
	c, seen := &closure{roles: []*Role{r}}, map[*Role]bool{r: true}
	for i := 0; i < len(c.roles); i++ {
		role := c.roles[i]
		if role.DomainID == "" {
			c.names = append(c.names, role.Name)
		}
		for _, implied := range role.implies {
			if !seen[implied] {
				seen[implied] = true
				c.roles = append(c.roles, implied)
			}
		}
	}
	slices.Sort(c.names)
	r.closed.Store(c)
	return c
}

// has reports whether the role, or one that it implies, permits op.
func (r *Role) has(op *operation) bool { return r.operations().has(op) }

func (r *Role) operations() operationSet {
	if set := r.permitted.Load(); set != nil {
		return *set
	}
	set, _ := r.gather(make(map[*Role]bool))
	r.permitted.Store(&set)
	return set
}

// gather joins a role's own operations to those of the roles that it implies, each
// of which keeps its set, so that a long chain is walked once and not from each link.
//
// Another store's roles may imply each other in a cycle. A set is then not whole,
// and is not kept; but all that was seen reaches the role where the walk began.
func (r *Role) gather(seen map[*Role]bool) (set operationSet, whole bool) {
	if known := r.permitted.Load(); known != nil {
		return *known, true
	} else if seen[r] {
		return nil, false
	}
	seen[r], set, whole = true, r.registry.newSet(), true
	for _, permission := range r.own() {
		r.registry.permit(set, permission)
	}
	for _, implied := range r.implies {
		more, all := implied.gather(seen)
		for i, word := range more {
			set[i] |= word
		}
		whole = whole && all
	}
	if whole {
		r.permitted.Store(&set)
	}
	return set, whole
}
