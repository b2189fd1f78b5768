package apply

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// DomainOf returns the id of a domain, or that of a project's, a user's or a group's; or else "".
func DomainOf(record iam.Record) string {
	switch r := record.(type) {
	case *iam.Domain:
		return r.ID
	case *iam.Project:
		return r.DomainID
	case *iam.User:
		return r.DomainID
	case *iam.Group:
		return r.DomainID
	}
	return ""
}

// checkOrigins keeps Keystone's ids and Corbel's own from coming to stand for each other.
func (p *planner) checkOrigins() {
	exists := func(_, value string) bool { return value != "" }
	if !p.touches(iam.KindStore, iam.KindRoute) && (!p.touches(iam.KindDomain, iam.KindProject, iam.KindUser, iam.KindGroup) ||
		p.first(iam.KindStore, exists) == "" && p.first(iam.KindRoute, exists) == "") {
		return
	}
	p.checkHomes()
	fault := func(c change, err error) { p.faults.add(c.at, fmt.Errorf("%s %w", schema.Describe(c.key), err)) }
	for _, c := range p.ofKind(iam.KindRoute) {
		switch domain := schema.Key(&iam.Domain{ID: c.key[1:]}); {
		case c.after == "" && c.before != "" && p.after(domain) != "":
			fault(c, errors.New("cannot go while its domain stays, since a domain's origin never changes"))
		case c.after != "" && c.before == "" && p.before(domain) != "":
			fault(c, errors.New("names a domain of Corbel's own, and a domain's origin never changes"))
		}
	}
	routed := func(domain string, value func(string) string) bool {
		return value(schema.Key(&iam.Route{DomainID: domain})) != ""
	}
	for _, c := range p.ofKind(iam.KindDomain) {
		if id := c.key[1:]; c.before == "" && p.workspaceIn(c.key, c.after) != nil && (iam.KeystoneShaped(id) || routed(id, p.after)) {
			fault(c, errors.New("cannot be a workspace: its id is kept for Keystone's domains"))
		}
	}
	for _, c := range slices.Concat(p.ofKind(iam.KindProject), p.ofKind(iam.KindUser), p.ofKind(iam.KindGroup)) {
		if c.effective() && c.before != "" && c.after != "" {
			from, to := DomainOf(p.decode[iam.Record](c.key, c.before)), DomainOf(p.decode[iam.Record](c.key, c.after))
			if routed(from, p.before) != routed(to, p.after) {
				fault(c, fmt.Errorf("cannot move from the domain %q to %q: one is Keystone's, and the other Corbel's own", from, to))
			}
		}
	}
}

// checkHomes has each route name stores of the kinds that can hold its parts.
func (p *planner) checkHomes() {
	store := func(id iam.Home, value func(string) string) *iam.Store {
		key := schema.Key(&iam.Store{ID: id})
		return cmp.Or(p.decode[*iam.Store](key, value(key)), &iam.Store{})
	}
	for _, c := range p.ofKind(iam.KindStore) {
		if id := iam.Home(c.key[1:]); c.before != "" && c.after != "" && (store(id, p.before).LDAP == nil) != (store(id, p.after).LDAP == nil) {
			p.faults.add(c.at, fmt.Errorf("%s cannot change its kind", schema.Describe(c.key)))
		}
	}
	for _, c := range p.ofKind(iam.KindRoute) {
		if r := p.decode[*iam.Route](c.key, c.after); r != nil && (store(r.Identity, p.after).OpenFGA != nil || store(r.Assignments, p.after).LDAP != nil) {
			p.faults.add(c.at, fmt.Errorf("%s: a directory holds only identity, and OpenFGA only assignments", schema.Describe(c.key)))
		}
	}
	unmapped := func(key, value string) bool {
		if r := p.decode[*iam.Route](key, value); r != nil {
			layout := store(r.Identity, p.after).LDAP
			return layout != nil && layout.UnmappedIDs
		}
		return false
	}
	// Only a write that concerns a directory is held to this, so that a stored state blocks no other.
	for _, c := range slices.Concat(p.ofKind(iam.KindStore), p.ofKind(iam.KindRoute)) {
		if schema.KindOf(c.key) == iam.KindRoute && !unmapped(c.key, c.after) || schema.KindOf(c.key) == iam.KindStore && store(iam.Home(c.key[1:]), p.after).LDAP == nil {
			continue
		}
		one := p.first(iam.KindRoute, unmapped)
		if other := p.first(iam.KindRoute, func(key, value string) bool { return key != one && unmapped(key, value) }); other != "" {
			p.faults.add(c.at, fmt.Errorf("the domains %q and %q would both have unmapped_ids, so one's users and groups could pass for the other's", one[1:], other[1:]))
		}
		return
	}
}
