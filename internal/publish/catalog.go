package publish

import (
	"cmp"
	"iter"
	"net/url"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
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
		c.SetVersion(p.version(s))
		services, next, err = route.Take(enabledServices(s.Snapshot, page.After, filters), page.Limit, func(s service) string { return s.ID })
		return err
	})
	if err != nil {
		return err
	}
	return route.ReplyPage(c, services, next)
}

func (p *Publisher) admitReader(c *route.Call, s state) error {
	if c.By.ID.IsZero() {
		token, err := c.Bearer()
		if err != nil {
			return err
		}
		return p.WithBearer(s.Stored, token, func(authority.Bearer) error { return nil })
	}
	if _, unknown := s.Trust().Callers.Match(c.By); unknown != nil {
		return unknown
	}
	return nil
}

// enabledServices leaves out a service that has no endpoint where the filters ask for one.
func enabledServices(r store.Reader, after string, filters url.Values) iter.Seq2[service, error] {
	passes := func(name, value string) bool { return !filters.Has(name) || filters.Get(name) == value }
	return func(yield func(service, error) bool) {
		for record, err := range schema.Each[*iam.Service](r, schema.OfKind(iam.KindService).After(schema.Key(&iam.Service{ID: after}))) {
			if err != nil {
				yield(service{}, err)
				return
			}
			if bool(record.Disabled) || !passes("type", record.Type) {
				continue
			}
			s := service{ID: record.ID, Type: record.Type, Name: record.Name}
			for e, failed := range schema.Referring[*iam.Endpoint](r, schema.Key(record), schema.OfKind(iam.KindEndpoint)) {
				if err = cmp.Or(err, failed); err == nil && !bool(e.Disabled) && passes("interface", e.Interface) && passes("region", e.Region) {
					s.Endpoints = append(s.Endpoints, endpoint{e.ID, e.Interface, e.Region, e.URL})
				}
			}
			wanted := s.Endpoints != nil || !filters.Has("interface") && !filters.Has("region")
			if (wanted || err != nil) && !yield(s, err) {
				return
			}
		}
	}
}
