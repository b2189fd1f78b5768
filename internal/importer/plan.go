package importer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// planner works out the write that makes the state's copy equal to a reading.
type planner struct {
	Options
	*reading
	state   map[string]iam.Record // by key
	store   iam.Store
	domains map[string]bool // those that are imported

	wanted map[string]iam.Record
	notes  []string
	// assignments is Keystone's grants that are carried over, as Keystone has them.
	assignments []*iam.Grant
	// version is that of the write, once it is made.
	version iam.Version
}

func (p *planner) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}
func (p *planner) want(record iam.Record) { p.wanted[schema.Key(record)] = record }
func (p *planner) whole() bool            { return len(p.Domain) == 0 }

func (p *planner) route(domain string) *iam.Route {
	route, _ := p.state[schema.Key(&iam.Route{DomainID: domain})].(*iam.Route)
	return route
}

func domainIn(records map[string]iam.Record, key string) string { return apply.DomainOf(records[key]) }

// domainOfRow returns the domain of Keystone's row under a key, or "" if either is missing.
func (p *planner) domainOfRow(key string) string {
	if id := domainIn(p.records, key); p.records[schema.Key(&iam.Domain{ID: id})] != nil {
		return id
	}
	return ""
}

// served reports whether Corbel will know one of Keystone's users or groups as that.
func (p *planner) served(key string) bool {
	domain := p.domainOfRow(key)
	if domain == "" || iam.ReservedUser(key[1:]) {
		return false
	} else if route := p.route(domain); route != nil && !p.domains[domain] {
		return route.Identity == iam.InKeystone || domainIn(p.state, key) == domain
	}
	return p.domains[domain] || p.store.AllDomains && p.state[schema.Key(&iam.Domain{ID: domain})] == nil
}

func (p *planner) chooseDomains() error {
	p.domains = make(map[string]bool)
	for _, id := range p.Domain {
		if p.domains[id] = true; p.records[schema.Key(&iam.Domain{ID: id})] == nil && p.route(id) == nil {
			return fmt.Errorf("--domain: Keystone has no domain with the id %q", id)
		}
	}
	for _, record := range p.records {
		if d, ok := record.(*iam.Domain); ok && p.whole() {
			p.domains[d.ID] = true
		}
	}
	other := func(h iam.Home) bool { return h != iam.InRaft && h != iam.InKeystone }
	for _, record := range p.state {
		route, ok := record.(*iam.Route)
		if !ok {
			continue
		}
		switch id := route.DomainID; {
		case p.domains[id] && (other(route.Identity) || other(route.Assignments)):
			return fmt.Errorf("the domain %q is partly in a directory or in OpenFGA, and cannot be imported: name the others with --domain", id)
		case p.domains[id]:
		case p.whole() && (route.Mirrored || route.Projects == iam.InKeystone):
			p.domains[id] = true // Keystone has deleted it
		case p.whole() && !route.Remote():
			p.note("Keystone has no domain %q, which stays as it is", id)
		case route.Mirrored && p.Follow:
			return fmt.Errorf("the domain %q is mirrored too, and one follower keeps all such domains: add --domain %[1]s", id)
		}
	}
	return nil
}

func (p *planner) plan() (changes []iam.Change, err error) {
	if err := p.chooseDomains(); err != nil {
		return nil, err
	}
	p.wanted, p.store.AllDomains = make(map[string]iam.Record), p.store.AllDomains && !p.whole()
	if p.want(&p.store); p.Follow {
		p.want(&p.mirror)
	}
	var roles *roleMap
	if !p.IdentitiesOnly {
		roles = p.mapRoles()
	}
	for _, key := range slices.Sorted(maps.Keys(p.records)) {
		p.take(key, roles)
	}
	for key, record := range p.wanted {
		if existing := p.state[key]; existing == nil || value(existing) != value(record) {
			changes = append(changes, iam.Change{Record: record})
		}
	}
	mirrored := p.Follow
	for key, record := range p.state {
		if route, ok := record.(*iam.Route); ok {
			mirrored = mirrored || route.Mirrored && !p.domains[route.DomainID]
		} else if p.wanted[key] == nil && p.owns(key) {
			changes = append(changes, iam.Change{Record: record, Delete: true})
		}
	}
	if !mirrored && p.state[schema.Key(&p.mirror)] != nil {
		changes = append(changes, iam.Change{Record: &p.mirror, Delete: true})
	}
	return changes, p.checkLosses(changes)
}

// take wants the record of one of Keystone's rows, if that is imported.
func (p *planner) take(key string, roles *roleMap) {
	imported := func(key string) bool { return p.domains[p.domainOfRow(key)] && !iam.ReservedUser(key[1:]) }
	switch r := p.records[key].(type) {
	case *iam.Domain:
		if route := iam.RouteTo(r.ID, iam.InRaft); p.domains[r.ID] {
			route.Mirrored, route.IdentitiesOnly = p.Follow, p.IdentitiesOnly
			p.want(r)
			p.want(route)
		}
	case *iam.Project:
		if parent, ok := p.records[schema.TargetKey(r.Parent())].(*iam.Project); ok && imported(key) && bool(parent.Disabled && !r.Disabled) {
			p.note("the project %s is enabled below a disabled one: Keystone lets it be used, and Corbel does not", r.ID)
		}
		if imported(key) {
			p.want(r)
		}
	case *iam.User, *iam.Group:
		if imported(key) {
			p.want(r)
		}
	case *iam.Membership:
		if user := imported(schema.Key(&iam.User{ID: r.UserID})); user && p.served(schema.Key(&iam.Group{ID: r.GroupID})) {
			p.want(r)
		} else if user {
			p.note("%s is left out: the group's domain is neither imported nor served", schema.Describe(key))
		}
	case *iam.Grant:
		if roles != nil && (r.Target == iam.System && p.whole() || imported(schema.TargetKey(r.Target))) {
			p.takeGrant(r, roles)
		}
	case *iam.Revocation:
		if existing, ok := p.state[key].(*iam.Revocation); ok {
			r.Tighten(existing)
		}
		if r.JTI != "" && !r.ExpiresAt.Lapsed(p.mirror.AsOf) || imported(schema.Key(&iam.User{ID: r.UserID})) {
			p.want(r)
		}
	case *iam.Service, *iam.Endpoint:
		e, isEndpoint := r.(*iam.Endpoint)
		if err := (iam.Change{Record: r}).Normalize(); p.whole() && err != nil {
			p.note("%s is left out: %v", schema.Describe(key), err)
		} else if p.whole() && (!isEndpoint || p.wanted[schema.Key(&iam.Service{ID: e.ServiceID})] != nil) {
			p.want(r)
		}
	}
}

func (p *planner) takeGrant(g *iam.Grant, roles *roleMap) {
	if !p.served(schema.ActorKey(g.Actor)) || roles.roles[g.RoleID] == nil {
		p.note("%s is left out: its role or actor has no row, as with a directory's users, or is in a domain that is neither imported nor served", schema.Describe(schema.Key(g)))
		return
	}
	p.assignments = append(p.assignments, g)
	for _, id := range roles.standIns(g.RoleID) {
		grant := &iam.Grant{Actor: g.Actor, RoleID: id, Target: g.Target, Reach: g.Reach}
		key := schema.Key(grant)
		if other, ok := p.wanted[key].(*iam.Grant); ok {
			grant.Reach |= other.Reach
		}
		if existing, ok := p.state[key].(*iam.Grant); ok && g.Target == iam.System && existing.Reach != iam.Self {
			grant = existing // a global grant, which only Corbel can have made
		}
		p.want(grant)
	}
}

// owns reports whether a stored record is one that only Keystone could have given, and so goes when its row has.
func (p *planner) owns(key string) bool {
	keystones := func(key string) bool { return p.route(domainIn(p.state, key)) != nil }
	imported := func(key string) bool { return keystones(key) && p.domains[domainIn(p.state, key)] }
	switch r := p.state[key].(type) {
	case *iam.Domain, *iam.Project, *iam.User, *iam.Group:
		return imported(key)
	case *iam.Membership:
		return imported(schema.Key(&iam.User{ID: r.UserID})) && keystones(schema.Key(&iam.Group{ID: r.GroupID}))
	case *iam.Grant:
		return !p.IdentitiesOnly && r.RoleID != "" && r.ExpiresAt == 0 && keystones(schema.ActorKey(r.Actor)) &&
			(imported(schema.TargetKey(r.Target)) || r.Target == iam.System && r.Reach == iam.Self && p.whole() && !iam.ReservedRole(&iam.Role{ID: r.RoleID}))
	case *iam.Service, *iam.Endpoint:
		return p.whole() && p.hasCatalog && iam.KeystoneShaped(key[1:])
	}
	return false
}
