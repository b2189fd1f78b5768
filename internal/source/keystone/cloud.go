package keystone

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	rootDomain = "<<keystone.domain.root>>"
	noDomain   = "<<null>>"
	// neverInactive is the user option that exempts from disable_user_account_days_inactive.
	neverInactive = "1004"
)

// The prefixes of the ids by which Keystone revokes. A token that was made from
// one of Keystone's lists them in derived_from.
const (
	AuditPrefix       = "keystone:audit:"
	ChainPrefix       = "keystone:chain:"
	TrustPrefix       = "keystone:trust:"
	AccessTokenPrefix = "keystone:access-token:"
	ConsumerPrefix    = "keystone:consumer:"
)

// revokedPrefixes is in the order of the table's columns.
var revokedPrefixes = [...]string{AuditPrefix, ChainPrefix, TrustPrefix, AccessTokenPrefix, ConsumerPrefix}

// Cloud turns rows into changes of records. Several rows can make one record, so
// it remembers what it must of each. Roles are not emitted: see Roles.
type Cloud struct {
	settings iam.Store
	today    time.Time
	emit     func(iam.Change)
	err      error

	domains, exempt map[string]bool
	users           map[string]Row // only where inactivity counts
	ttl             map[string]int
	permanent       map[iam.Membership]bool
	verified        map[iam.Membership]map[string]time.Time // by provider
	assigned        map[assignment]reaches
	revoked         map[string]iam.Instant
	roles           map[string]iam.Role
	implied         map[[2]string]bool
	rolesChanged    bool
}

type assignment struct {
	actor        iam.Actor
	target, role string
}

// reaches is what the rows of an assignment say, by the kind of target in their type.
type reaches [iam.ProjectTarget + 1]iam.Reach

// NewCloud returns an empty cloud, whose users are judged inactive or not as of now.
func NewCloud(settings iam.Store, now time.Time, emit func(iam.Change)) *Cloud {
	return &Cloud{
		settings: settings, today: dayOf(now), emit: emit, rolesChanged: true,
		domains: map[string]bool{}, exempt: map[string]bool{}, users: map[string]Row{}, ttl: map[string]int{},
		permanent: map[iam.Membership]bool{}, verified: map[iam.Membership]map[string]time.Time{}, assigned: map[assignment]reaches{},
		revoked: map[string]iam.Instant{}, roles: map[string]iam.Role{}, implied: map[[2]string]bool{},
	}
}

func dayOf(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// Err returns the first value that could not be read. After one, nothing may be used.
func (c *Cloud) Err() error { return c.err }

// truth reads a boolean as PostgreSQL, MariaDB or JSON writes it. NULL is false.
func truth(text string) bool { return text == "t" || text == "true" || text == "1" }

func (c *Cloud) time(text string) time.Time {
	layout := time.DateTime
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	t, err := time.Parse(layout, text)
	if err != nil {
		c.err = cmp.Or(c.err, fmt.Errorf("keystone's database holds the time %.40q, which cannot be read", text))
	}
	return t
}

func set[K comparable, V any](m map[K]V, key K, value V, keep bool) {
	if keep {
		m[key] = value
	} else {
		delete(m, key)
	}
}

func (c *Cloud) put(record iam.Record, keep bool) { c.emit(iam.Change{Record: record, Delete: !keep}) }

// Put adds or replaces a row.
func (c *Cloud) Put(row Row) { c.apply(row, true) }

// Remove removes a row, of which only the primary key is needed.
func (c *Cloud) Remove(row Row) { c.apply(row, false) }

func (c *Cloud) apply(row Row, keep bool) {
	switch v := &row.Values; row.Table {
	case Projects:
		c.project(row, keep)
	case UserOptions:
		if v[1] == neverInactive {
			set(c.exempt, v[0], truth(v[2]), keep)
			if user, ok := c.users[v[0]]; ok {
				c.user(user, true)
			}
		}
	case Users:
		c.user(row, keep)
	case Groups:
		c.put(&iam.Group{ID: v[0], DomainID: v[1], Name: v[2]}, keep)
	case Providers:
		minutes, _ := strconv.Atoi(v[1]) // NULL is zero
		set(c.ttl, v[0], minutes, keep)
		for m := range c.verified {
			c.membership(m)
		}
	case Memberships:
		m := iam.Membership{UserID: v[0], GroupID: v[1]}
		set(c.permanent, m, true, keep)
		c.membership(m)
	case ExpiringMemberships:
		m := iam.Membership{UserID: v[0], GroupID: v[1]}
		byProvider := c.verified[m]
		if delete(byProvider, v[2]); keep {
			if byProvider == nil {
				byProvider = make(map[string]time.Time)
			}
			byProvider[v[2]] = c.time(v[3])
		}
		set(c.verified, m, byProvider, len(byProvider) > 0)
		c.membership(m)
	case Roles:
		set(c.roles, v[0], iam.Role{ID: v[0], Name: v[1], DomainID: strings.TrimPrefix(v[2], noDomain)}, keep)
		c.rolesChanged = true
	case ImpliedRoles:
		set(c.implied, [2]string{v[0], v[1]}, true, keep)
		c.rolesChanged = true
	case Assignments, SystemAssignments:
		c.assign(row, keep)
	case Revocations:
		if keep { // a revocation only ever tightens
			c.revoke(row)
		}
	case Services:
		var extra struct {
			Name string `json:"name"`
		}
		_ = json.Unmarshal([]byte(v[3]), &extra) // it may have none
		c.put(&iam.Service{ID: v[0], Type: v[1], Name: extra.Name, Disabled: iam.Disabled(!truth(v[2]))}, keep)
	case Endpoints:
		c.put(&iam.Endpoint{ID: v[0], ServiceID: v[1], Interface: v[2], Region: v[3], URL: v[4], Disabled: iam.Disabled(!truth(v[5]))}, keep)
	}
}

func (c *Cloud) project(row Row, keep bool) {
	id, name, domain, parent, disabled := row.Values[0], row.Values[1], row.Values[2], row.Values[3], iam.Disabled(!truth(row.Values[4]))
	was, is := c.domains[id], keep && truth(row.Values[5])
	if id == rootDomain || id == "" {
		return
	}
	if parent == domain {
		parent = ""
	}
	if was || is {
		c.put(&iam.Domain{ID: id, Name: name, Disabled: disabled}, is)
	}
	if !is {
		c.put(&iam.Project{ID: id, Name: name, DomainID: domain, ParentID: parent, Disabled: disabled}, keep)
	}
	if set(c.domains, id, true, is); is != was {
		for a := range c.assigned {
			if a.target == id {
				c.grant(a, iam.DomainTarget)
				c.grant(a, iam.ProjectTarget)
			}
		}
	}
}

func (c *Cloud) user(row Row, keep bool) {
	id, enabled := row.Values[0], truth(row.Values[2])
	if days := c.settings.InactiveDays; days > 0 {
		set(c.users, id, row, keep)
		if active := cmp.Or(row.Values[4], row.Values[3]); active != "" && !c.exempt[id] {
			enabled = enabled && c.today.Before(dayOf(c.time(active)).AddDate(0, 0, days))
		}
	}
	c.put(&iam.User{ID: id, DomainID: row.Values[1], Disabled: iam.Disabled(!enabled)}, keep)
}

func (c *Cloud) membership(key iam.Membership) {
	m := key
	if !c.permanent[key] {
		for provider, at := range c.verified[key] {
			minutes := int64(cmp.Or(c.ttl[provider], c.settings.AuthorizationTTL))
			m.ExpiresAt = max(m.ExpiresAt, iam.InstantOfMicros(at.UnixMicro()+minutes*time.Minute.Microseconds()))
		}
	}
	c.put(&m, c.permanent[key] || m.ExpiresAt != 0)
}

var assignmentTypes = map[string]struct {
	actor  iam.ActorKind
	target iam.TargetKind
}{
	"UserProject": {iam.UserActor, iam.ProjectTarget}, "GroupProject": {iam.GroupActor, iam.ProjectTarget},
	"UserDomain": {iam.UserActor, iam.DomainTarget}, "GroupDomain": {iam.GroupActor, iam.DomainTarget},
	"UserSystem": {iam.UserActor, iam.SystemTarget}, "GroupSystem": {iam.GroupActor, iam.SystemTarget},
}

// AssignmentType returns the type of the rows of a grant.
func AssignmentType(g *iam.Grant) string {
	for name, kinds := range assignmentTypes {
		if kinds.actor == g.Actor.Kind && kinds.target == g.Target.Kind {
			return name
		}
	}
	return ""
}

func (c *Cloud) assign(row Row, keep bool) {
	kinds, known := assignmentTypes[row.Values[0]]
	a, side := assignment{iam.Actor{Kind: kinds.actor, ID: row.Values[1]}, row.Values[2], row.Values[3]}, iam.Self
	if system := kinds.target == iam.SystemTarget; !known || system != (row.Table == SystemAssignments) || system && a.target != "system" {
		return
	}
	if truth(row.Values[4]) {
		side = iam.Below
	}
	r := c.assigned[a]
	if r[kinds.target] &^= side; keep {
		r[kinds.target] |= side
	}
	set(c.assigned, a, r, r != reaches{})
	if c.grant(a, kinds.target); kinds.target == iam.ProjectTarget && c.domains[a.target] {
		c.grant(a, iam.DomainTarget)
	}
}

func (c *Cloud) grant(a assignment, kind iam.TargetKind) {
	r := c.assigned[a]
	g := &iam.Grant{Actor: a.actor, RoleID: a.role, Target: iam.Target{Kind: kind, ID: a.target}, Reach: r[kind]}
	switch {
	case kind == iam.DomainTarget && c.domains[a.target]: // an inherited project row on a domain reaches its projects
		g.Reach |= r[iam.ProjectTarget] & iam.Below
	case kind == iam.SystemTarget: // inherited or not, it reaches only the system
		g.Target, g.Reach = iam.System, min(g.Reach, iam.Self)
	case kind == iam.ProjectTarget && c.domains[a.target]:
		g.Reach = 0
	}
	c.put(g, g.Reach != 0)
}

// revoke reads an event by its narrowest selector. One that names only a project,
// a role or a domain is written when that is deleted, which no decision outlasts.
func (c *Cloud) revoke(row Row) {
	before := c.time(row.Values[0])
	for i, prefix := range revokedPrefixes {
		if id := row.Values[2+i]; id != "" {
			// Keystone lets no more be exchanged, so what is left expires within one lifetime.
			c.put(&iam.Revocation{JTI: prefix + id, ExpiresAt: iam.InstantOf(before.Add(iam.TokenLifetime + time.Minute))}, true)
			return
		}
	}
	// Keystone compares whole seconds.
	if user, until := row.Values[1], iam.InstantOf(before.Truncate(time.Second).Add(time.Second))-1; user != "" && until > c.revoked[user] {
		c.revoked[user] = until
		c.put(&iam.Revocation{UserID: user, IssuedBefore: until}, true)
	}
}

// Roles returns every role, by id. They may imply each other in a cycle.
func (c *Cloud) Roles() []*iam.Role {
	implies := make(map[string][]string)
	for pair := range c.implied {
		implies[pair[0]] = append(implies[pair[0]], pair[1])
	}
	var roles []*iam.Role
	for _, id := range slices.Sorted(maps.Keys(c.roles)) {
		role := c.roles[id]
		role.Implies = slices.Sorted(slices.Values(implies[id]))
		roles = append(roles, &role)
	}
	c.rolesChanged = false
	return roles
}
