package decide

import (
	"iter"
	"maps"
	"slices"
	"weak"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Policy is the registered operations and the roles over them. It is
// immutable and safe for concurrent use.
type Policy struct {
	*registry
	roles map[string]*Role
	// listed has the id of each role that is in no domain, by its name.
	listed map[string]string
	// from, if With has set it, differs only in the roles whose ids are replaced.
	from     weak.Pointer[Policy]
	replaced map[string]bool
	// These are set by Beside.
	base      *Policy
	namesakes map[*Role]*Role
}

// NewPolicy compiles records, which the caller must not change afterwards.
func NewPolicy(operations []*iam.Operation, roles []*iam.Role) *Policy {
	compiled := make([]operation, len(operations))
	for i, record := range operations {
		compiled[i] = operationOf(record)
	}
	return newRegistry(compiled).policy(roles)
}

func (r *registry) policy(roles []*iam.Role) *Policy {
	p := &Policy{registry: r, roles: make(map[string]*Role, len(roles)), listed: make(map[string]string, len(roles))}
	p.add(roles)
	return p
}

func (p *Policy) add(records []*iam.Role) {
	roles := make([]Role, len(records))
	for i, record := range records {
		roles[i].Role, roles[i].registry, p.roles[record.ID] = record, p.registry, &roles[i]
		if record.DomainID == "" {
			p.listed[record.Name] = record.ID
		}
	}
	for i, record := range records {
		for _, id := range record.Implies {
			if implied := p.roles[id]; implied != nil {
				implied.implied.Store(true)
				roles[i].implies = append(roles[i].implies, implied)
			}
		}
	}
}

// With returns p after some changes to roles and operations, which leave no
// reference dangling. It shares with p what they cannot affect.
func (p *Policy) With(changes []iam.Change) *Policy {
	operations, changed := make(map[iam.Pattern]*iam.Operation), make(map[string]bool)
	var roles []*iam.Role
	spreads := false
	for _, c := range changes {
		switch r := c.Record.(type) {
		case *iam.Operation:
			if operations[r.Name], spreads = r, true; c.Delete {
				operations[r.Name] = nil
			}
		case *iam.Role:
			old := p.roles[r.ID]
			if changed[r.ID], spreads = true, spreads || old != nil && old.implied.Load(); !c.Delete {
				roles = append(roles, r)
			}
		}
	}
	if spreads {
		roles = slices.Grow(roles, len(p.roles))
		for id, role := range p.roles {
			if !changed[id] {
				roles = append(roles, role.Role)
			}
		}
		return p.with(operations).policy(roles)
	}
	next := &Policy{registry: p.registry, roles: maps.Clone(p.roles), listed: maps.Clone(p.listed), from: weak.Make(p), replaced: changed}
	for id := range changed {
		if old := p.roles[id]; old != nil && old.DomainID == "" {
			delete(next.listed, old.Name)
		}
		delete(next.roles, id)
	}
	next.add(roles)
	return next
}

// Keeps reports that p is known to resolve rights as before did, for the roles that are in use.
func (p *Policy) Keeps(before *Policy, inUse func(roleID string) bool) bool {
	return p == before || before != nil && p.from.Value() == before && !slices.ContainsFunc(slices.Collect(maps.Keys(p.replaced)), inUse)
}

// Right resolves what a grant gives.
func (p *Policy) Right(roleID string, permission iam.Pattern) Right {
	return Right{p.roles[roleID], permission}
}

// Role returns the role with an id, or nil.
func (p *Policy) Role(id string) *Role { return p.roles[id] }

// Roles yields every role, in no order.
func (p *Policy) Roles() iter.Seq[*Role] { return maps.Values(p.roles) }

// Listed returns the id of the role that has a name and is in no domain, or "".
func (p *Policy) Listed(name string) string { return p.listed[name] }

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
