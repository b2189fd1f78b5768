package apply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// checkCatalog holds the roles and operations that change against the stored
// policy, which it returns, with the operation that ends its epoch. If none
// changes it reads nothing.
func (p *planner) checkCatalog(b *Batch) (*decide.Policy, store.Op) {
	var keys []string
	for _, c := range slices.Concat(p.ofKind(iam.KindOperation), p.ofKind(iam.KindRole)) {
		if c.effective() {
			keys = append(keys, c.key)
		}
	}
	if keys == nil {
		return nil, store.Op{}
	}
	policyOf := b.PolicyOf
	if policyOf == nil {
		policyOf = raftsource.CompilePolicy
	}
	stored, err := policyOf(p.stored)
	roles, operations := p.puts[*iam.Role](iam.KindRole), p.puts[*iam.Operation](iam.KindOperation)
	if p.fail(err); p.err == nil {
		p.checkRoleNames(stored, roles)
		p.checkImplication(stored, roles)
		p.checkOperations(stored, operations)
	}
	return stored, schema.NextPolicyEpoch(p.stored, keys)
}

type placed[R iam.Record] struct {
	record R
	at     origin
}

// puts returns the records of a kind that are new or differ, as they were read,
// so that a clash is put down to the later line.
func (p *planner) puts[R iam.Record](kind iam.Kind) (all []placed[R]) {
	for _, c := range p.ofKind(kind) {
		if c.after != "" && c.effective() {
			all = append(all, placed[R]{p.decode[R](c.key, c.after), c.at})
		}
	}
	slices.SortStableFunc(all, func(x, y placed[R]) int { return x.at.compare(y.at) })
	return all
}

// stays reports that the batch leaves a stored record as it is.
func (p *planner) stays(record iam.Record) bool {
	c := p.find(schema.Key(record))
	return c == nil || !c.effective()
}

// checkOperations keeps each name and alias to one operation.
func (p *planner) checkOperations(stored *decide.Policy, operations []placed[*iam.Operation]) {
	owners := make(map[string]iam.Pattern)
	for _, o := range operations {
		for _, name := range append([]string{o.record.Name.String()}, o.record.Aliases...) {
			owner, taken := owners[name]
			if old, found := stored.Operation(name); !taken && found && p.stays(&old) {
				owner, taken = old.Name, true
			}
			if taken && owner != o.record.Name {
				p.faults.add(o.at, fmt.Errorf("operation %q: %q already names the operation %q", o.record.Name, name, owner))
			}
			owners[name] = o.record.Name
		}
	}
}

// checkRoleNames keeps listed names unique.
func (p *planner) checkRoleNames(stored *decide.Policy, roles []placed[*iam.Role]) {
	owners := make(map[string]string)
	for _, r := range roles {
		if r.record.DomainID != "" {
			continue
		}
		owner := owners[r.record.Name]
		if old := stored.Listed(r.record.Name); owner == "" && old != "" && p.stays(&iam.Role{ID: old}) {
			owner = old
		}
		if owner != "" {
			p.faults.add(r.at, fmt.Errorf("role %q: the name %q belongs to the role %q", r.record.ID, r.record.Name, owner))
		}
		owners[r.record.Name] = r.record.ID
	}
}

// checkImplication keeps it free of cycles. A new one must pass through a role that changes.
func (p *planner) checkImplication(stored *decide.Policy, changed []placed[*iam.Role]) {
	roles := make(map[string]placed[*iam.Role], len(changed))
	for _, r := range changed {
		roles[r.record.ID] = r
	}
	const done = -1
	var path []string
	position := make(map[string]int) // on the path, counted from one
	var visit func(id string)
	visit = func(id string) {
		if at := position[id]; at > 0 {
			p.roleCycle(roles, path[at-1:])
		}
		role := roles[id].record
		if old := stored.Role(id); role == nil && old != nil {
			role = old.Role
		}
		if position[id] != 0 || role == nil {
			return
		}
		path = append(path, id)
		position[id] = len(path)
		for _, implied := range role.Implies {
			visit(implied)
		}
		path, position[id] = path[:len(path)-1], done
	}
	for _, r := range changed {
		visit(r.record.ID)
	}
}

// roleCycle puts a cycle down to the last record in it that was read.
func (p *planner) roleCycle(roles map[string]placed[*iam.Role], cycle []string) {
	if p.faults.count >= maxFaults {
		return
	}
	last := slices.MaxFunc(cycle, func(x, y string) int { return roles[x].at.compare(roles[y].at) })
	p.faults.add(roles[last].at, fmt.Errorf("role %q: implies makes a cycle: %.400s", last, strings.Join(cycle, " > ")+" > "+cycle[0]))
}
