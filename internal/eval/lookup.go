package eval

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Entry is the versions of one id.
type Entry struct {
	ID       string   `json:"id"`
	Owner    string   `json:"owner" doc:"The workspace, or _shared. A workspace's own id hides a shared one."`
	Versions []string `json:"versions" doc:"The least first."`
	Latest   string   `json:"latest"`
}

// EntryQuery asks for a page of a registry.
type EntryQuery struct {
	Search       string `json:"search,omitzero" maxLength:"100" doc:"Only the ids that hold this text."`
	route.Paging `embed:""`
}

var (
	versionsFrom = content.Scoped(`SELECT id, version FROM corbel_specs WHERE tenant = $1 AND kind = $2 AND id IN (
		SELECT DISTINCT id FROM corbel_specs WHERE tenant = $1 AND kind = $2 AND id > $3 AND lower(id) LIKE $4 ESCAPE '\' ORDER BY id LIMIT $5)`)
	versionsOf = content.Scoped(`SELECT version FROM corbel_specs WHERE tenant = $1 AND kind = $2 AND id = $3`)
	readSpec   = content.Scoped(`SELECT digest, case_count, body FROM corbel_specs WHERE tenant = $1 AND kind = $2 AND id = $3 AND version = $4`)
)

// List lists a workspace's own specs and the shared ones, in order of id.
func (r Registry[S]) List(ctx context.Context, s *Service, by *tenant.Principal, q EntryQuery) (list route.Listing[Entry], _ error) {
	page, err := q.Page()
	if err != nil {
		return list, err
	}
	entries := make(map[string]Entry)
	for _, o := range s.ownerOf(by).inOrder() {
		rows, err := o.Rows(ctx, versionsFrom, func(r *spec.Ref) []any { return []any{&r.ID, &r.Version} },
			r.Kind, page.After, content.Contains(q.Search), page.Limit+1)
		if err != nil {
			return list, err
		}
		for _, row := range rows {
			if e, listed := entries[row.ID]; !listed || e.Owner == o.name {
				entries[row.ID] = Entry{ID: row.ID, Owner: o.name, Versions: append(e.Versions, row.Version)}
			}
		}
	}
	sorted := slices.SortedFunc(maps.Values(entries), func(x, y Entry) int { return strings.Compare(x.ID, y.ID) })
	list = route.Cut(sorted, page.Limit, func(e Entry) string { return e.ID })
	for i := range list.Items {
		list.Items[i].Latest = spec.SortVersions(list.Items[i].Versions)
	}
	return list, nil
}

func (r Registry[S]) errMissing(name string) error {
	return problem.Newf(problem.NotFound, "there is no %s %.210q in this workspace, and no shared one", r.Kind, name)
}

// Versions lists the versions of one id.
func (r Registry[S]) Versions(ctx context.Context, s *Service, by *tenant.Principal, ref tenant.Ref) (Entry, error) {
	return r.entry(ctx, s.ownerOf(by), ref.ID)
}

func (r Registry[S]) entry(ctx context.Context, from owner, id string) (Entry, error) {
	for _, o := range from.inOrder() {
		if spec.CheckID("", id) != nil {
			break
		}
		if versions, err := o.Column[string](ctx, versionsOf, r.Kind, id); err != nil || versions != nil {
			return Entry{id, o.name, versions, spec.SortVersions(versions)}, err
		}
	}
	return Entry{}, r.errMissing(id)
}

// found is a stored spec. A dataset has the number of its cases in place of them.
type found[S spec.Spec] struct {
	pin   spec.Pin
	value S
	cases int
	owner owner
}

// find returns the spec that a reference stands for now.
func (r Registry[S]) find(ctx context.Context, from owner, ref spec.Ref) (f found[S], err error) {
	if ref.Check("") != nil {
		return f, r.errMissing(ref.String())
	}
	if ref.Version == "" || ref.Version == spec.Latest {
		entry, err := r.entry(ctx, from, ref.ID)
		if ref.Version = entry.Latest; err != nil {
			return f, err
		}
	}
	for _, o := range from.inOrder() {
		if f, err = r.read(ctx, o, ref); !problem.Is(err, problem.NotFound) {
			break
		}
	}
	return f, err
}

func (r Registry[S]) read(ctx context.Context, o owner, ref spec.Ref) (found[S], error) {
	rows, err := o.Rows(ctx, readSpec, func(f *found[S]) []any { return []any{&f.pin.Digest, &f.cases, content.JSON(&f.value)} }, r.Kind, ref.ID, ref.Version)
	if len(rows) == 0 {
		return found[S]{}, cmp.Or(err, r.errMissing(ref.String()))
	}
	f := rows[0]
	f.pin.ID, f.pin.Version, f.pin.Owner, f.owner = ref.ID, ref.Version, o.name, o
	return f, err
}

// pinned returns the very spec that a run of a tenant's was given, or nothing for a nil pin.
func (r Registry[S]) pinned(ctx context.Context, t content.Tenant, pin *spec.Pin) (found[S], error) {
	if pin == nil {
		return found[S]{}, nil
	}
	if pin.Owner == Shared {
		t = t.Beside(Shared)
	}
	return r.read(ctx, owner{pin.Owner, t}, spec.Ref{ID: pin.ID, Version: pin.Version})
}

// Get returns one version, as it can be registered again.
func (r Registry[S]) Get(ctx context.Context, s *Service, by *tenant.Principal, ref spec.Ref) (S, error) {
	f, err := r.find(ctx, s.ownerOf(by), ref)
	if d, ok := any(&f.value).(*spec.Dataset); ok && err == nil {
		d.Cases, err = casesIn(ctx, f.owner.Tenant, f.pin.Digest, 0, f.cases)
	}
	return f.value, err
}
