package importer

import (
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// roleMap says which role records stand for each of Keystone's roles, so that
// every answer stays as it was although records allow no cycle and no orphan.
type roleMap struct {
	roles map[string]*iam.Role
	// ids has the record's id of each role that gets one.
	ids     map[string]string
	implied map[string]map[string]bool
}

// reach returns a role and all that it implies.
func (m *roleMap) reach(id string) map[string]bool {
	if m.implied[id] == nil {
		seen := map[string]bool{id: true}
		for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
			for _, next := range m.roles[queue[0]].Implies {
				if !seen[next] && m.roles[next] != nil {
					seen[next], queue = true, append(queue, next)
				}
			}
		}
		m.implied[id] = seen
	}
	return m.implied[id]
}

// cycle returns the roles that imply a role and are implied by it, itself included.
func (m *roleMap) cycle(id string) (members []string) {
	for other := range m.reach(id) {
		if m.reach(other)[id] {
			members = append(members, other)
		}
	}
	slices.Sort(members)
	return members
}

// beyond returns the records for what a cycle's members imply outside it.
func (m *roleMap) beyond(cycle []string) (ids []string) {
	for _, member := range cycle {
		for _, next := range m.roles[member].Implies {
			if !slices.Contains(cycle, next) {
				ids = append(ids, m.standIns(next)...)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// standIns returns the records that together give what a role gives: each member
// of its cycle or, if none of them gets a record, whatever they imply.
func (m *roleMap) standIns(id string) (ids []string) {
	if m.roles[id] == nil {
		return nil
	}
	cycle := m.cycle(id)
	for _, member := range cycle {
		if m.ids[member] != "" {
			ids = append(ids, m.ids[member])
		}
	}
	if ids == nil {
		return m.beyond(cycle)
	}
	return ids
}

// unfit returns why a record cannot have a role's name, or nil.
func unfit(role *iam.Role) error {
	if err := iam.CheckID(role.Name); err != nil {
		return fmt.Errorf("name %w", err)
	}
	return nil
}

// mapRoles wants a record of each role that can have one. An existing role of the
// same name is taken for it, and keeps its id and permissions.
func (p *planner) mapRoles() *roleMap {
	m := &roleMap{make(map[string]*iam.Role), make(map[string]string), make(map[string]map[string]bool)}
	byName := make(map[string]string)
	for _, record := range p.state {
		if role, ok := record.(*iam.Role); ok && role.DomainID == "" {
			byName[role.Name] = role.ID
		}
	}
	for _, role := range p.roles {
		if iam.ReservedRole(role) {
			p.note("the role %q has a built-in role's name or id, so it and its assignments are left out", role.Name)
			continue
		}
		m.roles[role.ID] = role
		switch {
		case role.DomainID != "" && p.records[schema.Key(&iam.Domain{ID: role.DomainID})] == nil:
			p.note("the role %q (%s) is orphaned, since its domain is gone: its holders get what it implies", role.Name, role.ID)
		case role.DomainID != "" && !p.domains[role.DomainID]:
		case unfit(role) != nil:
			p.note("the role %s can have no record, since its %v: its holders get what it implies", role.ID, unfit(role))
		case role.DomainID == "" && byName[role.Name] != "":
			m.ids[role.ID] = byName[role.Name]
		default:
			m.ids[role.ID] = p.freeID(role)
		}
	}
	for _, role := range p.roles {
		if m.ids[role.ID] == "" {
			continue
		}
		cycle := m.cycle(role.ID)
		if len(cycle) > 1 && cycle[0] == role.ID {
			p.note("the roles %q imply each other in a cycle: whoever holds one gets each", cycle)
		}
		record := &iam.Role{ID: m.ids[role.ID], Name: role.Name, DomainID: role.DomainID, Implies: m.beyond(cycle)}
		if existing, ok := p.state[schema.Key(record)].(*iam.Role); ok {
			if record.Permissions = existing.Permissions; !slices.Equal(existing.Implies, record.Implies) {
				p.note("the role %q now implies %q, as in Keystone, in place of %q", role.Name, record.Implies, existing.Implies)
			}
		}
		p.want(record)
	}
	return m
}

// freeID returns the id for the record of a role that has no namesake. Permissions go by
// name, so a record of another name stays as it is, even one that this role once gave.
func (p *planner) freeID(role *iam.Role) string {
	for id := role.ID; ; id += "+" {
		existing, taken := p.state[schema.Key(&iam.Role{ID: id})].(*iam.Role)
		if !taken || role.DomainID != "" && existing.DomainID == role.DomainID {
			return id
		}
		if role.DomainID == "" {
			p.note("the role %q gets a new record, with no permissions, since the one with the id %q is named %q", role.Name, id, existing.Name)
		}
	}
}
