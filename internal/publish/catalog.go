package publish

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

type service struct {
	ID        string     `json:"id"`
	Type      string     `json:"type"`
	Name      string     `json:"name,omitzero"`
	Endpoints []endpoint `json:"endpoints"`
}

type endpoint struct {
	ID        string `json:"id"`
	Interface string `json:"interface"`
	Region    string `json:"region,omitzero"`
	URL       string `json:"url"`
}

// catalog answers a caller by its SVID, or on the public listener anyone with a live token.
func (p *Publisher) catalog(c *route.Call) error {
	page, filters, err := c.Page("type", "interface", "region")
	if err != nil {
		return err
	}
	var services []service
	var next string
	err = p.read(func(s state) (err error) {
		if err := p.admitReader(c, s); err != nil {
			return err
		}
		version, entries := p.version(s), storedServices(s.Snapshot, page.After)
		if routing := s.Routing(); routing != nil && routing.Rest != nil {
			var at iam.Position
			if entries, at, err = p.withKeystones(c.R.Context(), s.Snapshot, page.After); err != nil {
				return err
			}
			version.Registry = append(slices.Clone(version.Registry), at)
		}
		c.SetVersion(version)
		services, next, err = route.Take(enabledServices(entries, filters), page.Limit, func(s service) string { return s.ID })
		return err
	})
	if err != nil {
		return err
	}
	return c.ReplyPage(services, next)
}

func (p *Publisher) admitReader(c *route.Call, s state) error {
	if c.By.ID.IsZero() {
		token, err := c.Bearer()
		if err != nil {
			return err
		}
		_, err = p.WithAnyBearer(c.R.Context(), s.Stored, token, func(authority.Bearer) error { return nil })
		return err
	}
	if _, unknown := s.Trust().Callers.Match(c.By); unknown != nil {
		return unknown
	}
	return nil
}

// entry is a service's record, with those of its endpoints.
type entry struct {
	*iam.Service
	endpoints []*iam.Endpoint
}

func storedServices(r store.Reader, after string) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for record, err := range schema.Each[*iam.Service](r, schema.OfKind(iam.KindService).After(schema.Key(&iam.Service{ID: after}))) {
			e := entry{Service: record}
			if err == nil {
				for endpoint, failed := range schema.Referring[*iam.Endpoint](r, schema.Key(record), schema.OfKind(iam.KindEndpoint)) {
					e.endpoints, err = append(e.endpoints, endpoint), cmp.Or(err, failed)
				}
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// withKeystones is storedServices, with those of Keystone's whose ids no record has.
func (p *Publisher) withKeystones(ctx context.Context, r store.Reader, after string) (iter.Seq2[entry, error], iam.Position, error) {
	if p.Stores.Keystone == nil {
		return nil, iam.Position{}, join.ErrNoAddress
	}
	records, at, err := p.Stores.Keystone.Catalog(ctx)
	if err == nil {
		_, err = p.Stores.Age(at, time.Now())
	}
	entries := make(map[string]entry)
	slices.SortFunc(records, func(a, b iam.Record) int { return cmp.Compare(schema.Key(a), schema.Key(b)) })
	for _, record := range records {
		switch r := record.(type) {
		case *iam.Service:
			if r.ID > after {
				entries[r.ID] = entry{Service: r}
			}
		case *iam.Endpoint:
			if e, ok := entries[r.ServiceID]; ok {
				entries[r.ServiceID] = entry{e.Service, append(e.endpoints, r)}
			}
		}
	}
	for e, failed := range storedServices(r, after) {
		if err = cmp.Or(err, failed); err == nil {
			entries[e.ID] = e
		}
	}
	return func(yield func(entry, error) bool) {
		for _, id := range slices.Sorted(maps.Keys(entries)) {
			if !yield(entries[id], nil) {
				return
			}
		}
	}, at.Public(), err
}

// enabledServices leaves out a service that has no endpoint where the filters ask for one.
func enabledServices(entries iter.Seq2[entry, error], filters url.Values) iter.Seq2[service, error] {
	passes := func(name, value string) bool { return !filters.Has(name) || filters.Get(name) == value }
	return func(yield func(service, error) bool) {
		for record, err := range entries {
			if err != nil {
				yield(service{}, err)
				return
			}
			if bool(record.Disabled) || !passes("type", record.Type) {
				continue
			}
			s := service{ID: record.ID, Type: record.Type, Name: record.Name}
			for _, e := range record.endpoints {
				if !bool(e.Disabled) && passes("interface", e.Interface) && passes("region", e.Region) {
					s.Endpoints = append(s.Endpoints, endpoint{e.ID, e.Interface, e.Region, e.URL})
				}
			}
			wanted := s.Endpoints != nil || !filters.Has("interface") && !filters.Has("region")
			if wanted && !yield(s, nil) {
				return
			}
		}
	}
}
