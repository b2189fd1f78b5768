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
	var records []*iam.Role
	for _, role := range other.roles {
		if iam.ReservedRole(role.Role) {
			continue
		}
		record := *role.Role
		if namesake := own[nameOf(role)]; namesake != nil {
			record.Permissions = namesake.Permissions
		}
		records = append(records, &record)
	}
	joined := p.policy(records)
	joined.base, joined.namesakes = p, make(map[*Role]*Role)
	for _, added := range joined.roles {
		if namesake := own[nameOf(added)]; namesake != nil {
			joined.namesakes[namesake], joined.namesakes[added] = added, namesake
		}
	}
	return joined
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
