package cloud

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Write is a batch, sent where the routing says. It has one of its fields, since no write spans two stores.
type Write struct {
	Batch *apply.Batch
	// Assignments is grants, with the ids of Keystone's roles.
	Assignments []iam.Change
}

// lookupRun is how many ids are looked up in one query.
const lookupRun = 2000

// router sees the state as a batch would leave it, and some of Keystone's rows.
type router struct {
	stored  store.Reader
	batch   *apply.Batch
	store   *iam.Store
	routing *source.Routing // as it is stored
	routes  map[string]*iam.Route
	rows    map[string]iam.Record // by key
	roles   []*iam.Role
	added   map[string]iam.Record
	err     error
}

// Route decides where a batch is written. A record in Raft can refer only to other
// records, so each of Keystone's users, groups, projects and domains that the batch
// refers to gets a placeholder. That is disabled, and so gives nothing by itself.
func (k *Keystone) Route(ctx context.Context, stored store.Reader, batch *apply.Batch) (Write, error) {
	items, err := batch.Stored()
	if err != nil {
		return Write{}, err
	}
	r := &router{stored: stored, batch: batch, routes: map[string]*iam.Route{}, rows: map[string]iam.Record{}, added: map[string]iam.Record{}}
	if r.routing, err = k.source.RoutingOf(stored); err != nil || r.routing == nil && !batch.Has(iam.KindStore) {
		return Write{Batch: batch}, err
	}
	r.store = cmp.Or(r.after(&iam.Store{ID: iam.InKeystone}), &iam.Store{})
	// Keystone is asked about what would dangle, what would be assigned there, and what is new.
	needed, fresh := make(map[string]bool), make(map[string]bool)
	var grants []iam.Change
	targets := make(map[iam.Target]bool)
	others := 0
	for key, value := range items {
		c, err := schema.Change(key, value)
		refs, _ := schema.Refs(nil, key, value) // a delete has those that its key gives
		if err != nil {
			return Write{}, err
		}
		if v, ok := c.Record.(*iam.Revocation); ok && v.UserID != "" && !v.UserDeleted {
			refs = append(refs, schema.Ref{Key: schema.Key(&iam.User{ID: v.UserID})})
		}
		g, elsewhere := c.Record.(*iam.Grant)
		if elsewhere && !c.Delete {
			targets[g.Target] = true
		}
		if elsewhere = elsewhere && g.Target != iam.System && r.mayAssignElsewhere(g.Target); elsewhere {
			grants = append(grants, c)
		} else {
			others++
		}
		for _, ref := range refs {
			if placeable(ref.Key) && (elsewhere || !c.Delete && r.value(ref.Key) == "") {
				needed[ref.Key] = true
			}
		}
		if placeable(key) && !c.Delete && r.store.AllDomains && r.route(apply.DomainOf(c.Record)) == nil {
			if _, exists := stored.Get(key); !exists {
				fresh[key] = true
			}
		}
	}
	if err := r.lookUp(ctx, k, needed, fresh); err != nil {
		return Write{}, err
	}
	for target := range targets {
		key := schema.TargetKey(target)
		if route := r.route(apply.DomainOf(cmp.Or(r.record(key), r.rows[key]))); route != nil && route.Assignments != iam.InRaft && route.Assignments != iam.InKeystone {
			return Write{}, problem.Newf(problem.BadRequest, "the grants on %q are kept in the store %q: write them there", target, route.Assignments)
		}
	}
	if assigned := slices.DeleteFunc(slices.Clone(grants), func(c iam.Change) bool { return !r.assignsElsewhere(c) }); len(assigned) > 0 {
		if others > 0 || len(assigned) < len(grants) {
			return Write{}, problem.Newf(problem.BadRequest, "%s is kept in Keystone, and other records of this write in Raft: no write spans two stores, so apply them apart", describe(assigned[0].Record))
		}
		return r.assignments(assigned)
	}
	for key := range needed {
		r.place(key)
	}
	return Write{Batch: batch.With(slices.Collect(maps.Values(r.added)))}, r.err
}

func describe(record iam.Record) string { return schema.Describe(schema.Key(record)) }

func placeable(key string) bool {
	kind := schema.KindOf(key)
	return kind == iam.KindDomain || kind == iam.KindProject || kind == iam.KindUser && !iam.ReservedUser(key[1:]) || kind == iam.KindGroup
}

func (r *router) value(key string) string {
	value, ok := r.batch.Lookup(key)
	if !ok {
		value, _ = r.stored.Get(key)
	}
	return value
}

// record returns the record under a key as the batch would leave it, or nil.
func (r *router) record(key string) iam.Record {
	value := r.value(key)
	if value == "" {
		return nil
	}
	record, err := schema.Decode(key, value)
	r.err = cmp.Or(r.err, err)
	return record
}

func (r *router) after[R iam.Record](identity R) R {
	record, _ := r.record(schema.Key(identity)).(R)
	return record
}

// route returns a domain's route record, or nil.
func (r *router) route(domain string) *iam.Route {
	route, ok := r.routes[domain]
	if !ok {
		route = r.after(&iam.Route{DomainID: domain})
		r.routes[domain] = route
	}
	return route
}

// mayAssignElsewhere reports whether a target is not known to keep its grants in Raft.
func (r *router) mayAssignElsewhere(t iam.Target) bool {
	record := r.record(schema.TargetKey(t))
	if record == nil {
		return true
	}
	route := r.route(apply.DomainOf(record))
	return route != nil && route.Assignments == iam.InKeystone
}

// served returns Keystone's row under a key and its domain's route, unless that is not served or a record hides it.
func (r *router) served(key string) (iam.Record, *iam.Route) {
	row := r.rows[key]
	if row == nil {
		return nil, nil
	}
	domain := apply.DomainOf(row)
	route := r.route(domain)
	if route == nil && r.store.AllDomains && r.after(&iam.Domain{ID: domain}) == nil {
		route = iam.RouteTo(domain, iam.InKeystone)
	}
	if record := r.record(key); route == nil || record != nil && apply.DomainOf(record) != domain {
		return nil, nil
	}
	return row, route
}

func (r *router) assignsElsewhere(c iam.Change) bool {
	g, _ := c.Record.(*iam.Grant)
	if key := schema.TargetKey(g.Target); r.value(key) == "" {
		_, route := r.served(key)
		return route != nil && route.Assignments == iam.InKeystone
	}
	return true
}

// lookUp reads the rows under some keys, and refuses any of the fresh ones that Keystone has.
func (r *router) lookUp(ctx context.Context, k *Keystone, needed, fresh map[string]bool) error {
	for key := range needed {
		kind := map[iam.Kind]iam.ActorKind{iam.KindUser: iam.UserActor, iam.KindGroup: iam.GroupActor}[schema.KindOf(key)]
		if kind == 0 || r.routing == nil {
			continue
		}
		if entry, err := k.stores.Entry(ctx, r.routing, iam.Actor{Kind: kind, ID: key[1:]}); err != nil {
			return err
		} else if entry != nil {
			r.rows[key] = entry
		}
	}
	if len(needed)+len(fresh) == 0 {
		return nil
	}
	if !r.store.AllDomains && !r.routing.Live() && !slices.ContainsFunc(slices.Collect(maps.Values(r.routes)), func(r *iam.Route) bool { return r != nil && r.Live() }) {
		return nil
	}
	keys := slices.Concat(slices.Collect(maps.Keys(needed)), slices.Collect(maps.Keys(fresh)))
	// A write that cannot concern Keystone's ids does not wait for it to come back.
	if err := r.read(ctx, k, keys); err != nil && (len(needed) > 0 || slices.ContainsFunc(keys, func(key string) bool { return iam.KeystoneShaped(key[1:]) })) {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(fresh)) {
		if row := r.rows[key]; row != nil {
			return problem.Newf(problem.BadRequest, "%s is Keystone's, and one id cannot have two origins: give its domain %q a route, or choose another id", schema.Describe(key), apply.DomainOf(row))
		}
	}
	return nil
}

func (r *router) read(ctx context.Context, k *Keystone, keys []string) error {
	if k.primary == nil {
		return errNoPrimary
	}
	cloud := keystone.NewCloud(*r.store, time.Now(), func(c iam.Change) {
		if key := schema.Key(c.Record); !c.Delete && placeable(key) {
			r.rows[key] = c.Record
		}
	})
	for run := range slices.Chunk(keys, lookupRun) {
		var need keystone.Need
		for _, key := range run {
			list := cmp.Or(map[iam.Kind]*[]string{iam.KindUser: &need.Users, iam.KindGroup: &need.Groups}[schema.KindOf(key)], &need.Places)
			*list = append(*list, key[1:])
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		rows, _, err := k.primary.Read(ctx, need)
		if cancel(); err != nil {
			return errPrimaryDown
		}
		for _, row := range rows {
			cloud.Put(row)
		}
	}
	r.roles = cloud.Roles()
	return cloud.Err()
}

// place adds a placeholder for one of Keystone's rows, and for all above it.
func (r *router) place(key string) {
	row, route := r.served(key)
	if _, given := r.batch.Lookup(key); given || row == nil || r.added[key] != nil || r.value(key) != "" {
		return
	}
	switch row := row.(type) {
	case *iam.Project:
		if route.Projects == iam.InKeystone {
			row.Disabled, r.added[key] = true, row
			r.place(schema.TargetKey(row.Parent()))
		}
	case *iam.User:
		if row.Disabled = true; route.Identity != iam.InRaft {
			r.added[key] = row
		}
	case *iam.Group:
		r.added[key] = row
	}
	if domain := (&iam.Domain{ID: route.DomainID, Disabled: true}); r.after(domain) == nil {
		if named, ok := r.rows[schema.Key(domain)].(*iam.Domain); ok {
			domain.Name = named.Name
		}
		r.added[schema.Key(domain)], r.added[schema.Key(route)] = domain, route
	}
}

// assignments checks grants against Keystone's rows, which have no foreign keys to do so.
func (r *router) assignments(grants []iam.Change) (Write, error) {
	for _, c := range grants {
		g, _ := c.Record.(*iam.Grant)
		target, route := r.served(schema.TargetKey(g.Target))
		actor, _ := r.served(schema.ActorKey(g.Actor))
		role, fault := r.role(g.RoleID), ""
		switch {
		case g.RoleID == "" || g.ExpiresAt != 0:
			fault = "Keystone's assignments have no lone permissions and do not expire"
		case role == nil:
			fault = "Keystone has no role of that id, nor of that role's name"
		case c.Delete:
		case target == nil || actor == nil:
			fault = "its actor or its target is not one of Keystone's"
		case role.DomainID != "" && role.DomainID != route.DomainID:
			fault = "the role belongs to another domain"
		}
		if fault != "" {
			return Write{}, problem.Newf(problem.BadRequest, "%s would be kept in Keystone, but %s", describe(g), fault)
		}
		g.RoleID = role.ID
	}
	return Write{Assignments: grants}, r.err
}

// role returns Keystone's namesake of the role record with an id or, with no such record, its role of that id.
func (r *router) role(id string) *iam.Role {
	record := r.after(&iam.Role{ID: id})
	for _, role := range r.roles {
		same := role.ID == id
		if record != nil {
			same = role.Name == record.Name && role.DomainID == record.DomainID
		}
		if same && !iam.ReservedRole(role) {
			return role
		}
	}
	return nil
}
