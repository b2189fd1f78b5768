package source

import "github.com/corbel-iam/corbel/internal/iam"

// Routing says which domains are Keystone's, and where their parts are kept. It is immutable.
type Routing struct {
	// Store is Keystone's record, or nil; and Others is the rest.
	Store  *iam.Store
	Others map[iam.Home]*iam.Store
	// Directories is the routes whose identity is in one.
	Directories []*iam.Route
	// Mirror is nil unless a round of mirroring has been recorded.
	Mirror *iam.Mirror
	// Rest is the route of the domains that have no record, or nil if those are not served.
	Rest *iam.Route
	// Users, Projects and Mirrored say whether any domain has its users in
	// Keystone, its projects there, or is a copy.
	Users, Projects, Mirrored bool
	// Remote says whether any domain has a part outside Raft.
	Remote bool

	routes map[string]*iam.Route
}

// NewRouting compiles records, which the caller must not change afterwards.
func NewRouting(stores []*iam.Store, routes []*iam.Route, mirror *iam.Mirror) *Routing {
	r := &Routing{Others: make(map[iam.Home]*iam.Store), Mirror: mirror, routes: make(map[string]*iam.Route, len(routes))}
	for _, store := range stores {
		if store.ID == iam.InKeystone {
			r.Store = store
		} else {
			r.Others[store.ID] = store
		}
	}
	if r.Store != nil && r.Store.AllDomains {
		r.Rest, r.Users, r.Projects, r.Remote = iam.RouteTo("", iam.InKeystone), true, true, true
	}
	for _, route := range routes {
		r.routes[route.DomainID] = route
		r.Users = r.Users || route.Identity == iam.InKeystone
		r.Projects = r.Projects || route.Projects == iam.InKeystone
		r.Mirrored, r.Remote = r.Mirrored || route.Mirrored, r.Remote || route.Remote()
		if r.Others[route.Identity] != nil {
			r.Directories = append(r.Directories, route)
		}
	}
	return r
}

// Of returns the route of a domain that has a record, or nil if it is Corbel's own.
func (r *Routing) Of(domainID string) *iam.Route { return r.routes[domainID] }

// Live reports whether anything is read from Keystone's database.
func (r *Routing) Live() bool { return r != nil && (r.Users || r.Projects) }

// Empty reports that there is no store, and no route.
func (r *Routing) Empty() bool { return r.Store == nil && len(r.Others)+len(r.routes) == 0 }
