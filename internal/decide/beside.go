package decide

import "github.com/corbel-iam/corbel/internal/iam"

// Beside returns the policy of another store's roles, over p's operations. The
// roles imply only each other, and each has the permissions of its namesake in
// p: the listed role of the same name or, for a domain's role, the same record.
func (p *Policy) Beside(other *Policy) *Policy {
	type name struct{ name, domain, id string }
	nameOf := func(r *Role) name {
		if r.DomainID == "" {
			return name{name: r.Name}
		}
		return name{r.Name, r.DomainID, r.ID}
	}
	own := make(map[name]*Role, len(p.roles))
	for _, role := range p.roles {
		own[nameOf(role)] = role
	}
	joined := &Policy{operations: p.operations, byName: p.byName, roles: make(map[string]*Role), base: p, namesakes: make(map[*Role]*Role)}
	for _, role := range other.roles {
		if iam.ReservedRole(role.Role) {
			continue
		}
		record, namesake := *role.Role, own[nameOf(role)]
		if added := joined.add(&record); namesake != nil {
			record.Permissions, joined.namesakes[namesake], joined.namesakes[added] = namesake.Permissions, added, namesake
		}
	}
	return joined
}

// Namesake returns the id by which a delegation names a listed role of another
// store's, or "" if no record has that name and its own id would mean another role.
func (p *Policy) Namesake(id, name string) string {
	for _, role := range p.roles {
		if role.DomainID == "" && role.Name == name {
			return role.ID
		}
	}
	if p.roles[id] != nil {
		return ""
	}
	return id
}

// named returns the role that an id names in Raft, and its namesake in the other
// store; either may be nil. Where both stores have the id, it is Raft's.
func (p *Policy) named(id string) [2]*Role {
	if p.base == nil {
		return [2]*Role{p.roles[id]}
	}
	if role := p.base.roles[id]; role != nil {
		return [2]*Role{role, p.namesakes[role]}
	}
	return [2]*Role{p.namesakes[p.roles[id]], p.roles[id]}
}
