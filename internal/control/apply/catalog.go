package apply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

type placed[R iam.Record] struct {
	record R
	at     origin
}

// catalog returns every record of a kind as the batch would leave them: those
// it does not change first, then the others as they were read, so that a clash
// is put down to the later line. It returns nothing if the batch puts none.
func catalog[R iam.Record](p *planner, kind iam.Kind) (all []placed[R]) {
	changes := p.ofKind(kind)
	if !slices.ContainsFunc(changes, func(c change) bool { return c.after != "" && c.effective() }) {
		return nil
	}
	for key, value := range p.stored.Scan(schema.OfKind(kind)) {
		if c := p.find(key); c == nil || !c.effective() {
			all = append(all, placed[R]{record: decode[R](p, key, value)})
		}
	}
	for _, c := range changes {
		if c.after != "" && c.effective() {
			all = append(all, placed[R]{decode[R](p, c.key, c.after), c.at})
		}
	}
	if p.err != nil {
		return nil
	}
	slices.SortStableFunc(all, func(x, y placed[R]) int { return x.at.compare(y.at) })
	return all
}

// checkOperations keeps each name and alias to one operation.
func (p *planner) checkOperations() {
	owners := make(map[string]iam.Pattern)
	for _, o := range catalog[*iam.Operation](p, iam.KindOperation) {
		for _, name := range append([]string{o.record.Name.String()}, o.record.Aliases...) {
			if owner, taken := owners[name]; taken && owner != o.record.Name {
				p.faults.add(o.at, fmt.Errorf("operation %q: %q already names the operation %q", o.record.Name, name, owner))
			}
			owners[name] = o.record.Name
		}
	}
}

// checkRoles keeps listed names unique, and implication free of cycles.
func (p *planner) checkRoles() {
	all := catalog[*iam.Role](p, iam.KindRole)
	roles, owners := make(map[string]placed[*iam.Role], len(all)), make(map[string]string)
	for _, r := range all {
		roles[r.record.ID] = r
		if r.record.DomainID != "" {
			continue
		}
		if owner, taken := owners[r.record.Name]; taken {
			p.faults.add(r.at, fmt.Errorf("role %q: the name %q belongs to the role %q", r.record.ID, r.record.Name, owner))
		}
		owners[r.record.Name] = r.record.ID
	}

	const done = -1
	var path []string
	position := make(map[string]int) // on the path, counted from one
	var visit func(id string)
	visit = func(id string) {
		if at := position[id]; at > 0 {
			p.roleCycle(roles, path[at-1:])
		}
		if position[id] != 0 || roles[id].record == nil {
			return
		}
		path = append(path, id)
		position[id] = len(path)
		for _, implied := range roles[id].record.Implies {
			visit(implied)
		}
		path, position[id] = path[:len(path)-1], done
	}
	for _, r := range all {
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
