package model

import (
	"maps"
	"path"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// verdict is all that the rules say about one operation on one target.
type verdict struct {
	failed []decide.Reason // empty if it is allowed
	via    []string
	roles  []string
}

// lineage returns target and all above it, or nil; and whether all are enabled.
func (s state) lineage(target iam.Target) (line []iam.Target, enabled bool) {
	switch r := s[target.String()].(type) {
	case *iam.Project:
		above := iam.Target{Kind: iam.DomainTarget, ID: r.DomainID}
		if r.ParentID != "" {
			above = iam.Target{Kind: iam.ProjectTarget, ID: r.ParentID}
		}
		line, enabled = s.lineage(above)
		return append(line, target), enabled && !bool(r.Disabled)
	case *iam.Domain:
		return []iam.Target{iam.System, target}, !bool(r.Disabled)
	}
	if target == iam.System {
		return []iam.Target{iam.System}, true
	}
	return nil, false
}

func (s state) inside(target iam.Target, set iam.TargetSet) bool {
	line, _ := s.lineage(target)
	return set[iam.System] || slices.ContainsFunc(line, func(t iam.Target) bool { return set[t] })
}

func glob(pattern iam.Pattern, op *iam.Operation) bool {
	matched, _ := path.Match(pattern.String(), op.Name.String())
	return matched || slices.Contains(op.Aliases, pattern.String())
}

func permits(permission iam.Pattern, op *iam.Operation) bool {
	switch {
	case op == nil, op.Name.Service == "corbel" && permission.Service != "corbel":
		return false
	case op.Privileged:
		return permission == op.Name || permission.String() == "*:*:*"
	}
	return glob(permission, op)
}

func (s state) tokenHolds(token *decide.Token, sub string, user *iam.User) bool {
	for _, r := range all[*iam.Revocation](s) {
		if slices.Contains(token.IDs, r.JTI) || user != nil && r.UserID == sub && token.IssuedAt <= r.IssuedBefore {
			return false
		}
	}
	if user == nil {
		return token.SpeaksFor[iam.System]
	}
	return user.DomainID != iam.OwnDomain && s.inside(iam.Target{Kind: iam.DomainTarget, ID: user.DomainID}, token.SpeaksFor)
}

func (s state) grantsReaching(sub string, target iam.Target, now iam.Instant) (grants []*iam.Grant) {
	live := func(expiry iam.Instant) bool { return expiry == 0 || now < expiry }
	line, _ := s.lineage(target)
	for _, g := range all[*iam.Grant](s) {
		m, isMember := s["membership:"+g.Actor.ID+"/"+sub].(*iam.Membership)
		mine := g.Actor.String() == "user:"+sub || g.Actor.Kind == iam.GroupActor && isMember && live(m.ExpiresAt)
		reaches := g.Target == target && g.Reach != iam.Below || g.Target != target && slices.Contains(line, g.Target) && g.Reach != iam.Self
		if mine && reaches && live(g.ExpiresAt) {
			grants = append(grants, g)
		}
	}
	return grants
}

// delegated returns the roles that a delegation lets count on target.
func (s state) delegated(sub string, d *iam.Delegation, target iam.Target) map[string]bool {
	roles := s.closure(d.RoleIDs)
	grant, ok := s["service_grant:"+d.GrantID].(*iam.ServiceGrant)
	maps.DeleteFunc(roles, func(id string, _ bool) bool {
		return target.String() != "project:"+d.ProjectID ||
			d.GrantID != "" && (!ok || grant.UserID != sub || grant.ProjectID != d.ProjectID || !s.closure(grant.RoleIDs)[id])
	})
	return roles
}

func (s state) decide(subject decide.Subject, target iam.Target, name string, now iam.Instant) (v verdict) {
	fail := func(failed bool, reason decide.Reason) bool {
		if failed {
			v.failed = append(v.failed, reason)
		}
		return failed
	}
	user, _ := s["user:"+subject.Sub].(*iam.User)
	noRoles := fail(subject.Token != nil && !s.tokenHolds(subject.Token, subject.Sub, user), decide.CredentialInvalid)
	_, enabled := s.lineage(target)
	noRoles = fail(user == nil || bool(user.Disabled) || bool(s["domain:"+user.DomainID].(*iam.Domain).Disabled) || !enabled, decide.NoGrant) || noRoles

	var op *iam.Operation
	for _, o := range all[*iam.Operation](s) {
		if o.Name.String() == name || slices.Contains(o.Aliases, name) {
			op = o
		}
	}
	fail(op == nil, decide.UnknownOperation)

	granted := false
	for _, g := range s.grantsReaching(subject.Sub, target, now) {
		allows := g.RoleID == "" && permits(g.Permission, op)
		granted = granted || allows
		allows = allows && subject.Delegation == nil
		for id := range s.closure([]string{g.RoleID}) {
			role := s["role:"+id].(*iam.Role)
			permitted := slices.ContainsFunc(role.Permissions, func(p iam.Pattern) bool { return permits(p, op) })
			granted = granted || permitted
			if subject.Delegation == nil || s.delegated(subject.Sub, subject.Delegation, target)[id] {
				if allows = allows || permitted; role.DomainID == "" {
					v.roles = append(v.roles, role.Name)
				}
			}
		}
		if allows {
			v.via = append(v.via, via(g.RoleID, g.Permission, g.Target))
		}
	}
	fail(!granted, decide.NoGrant)
	fail(subject.Delegation != nil && v.via == nil, decide.OutsideDelegation)

	if r := subject.Restrictions; r != nil {
		line, _ := s.lineage(target)
		noRoles = fail(r.Targets != nil && (line == nil || !s.inside(target, r.Targets)), decide.Restricted) || r.Operations != nil || noRoles
		fail(r.Operations != nil && !slices.ContainsFunc(r.Operations, func(p iam.Pattern) bool { return op != nil && glob(p, op) }), decide.Restricted)
	}
	if subject.Token != nil && subject.Token.Services != nil {
		noRoles = true
		fail(op == nil || !slices.Contains(subject.Token.Services, op.Name.Service), decide.Restricted)
	}
	if slices.Sort(v.roles); noRoles {
		v.roles = nil
	}
	v.roles = slices.Compact(v.roles)
	return v
}

func via(roleID string, permission iam.Pattern, on iam.Target) string {
	return roleID + "/" + permission.String() + "@" + on.String()
}
