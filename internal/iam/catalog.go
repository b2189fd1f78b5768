package iam

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Service is an entry of the service catalog.
type Service struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Name     string   `json:"name,omitzero"`
	Disabled Disabled `json:"enabled"`
}

// Endpoint is one address of a Service.
type Endpoint struct {
	ID        string   `json:"id"`
	ServiceID string   `json:"service_id"`
	Interface string   `json:"interface"`
	Region    string   `json:"region,omitzero"`
	URL       string   `json:"url"`
	Disabled  Disabled `json:"enabled"`
}

// Interfaces is who an endpoint can be for, the default first.
var Interfaces = []string{"public", "internal", "admin"}

// Kind implements Record.
func (*Service) Kind() Kind { return KindService }

// Kind implements Record.
func (*Endpoint) Kind() Kind { return KindEndpoint }

func (s *Service) identify() error  { return required("id", s.ID) }
func (s *Service) normalize() error { return cmp.Or(required("type", s.Type), displayName(s.Name)) }

func (e *Endpoint) identify() error { return required("id", e.ID) }
func (e *Endpoint) normalize() error {
	if e.Interface = cmp.Or(e.Interface, Interfaces[0]); !slices.Contains(Interfaces, e.Interface) {
		return fmt.Errorf("interface %.80q is not one of %s", e.Interface, strings.Join(Interfaces, ", "))
	}
	// Keystone's URLs hold templates such as %(project_id)s, which are no valid escapes.
	if u, err := url.Parse(strings.ReplaceAll(e.URL, "%(", "(")); err != nil || u.Scheme == "" || u.Host == "" || u.User != nil {
		return errors.New("url must be absolute, such as https://nova.example/v2.1, and hold no password")
	}
	return cmp.Or(required("service_id", e.ServiceID), required("url", e.URL), optional("region", e.Region))
}
