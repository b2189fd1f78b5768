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

// Access compares the policy that r reads, on which p was planned, with the
// one that p would leave.
func (p *Plan) Access(r store.Reader) (access Access, err error) {
	if p.policy == nil {
		return access, nil
	}
	view := &planner{stored: r, changes: p.changes}
	var changes []iam.Change
	for _, c := range slices.Concat(view.ofKind(iam.KindOperation), view.ofKind(iam.KindRole)) {
		if c.effective() {
			change, err := schema.Change(c.key, c.after)
			view.fail(err)
			changes = append(changes, change)
		}
	}
	var holders []Shift
	if slices.ContainsFunc(view.ofKind(iam.KindOperation), func(c change) bool { return c.effective() }) {
		holders = view.lonePermissions()
	}
	if err := cmp.Or(r.Err(), view.err); err != nil {
		return access, err
	}
	before, after := p.policy, p.policy.With(changes)
	for role := range after.Roles() {
		if role != before.Role(role.ID) {
			holders = append(holders, Shift{RoleID: role.ID, RoleName: role.Name})
		}
	}
	for role := range before.Roles() {
		if after.Role(role.ID) == nil {
			holders = append(holders, Shift{RoleID: role.ID, RoleName: role.Name})
		}
	}

	gains, loses := after.GainsOver(before), before.GainsOver(after)
	for _, s := range holders {
		for range gains(s.RoleID, s.Permission) {
			s.Gains.Count++
		}
		for range loses(s.RoleID, s.Permission) {
			s.Loses.Count++
		}
		if s.Gains.Count+s.Loses.Count > 0 {
			access.Shifts = append(access.Shifts, s)
		}
	}
	slices.SortFunc(access.Shifts, greatestFirst)
	access.Count, access.Shifts = len(access.Shifts), access.Shifts[:min(len(access.Shifts), maxShifts)]
	for i := range access.Shifts {
		s := &access.Shifts[i]
		s.Gains.Operations, s.Loses.Operations = firstNames(gains, s), firstNames(loses, s)
	}
	return access, nil
}

func firstNames(of decide.Gains, s *Shift) []string {
	all := slices.Sorted(of(s.RoleID, s.Permission))
	return all[:min(len(all), maxNames)]
}

func greatestFirst(x, y Shift) int {
	return cmp.Or(y.Gains.Count-x.Gains.Count, y.Loses.Count-x.Loses.Count,
		strings.Compare(x.RoleID, y.RoleID), strings.Compare(x.Permission.String(), y.Permission.String()))
}

// lonePermissions counts, by permission, the stored grants that outlast the write.
func (p *planner) lonePermissions() []Shift {
	found := make(map[iam.Pattern]Shift)
	for key, value := range p.stored.Scan(schema.OfKind(iam.KindGrant)) {
		if schema.GivesRole(key) {
			continue
		}
		grant := p.decode[*iam.Grant](key, value)
		if p.err != nil {
			return nil
		}
		if p.after(key) != "" {
			found[grant.Permission] = Shift{Permission: grant.Permission, Grants: found[grant.Permission].Grants + 1}
		}
	}
	return slices.Collect(maps.Values(found))
}
