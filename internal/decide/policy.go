package decide

import (
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Policy is the registered operations and the roles over them. It is
// immutable and safe for concurrent use.
type Policy struct {
	operations []operation
	byName     map[string]*operation // aliases too
	roles      map[string]*Role
	// These are set by Beside.
	base      *Policy
	namesakes map[*Role]*Role
}

type operation struct {
	name       iam.Pattern
	aliases    []string
	privileged bool
	bit        int
}

// permittedBy is rule 4's reading of a permission.
func (o *operation) permittedBy(permission iam.Pattern) bool {
	if o.name.Service == iam.OwnService && permission.Service != iam.OwnService {
		return false
	}
	if o.privileged {
		return permission == o.name || permission == iam.Everything
	}
	return o.matches(permission)
}

// matches reports whether a pattern fits the name, or spells out an alias.
func (o *operation) matches(p iam.Pattern) bool {
	return p.Covers(o.name) || len(o.aliases) > 0 && p.Exact() && slices.Contains(o.aliases, p.String())
}

// Role is a role within a Policy.
type Role struct {
	*iam.Role
	// closure is worked out on first use, so that a policy with many roles
	// costs little to replace.
	closure func() *closure
}

// own returns the permissions that a role has without those that it implies.
func (r *Role) own() []iam.Pattern {
	return slices.Concat(r.Permissions, iam.WorkspaceRoleOf(r.ID).Operations())
}

// closure is a role together with all that it implies.
type closure struct {
	roles   []*Role
	names   []string // of the roles that are listed, sorted
	permits []uint64 // a bit for each operation
}

func (c *closure) has(op *operation) bool { return c.permits[op.bit/64]&(1<<(op.bit%64)) != 0 }

// NewPolicy compiles records, which the caller must not change afterwards.
func NewPolicy(operations []*iam.Operation, roles []*iam.Role) *Policy {
	p := &Policy{
		operations: make([]operation, len(operations)),
		byName:     make(map[string]*operation, len(operations)),
		roles:      make(map[string]*Role, len(roles)),
	}
	for i, record := range operations {
		p.operations[i] = operation{record.Name, record.Aliases, record.Privileged, i}
		p.byName[record.Name.String()] = &p.operations[i]
		for _, alias := range record.Aliases {
			p.byName[alias] = &p.operations[i]
		}
	}
	for _, record := range roles {
		p.add(record)
	}
	return p
}

func (p *Policy) add(record *iam.Role) *Role {
	role := &Role{Role: record}
	role.closure = sync.OnceValue(func() *closure { return p.close(role) })
	p.roles[record.ID] = role
	return role
}

// HasService reports whether any operation of a service is registered.
func (p *Policy) HasService(service string) bool {
	return slices.ContainsFunc(p.operations, func(op operation) bool { return op.name.Service == service })
}

// Right resolves what a grant gives.
func (p *Policy) Right(roleID string, permission iam.Pattern) Right {
	return Right{p.roles[roleID], permission}
}

func (p *Policy) close(root *Role) *closure {
	c := &closure{roles: []*Role{root}, permits: make([]uint64, (len(p.operations)+63)/64)}
	seen := map[*Role]bool{root: true}
	for i := 0; i < len(c.roles); i++ {
		role := c.roles[i]
		if role.DomainID == "" {
			c.names = append(c.names, role.Name)
		}
		for _, permission := range role.own() {
			p.permit(c, permission)
		}
		for _, id := range role.Implies {
			if implied := p.roles[id]; implied != nil && !seen[implied] {
				seen[implied] = true
				c.roles = append(c.roles, implied)
			}
		}
	}
	slices.Sort(c.names)
	return c
}

func (p *Policy) permit(c *closure, permission iam.Pattern) {
	candidates := p.operations
	if permission.Exact() {
		op := p.byName[permission.String()]
		if op == nil {
			return
		}
		candidates = candidates[op.bit : op.bit+1]
	}
	for i := range candidates {
		if op := &candidates[i]; op.permittedBy(permission) {
			c.permits[op.bit/64] |= 1 << (op.bit % 64)
		}
	}
}

// implied returns the roles that ids name and all that they imply.
func (p *Policy) implied(ids []string) map[*Role]bool {
	set := make(map[*Role]bool)
	for _, id := range ids {
		for _, role := range p.named(id) {
			if role != nil && !set[role] {
				for _, implied := range role.closure().roles {
					set[implied] = true
				}
			}
		}
	}
	return set
}
