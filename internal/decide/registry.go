package decide

import (
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/internal/iam"
)

// registry is the registered operations. Policies that differ only in their roles share one.
type registry struct {
	operations []operation
	byName     map[string]*operation // aliases too
	// bySegment lists the operations of each service, resource and verb.
	bySegment func() *[3]map[string][]*operation
}

type operation struct {
	name       iam.Pattern
	text       string // of the name
	aliases    []string
	privileged bool
	bit        int
}

func operationOf(record *iam.Operation) operation {
	return operation{name: record.Name, text: record.Name.String(), aliases: record.Aliases, privileged: record.Privileged}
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

func newRegistry(operations []operation) *registry {
	r := &registry{operations: operations, byName: make(map[string]*operation, len(operations))}
	for i := range operations {
		op := &operations[i]
		op.bit, r.byName[op.text] = i, op
		for _, alias := range op.aliases {
			r.byName[alias] = op
		}
	}
	r.bySegment = sync.OnceValue(func() *[3]map[string][]*operation {
		lists := [3]map[string][]*operation{{}, {}, {}}
		for i := range operations {
			for n, segment := range segments(operations[i].name) {
				lists[n][segment] = append(lists[n][segment], &operations[i])
			}
		}
		return &lists
	})
	return r
}

func segments(p iam.Pattern) [3]string { return [...]string{p.Service, p.Resource, p.Verb} }

// with returns r after changes, in which a nil record deletes. Nearly every operation keeps its bit.
func (r *registry) with(changes map[iam.Pattern]*iam.Operation) *registry {
	if len(changes) == 0 {
		return r
	}
	operations := append(make([]operation, 0, len(r.operations)+len(changes)), r.operations...)
	for i, op := range slices.Backward(r.operations) {
		if _, changed := changes[op.name]; changed {
			last := len(operations) - 1
			operations[i], operations = operations[last], operations[:last]
		}
	}
	for _, record := range changes {
		if record != nil {
			operations = append(operations, operationOf(record))
		}
	}
	return newRegistry(operations)
}

// HasService reports whether any operation of a service is registered.
func (r *registry) HasService(service string) bool { return r.bySegment()[0][service] != nil }

// operationSet has a bit for each operation of one registry.
type operationSet []uint64

func (r *registry) newSet() operationSet { return make(operationSet, (len(r.operations)+63)/64) }

func (s operationSet) has(op *operation) bool { return s[op.bit/64]&(1<<(op.bit%64)) != 0 }
func (s operationSet) add(op *operation)      { s[op.bit/64] |= 1 << (op.bit % 64) }

// permit adds to set what a permission permits.
func (r *registry) permit(set operationSet, permission iam.Pattern) {
	consider := func(op *operation) {
		if op != nil && op.permittedBy(permission) {
			set.add(op)
		}
	}
	switch {
	case permission.Exact():
		consider(r.byName[permission.String()])
	case permission == iam.Everything:
		for i := range r.operations {
			consider(&r.operations[i])
		}
	default:
		lists := make([][]*operation, 0, 2)
		for n, segment := range segments(permission) {
			if segment != iam.Wildcard {
				lists = append(lists, r.bySegment()[n][segment])
			}
		}
		for _, op := range slices.MinFunc(lists, func(x, y []*operation) int { return len(x) - len(y) }) {
			consider(op)
		}
	}
}
