// Package model holds the evaluator, the index, the store and the planner to a
// naive reading of the rules, which shares no logic with them.
package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// state is every record, by a name made from its identifying fields.
type state map[string]iam.Record

// builtIn is the state of a new cluster.
func builtIn() state {
	s := make(state)
	for _, record := range append(iam.Builtins(), iam.Viewer.Record(), iam.Member.Record(), iam.Admin.Record()) {
		s[nameOf(record)] = record
	}
	return s
}

func nameOf(record iam.Record) string {
	var id string
	switch r := record.(type) {
	case *iam.Domain:
		id = r.ID
	case *iam.Project:
		id = r.ID
	case *iam.User:
		id = r.ID
	case *iam.Group:
		id = r.ID
	case *iam.Role:
		id = r.ID
	case *iam.ServiceGrant:
		id = r.ID
	case *iam.Operation:
		id = r.Name.String()
	case *iam.Membership:
		id = r.GroupID + "/" + r.UserID
	case *iam.Grant:
		id = r.Actor.String() + "/" + r.RoleID + "/" + r.Permission.String() + "/" + r.Target.String()
	case *iam.Revocation:
		id = r.JTI + "/" + r.UserID
	case *iam.Caller:
		id = r.SpiffeID
	case *iam.Issuer:
		id = r.Iss
	}
	return string(record.Kind()) + ":" + id
}

func text(record iam.Record) string { return string(testkit.JSON(iam.Change{Record: record})) }

func clone(record iam.Record) iam.Record {
	return testkit.Must(iam.DecodeAs(record.Kind(), []byte(text(record)))).Record
}

func all[R iam.Record](s state) (records []R) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if r, ok := s[name].(R); ok {
			records = append(records, r)
		}
	}
	return records
}

func (s state) lines() []string {
	var lines []string
	for _, record := range s {
		lines = append(lines, text(record))
	}
	slices.Sort(lines)
	return lines
}

func (s state) lacks(name string) bool {
	return name != "system" && !strings.HasSuffix(name, ":") && s[name] == nil
}

// orphaned reports that something which record cannot do without is missing.
func (s state) orphaned(record iam.Record) bool {
	var needs []string
	switch r := record.(type) {
	case *iam.Project:
		needs = []string{"domain:" + r.DomainID, "project:" + r.ParentID}
	case *iam.User:
		needs = []string{"domain:" + r.DomainID}
	case *iam.Group:
		needs = []string{"domain:" + r.DomainID}
	case *iam.Role:
		needs = []string{"domain:" + r.DomainID}
	case *iam.Membership:
		needs = []string{"group:" + r.GroupID, "user:" + r.UserID}
	case *iam.Grant:
		needs = []string{r.Actor.String(), r.Target.String(), "role:" + r.RoleID}
	case *iam.ServiceGrant:
		needs = []string{"user:" + r.UserID, "project:" + r.ProjectID}
	}
	return slices.ContainsFunc(needs, s.lacks)
}

// pruned returns record without what it mentions that is missing.
func (s state) pruned(record iam.Record) iam.Record {
	role := func(id string) bool { return s.lacks("role:" + id) }
	target := func(t iam.Target) bool { return s.lacks(t.String()) }
	if !slices.Contains([]iam.Kind{iam.KindRole, iam.KindServiceGrant, iam.KindIssuer, iam.KindCaller}, record.Kind()) {
		return record
	}
	record = clone(record)
	switch r := record.(type) {
	case *iam.Role:
		r.Implies = slices.DeleteFunc(r.Implies, role)
	case *iam.ServiceGrant:
		r.RoleIDs = slices.DeleteFunc(r.RoleIDs, role)
	case *iam.Issuer:
		r.SpeaksFor = slices.DeleteFunc(r.SpeaksFor, target)
	case *iam.Caller:
		if r.Targets = slices.DeleteFunc(r.Targets, target); s.lacks("user:" + r.UserID) {
			r.UserID = ""
		}
	}
	return record
}

func (s state) revoke(r iam.Revocation) {
	if old, ok := s[nameOf(&r)].(*iam.Revocation); ok {
		r.ExpiresAt, r.IssuedBefore = max(r.ExpiresAt, old.ExpiresAt), max(r.IssuedBefore, old.IssuedBefore)
		r.UserDeleted = r.UserDeleted || old.UserDeleted
	}
	s[nameOf(&r)] = &r
}

// apply returns the state after a write, or nil if the write is at fault.
func (s state) apply(changes []iam.Change, now iam.Instant) state {
	next, given := maps.Clone(s), make(map[string]iam.Change)
	for _, c := range changes {
		name := nameOf(c.Record)
		if r, ok := c.Record.(*iam.Revocation); ok {
			next.revoke(*r)
			continue
		}
		if other, twice := given[name]; twice && (other.Delete != c.Delete || !c.Delete && text(other.Record) != text(c.Record)) {
			return nil
		}
		if given[name], next[name] = c, c.Record; c.Delete {
			delete(next, name)
		}
	}
	for size := -1; size != len(next); {
		size = len(next)
		maps.DeleteFunc(next, func(name string, r iam.Record) bool { return given[name].Record == nil && next.orphaned(r) })
	}
	for _, u := range all[*iam.User](s) {
		if next.lacks("user:" + u.ID) {
			next.revoke(iam.Revocation{UserID: u.ID, IssuedBefore: now, UserDeleted: true})
		}
	}
	for name, record := range next {
		next[name] = next.pruned(record)
		if next.orphaned(record) || given[name].Record != nil && next[name] != record && text(next[name]) != text(record) {
			return nil
		}
	}
	if !next.sound() {
		return nil
	}
	return next
}

func (s state) sound() bool {
	for _, r := range all[*iam.Revocation](s) {
		if !r.UserDeleted && s.lacks("user:"+r.UserID) {
			return false
		}
	}
	for _, p := range all[*iam.Project](s) {
		for above, steps := p, 0; above.ParentID != ""; steps++ {
			if above = s["project:"+above.ParentID].(*iam.Project); above.DomainID != p.DomainID || steps > len(s) {
				return false
			}
		}
	}
	taken := make(map[string]bool)
	take := func(name string) bool {
		free := !taken[name]
		taken[name] = true
		return free
	}
	for _, r := range all[*iam.Role](s) {
		if s.closure(r.Implies)[r.ID] || r.DomainID == "" && !take("role "+r.Name) {
			return false
		}
	}
	for _, o := range all[*iam.Operation](s) {
		for _, alias := range o.Aliases {
			if !take("alias " + alias) {
				return false
			}
		}
	}
	return true
}

// closure returns the roles that exist among ids, and all that they imply.
func (s state) closure(ids []string) map[string]bool {
	set := make(map[string]bool)
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		if role, ok := s["role:"+ids[0]].(*iam.Role); ok && !set[role.ID] {
			set[role.ID], ids = true, append(ids, role.Implies...)
		}
	}
	return set
}
