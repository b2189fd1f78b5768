package iam

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
)

// Home is where some of a domain's facts are kept.
type Home string

// The homes. Keystone is also the id of its store record.
const (
	InRaft     Home = RaftStore
	InKeystone Home = "keystone"
)

// Store says how to read Keystone's database, a directory or OpenFGA. Its address is each node's own.
type Store struct {
	ID Home `json:"id"`
	// AllDomains serves the domains that have no record, the system assignments and the catalog.
	AllDomains bool `json:"all_domains,omitzero"`
	// AuthorizationTTL, in minutes, and InactiveDays repeat two options of keystone.conf.
	AuthorizationTTL int `json:"default_authorization_ttl,omitzero"`
	InactiveDays     int `json:"disable_user_account_days_inactive,omitzero"`

	// A store other than Keystone has one of these, and nothing else.
	LDAP    *Directory `json:"ldap,omitzero"`
	OpenFGA *Tuples    `json:"openfga,omitzero"`
}

// Route says that a domain's ids are the cloud's, and where each part of it is
// kept. A domain with no route is Corbel's own, and no other store touches it.
type Route struct {
	DomainID    string `json:"domain_id"`
	Identity    Home   `json:"identity"`
	Projects    Home   `json:"projects"`
	Assignments Home   `json:"assignments"`
	// Mirrored means that its records in Raft are copies, as old as the Mirror.
	Mirrored bool `json:"mirrored,omitzero"`
	// IdentitiesOnly means that an import left its grants to Corbel, so none of them is a copy.
	IdentitiesOnly bool `json:"identities_only,omitzero"`
}

// RouteTo returns the route that keeps all of a domain in one home.
func RouteTo(domainID string, home Home) *Route {
	return &Route{DomainID: domainID, Identity: home, Projects: home, Assignments: home}
}

// Live reports whether any part of the domain is read from Keystone's database.
func (r *Route) Live() bool {
	return r.Identity == InKeystone || r.Projects == InKeystone || r.Assignments == InKeystone
}

// Homes returns where its identity, projects and assignments are.
func (r *Route) Homes() [3]Home { return [...]Home{r.Identity, r.Projects, r.Assignments} }

// Remote reports whether any part of the domain is kept outside Raft.
func (r *Route) Remote() bool { return r.Homes() != [...]Home{InRaft, InRaft, InRaft} }

// Mirror says how current the copies of Keystone's rows are.
type Mirror struct {
	ID   Home    `json:"id"`
	AsOf Instant `json:"as_of"`
	// Position is absent for a database that has none.
	Position Positions `json:"position,omitzero"`
}

// KeystoneShaped reports whether Keystone could have made an id.
var KeystoneShaped = regexp.MustCompile(`^(default|[0-9a-f]{32}|[0-9a-f]{64})$`).MatchString

// Kind implements Record.
func (*Store) Kind() Kind { return KindStore }

// Kind implements Record.
func (*Route) Kind() Kind { return KindRoute }

// Kind implements Record.
func (*Mirror) Kind() Kind { return KindMirror }

func (s *Store) identify() error { return required("id", string(s.ID)) }
func (s *Store) normalize() error {
	switch {
	case s.ID == InRaft:
		return errors.New("the id raft is that of Corbel's own log")
	case s.ID == InKeystone && s.LDAP == nil && s.OpenFGA == nil:
	case s.ID != InKeystone && s.LDAP != nil && *s == Store{ID: s.ID, LDAP: s.LDAP}:
		return s.LDAP.normalize()
	case s.ID != InKeystone && s.OpenFGA != nil && *s == Store{ID: s.ID, OpenFGA: s.OpenFGA}:
		return s.OpenFGA.normalize()
	default:
		return errors.New("a store either has the id keystone, or has one of ldap and openfga and no other field")
	}
	const most = 1_000_000
	if min(s.AuthorizationTTL, s.InactiveDays) < 0 || max(s.AuthorizationTTL, s.InactiveDays) > most {
		return fmt.Errorf("default_authorization_ttl and disable_user_account_days_inactive must be from 0 to %d", most)
	}
	return nil
}

func (r *Route) identify() error { return required("domain_id", r.DomainID) }
func (r *Route) normalize() error {
	for _, home := range []*Home{&r.Identity, &r.Projects, &r.Assignments} {
		*home = cmp.Or(*home, InKeystone)
		if err := required("a store's id", string(*home)); err != nil {
			return err
		}
	}
	switch {
	case r.DomainID == OwnDomain:
		return errors.New("the reserved domain cannot be routed")
	case r.Projects != InRaft && r.Projects != InKeystone:
		return errors.New("projects must be raft or keystone")
	case r.Projects == InRaft && r.Assignments == InKeystone:
		return errors.New("assignments can be in keystone only if projects are too")
	}
	return nil
}

func (m *Mirror) identify() error {
	if m.ID != InKeystone {
		return fmt.Errorf("id must be %q", InKeystone)
	}
	return nil
}
func (m *Mirror) normalize() error { return present("as_of", m.AsOf) }

// ReservedRole reports whether another store's role would pass for a built-in one.
func ReservedRole(r *Role) bool {
	builtin := func(s string) bool { return s == Operator || WorkspaceRoleOf(s) != "" }
	return builtin(r.ID) || builtin(r.Name)
}

// ReservedUser reports whether an id is of a form that only the reserved domain has.
func ReservedUser(id string) bool { return id == Operator || IsPerson(id) || IsKeyUser(id) }
