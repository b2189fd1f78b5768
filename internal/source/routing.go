package source

import "github.com/corbel-iam/corbel/internal/iam"

// Routing says which domains are Keystone's, and where their parts are kept. It is immutable.
type Routing struct {
	Store *iam.Store
	// Mirror is nil unless a round of mirroring has been recorded.
	Mirror *iam.Mirror
	// Rest is the route of the domains that have no record, or nil if those are not served.
	Rest *iam.Route
	// Users, Projects and Mirrored say whether any domain has its users in
	// Keystone, its projects there, or is a copy.
	Users, Projects, Mirrored bool

	routes map[string]*iam.Route
}

// NewRouting compiles records, which the caller must not change afterwards.
func NewRouting(store *iam.Store, routes []*iam.Route, mirror *iam.Mirror) *Routing {
	r := &Routing{Store: store, Mirror: mirror, routes: make(map[string]*iam.Route, len(routes))}
	if store != nil && store.AllDomains {
		r.Rest, r.Users, r.Projects = iam.RouteTo("", iam.InKeystone), true, true
	}
	for _, route := range routes {
		r.routes[route.DomainID] = route
		r.Users = r.Users || route.Identity == iam.InKeystone
		r.Projects = r.Projects || route.Projects == iam.InKeystone
		r.Mirrored = r.Mirrored || route.Mirrored
	}
	return r
}

// Of returns the route of a domain that has a record, or nil if it is Corbel's own.
func (r *Routing) Of(domainID string) *iam.Route { return r.routes[domainID] }

// Live reports whether anything is read from Keystone's database.
func (r *Routing) Live() bool { return r != nil && (r.Users || r.Projects) }
