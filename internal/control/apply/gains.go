package apply

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// How much of a write's effect on access is listed. The counts are always whole.
const (
	maxShifts = 200
	maxNames  = 1000
)

// Access is how a write changes what roles and lone permissions permit.
type Access struct {
	// Count is the number of shifts, listed or not.
	Count int `json:"count"`
	// Shifts has the greatest gains first.
	Shifts []Shift `json:"shifts"`
}

// Shift is what one role gains and loses, or the grants of one lone permission.
type Shift struct {
	RoleID     string      `json:"role_id,omitzero"`
	RoleName   string      `json:"role_name,omitzero"`
	Permission iam.Pattern `json:"permission,omitzero"`
	Grants     int         `json:"grants,omitzero"`
	Gains      Names       `json:"gains,omitzero"`
	Loses      Names       `json:"loses,omitzero"`
}

// Names is a number of operations, and the first of them in order.
type Names struct {
	Count      int      `json:"count"`
	Operations []string `json:"operations"`
}

func firstNames(all []string) Names {
	return Names{len(all), slices.Clone(all[:min(len(all), maxNames)])}
}

// Access compares the policy that r reads, on which p was planned, with the
// one that p would leave.
func (p *Plan) Access(r store.Reader) (access Access, err error) {
	view := &planner{stored: r, changes: p.changes}
	touches := func(kind iam.Kind) bool {
		return slices.ContainsFunc(view.ofKind(kind), func(c change) bool { return c.effective() })
	}
	if !touches(iam.KindOperation) && !touches(iam.KindRole) {
		return access, nil
	}
	oldOperations, newOperations := sides[*iam.Operation](view, iam.KindOperation)
	oldRoles, newRoles := sides[*iam.Role](view, iam.KindRole)
	var holders []Shift
	if touches(iam.KindOperation) {
		holders = view.lonePermissions()
	}
	if err := cmp.Or(r.Err(), view.err); err != nil {
		return access, err
	}
	names := make(map[string]string)
	for _, role := range slices.Concat(oldRoles, newRoles) {
		names[role.ID] = role.Name
	}
	for id, name := range names {
		holders = append(holders, Shift{RoleID: id, RoleName: name})
	}

	before, after := decide.NewPolicy(oldOperations, oldRoles), decide.NewPolicy(newOperations, newRoles)
	for _, s := range holders {
		s.Gains = firstNames(after.Gains(before, s.RoleID, s.Permission))
		s.Loses = firstNames(before.Gains(after, s.RoleID, s.Permission))
		if s.Gains.Count+s.Loses.Count > 0 {
			access.Count++
			i, _ := slices.BinarySearchFunc(access.Shifts, s, greatestFirst)
			access.Shifts = slices.Insert(access.Shifts, i, s)[:min(access.Count, maxShifts)]
		}
	}
	return access, nil
}

func greatestFirst(x, y Shift) int {
	return cmp.Or(y.Gains.Count-x.Gains.Count, y.Loses.Count-x.Loses.Count,
		strings.Compare(x.RoleID, y.RoleID), strings.Compare(x.Permission.String(), y.Permission.String()))
}

// sides returns every record of a kind, before the write and after it.
func sides[R iam.Record](p *planner, kind iam.Kind) (before, after []R) {
	for key, value := range p.stored.Scan(schema.OfKind(kind)) {
		record := decode[R](p, key, value)
		if before = append(before, record); p.find(key) == nil {
			after = append(after, record)
		}
	}
	for _, c := range p.ofKind(kind) {
		if c.after != "" {
			after = append(after, decode[R](p, c.key, c.after))
		}
	}
	return before, after
}

// lonePermissions counts, by permission, the stored grants that outlast the write.
func (p *planner) lonePermissions() []Shift {
	found := make(map[iam.Pattern]Shift)
	for key, value := range p.stored.Scan(schema.OfKind(iam.KindGrant)) {
		grant := decode[*iam.Grant](p, key, value)
		if p.err != nil {
			return nil
		}
		if grant.RoleID == "" && p.after(key) != "" {
			found[grant.Permission] = Shift{Permission: grant.Permission, Grants: found[grant.Permission].Grants + 1}
		}
	}
	return slices.Collect(maps.Values(found))
}
