package decide

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
)

// records is a policy, read the slow way.
type records struct {
	operations map[iam.Pattern]*iam.Operation
	roles      map[string]*iam.Role
}

func (r records) compile() *Policy {
	return NewPolicy(slices.Collect(maps.Values(r.operations)), slices.Collect(maps.Values(r.roles)))
}

// permits returns each name and alias that a role permits, with the name of its operation.
func (r records) permits(id string) map[string]string {
	names := make(map[string]string)
	for _, reached := range r.reach(id, nil) {
		for _, record := range r.operations {
			if op := operationOf(record); slices.ContainsFunc(r.roles[reached].Permissions, op.permittedBy) {
				for _, name := range append([]string{op.text}, op.aliases...) {
					names[name] = op.text
				}
			}
		}
	}
	return names
}

func (r records) reach(id string, seen []string) []string {
	if r.roles[id] != nil && !slices.Contains(seen, id) {
		seen = append(seen, id)
		for _, implied := range r.roles[id].Implies {
			seen = r.reach(implied, seen)
		}
	}
	return seen
}

// change writes or deletes a role or an operation. Implication may go round in a cycle, as another store's can.
func (r records) change(random *rand.Rand) iam.Change {
	word := func(of ...string) string { return of[random.IntN(len(of))] }
	pattern := func(or ...string) iam.Pattern {
		return iam.Pattern{Service: word(append(or, "a", "b")...), Resource: word(append(or, "c", "d")...), Verb: fmt.Sprint(random.IntN(40))}
	}
	if random.IntN(2) == 0 {
		op := &iam.Operation{Name: pattern(), Privileged: random.IntN(8) == 0}
		if random.IntN(2) == 0 {
			op.Aliases = []string{word("x", "y") + op.Name.String()}
		}
		if r.operations[op.Name] = op; random.IntN(4) == 0 {
			delete(r.operations, op.Name)
		}
		return iam.Change{Record: op, Delete: r.operations[op.Name] == nil}
	}
	role := &iam.Role{ID: fmt.Sprint(random.IntN(12)), Permissions: []iam.Pattern{pattern("*"), pattern("*")}}
	role.Name = word("m", "n") + role.ID
	if random.IntN(3) == 0 {
		role.Permissions[0].Verb = iam.Wildcard
	}
	implied := false
	for _, id := range slices.Sorted(maps.Keys(r.roles)) {
		if implied = implied || slices.Contains(r.roles[id].Implies, role.ID); random.IntN(10) == 0 {
			role.Implies = append(role.Implies, id)
		}
	}
	if r.roles[role.ID] = role; !implied && random.IntN(4) == 0 {
		delete(r.roles, role.ID)
	}
	return iam.Change{Record: role, Delete: r.roles[role.ID] == nil}
}

func TestAPolicyFollowsItsChanges(t *testing.T) {
	random, gained := rand.New(rand.NewPCG(1, 2)), 0
	now := records{make(map[iam.Pattern]*iam.Operation), make(map[string]*iam.Role)}
	policy := now.compile()
	for step := range 400 {
		was, before := records{maps.Clone(now.operations), maps.Clone(now.roles)}, policy
		policy = policy.With([]iam.Change{now.change(random)})
		if step%10 == 0 {
			before = was.compile() // with its bits in another order
		}
		for id, role := range now.roles {
			has, had := now.permits(id), was.permits(id)
			var want []string
			for name, operation := range has {
				if had[name] == "" && (name == operation || had[operation] != "") {
					want = append(want, name)
				}
			}
			slices.Sort(want)
			if got := slices.Sorted(policy.GainsOver(before)(id, iam.Pattern{})); !slices.Equal(got, want) {
				t.Fatalf("step %d: role %s gains %q, want %q", step, id, got, want)
			}
			for name := range now.operations {
				if got := policy.Permits(policy.Right(id, iam.Pattern{}), name.String()); got != (has[name.String()] != "") {
					t.Fatalf("step %d: role %s permits %s: %t", step, id, name, got)
				}
			}
			if gained += len(want); policy.Listed(role.Name) != id {
				t.Fatalf("step %d: %q names the role %q, want %q", step, role.Name, policy.Listed(role.Name), id)
			}
		}
		if len(policy.roles) != len(now.roles) || len(policy.listed) != len(now.roles) || len(policy.operations) != len(now.operations) {
			t.Fatalf("step %d: the policy keeps what was deleted", step)
		}
	}
	if gained == 0 || len(now.operations) <= 64 {
		t.Errorf("%d gains among %d operations prove too little", gained, len(now.operations))
	}
}

func TestAChainOfRolesIsWalkedOnce(t *testing.T) {
	const length = 2000
	name := iam.Pattern{Service: "a", Resource: "b", Verb: "c"}
	roles := make([]*iam.Role, length)
	for i := range roles {
		roles[i] = &iam.Role{ID: fmt.Sprint(i), Implies: []string{fmt.Sprint(i + 1)}}
	}
	roles[length-1].Permissions = []iam.Pattern{name}
	allocations := testing.AllocsPerRun(1, func() {
		policy := NewPolicy([]*iam.Operation{{Name: name}}, roles)
		for role := range policy.Roles() {
			if !policy.Permits(Right{Role: role}, "a:b:c") {
				t.Fatalf("role %s lacks what the last one permits", role.ID)
			}
		}
	})
	if allocations > 8*length {
		t.Errorf("%.0f allocations for %d roles", allocations, length)
	}
}
