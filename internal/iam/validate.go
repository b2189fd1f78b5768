package iam

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

// Normalize checks all that can be checked of c without the rest of the
// state, and puts its record in canonical form.
func (c Change) Normalize() error {
	if err := c.Record.identify(); err != nil {
		return err
	}
	if !c.Delete {
		return c.Record.normalize()
	}
	if c.Record.Kind() == KindRevocation {
		return errors.New("a revocation cannot be deleted: it only ever tightens")
	}
	return nil
}

func required(field, value string) error {
	if err := CheckID(value); err != nil {
		return fmt.Errorf("%s %w", field, err)
	}
	return nil
}

func optional(field, value string) error {
	if value == "" {
		return nil
	}
	return required(field, value)
}

func present[T comparable](field string, value T) error {
	var zero T
	if value == zero {
		return fmt.Errorf("%s is required", field)
	}
	return nil
}

// displayName bounds a name that no key is built from.
func displayName(name string) error {
	if len(name) > 4*MaxIDBytes {
		return fmt.Errorf("name is longer than %d bytes", 4*MaxIDBytes)
	}
	return nil
}

// idSet sorts a list of ids and drops repeats.
func idSet(field string, ids *[]string) error {
	for _, id := range *ids {
		if err := required("an entry of "+field, id); err != nil {
			return err
		}
	}
	slices.Sort(*ids)
	*ids = slices.Compact(*ids)
	return nil
}

// valueSet is idSet for parsed values.
func valueSet[T interface {
	comparable
	fmt.Stringer
}](field string, values *[]T) error {
	for _, v := range *values {
		if err := present("an entry of "+field, v); err != nil {
			return err
		}
	}
	slices.SortFunc(*values, func(a, b T) int { return strings.Compare(a.String(), b.String()) })
	*values = slices.Compact(*values)
	return nil
}

func (d *Domain) identify() error { return required("id", d.ID) }
func (d *Domain) normalize() error {
	if d.Workspace == nil {
		return displayName(d.Name)
	}
	return cmp.Or(CheckWorkspaceID(d.ID), displayName(d.Name), optional("workspace.owner", d.Workspace.Owner), optional("workspace.logo", d.Workspace.Logo))
}

func (p *Project) identify() error { return required("id", p.ID) }
func (p *Project) normalize() error {
	return cmp.Or(displayName(p.Name), required("domain_id", p.DomainID), optional("parent_id", p.ParentID))
}

func (u *User) identify() error { return required("id", u.ID) }
func (u *User) normalize() error {
	return cmp.Or(displayName(u.Name), required("domain_id", u.DomainID))
}

func (g *Group) identify() error { return required("id", g.ID) }
func (g *Group) normalize() error {
	return cmp.Or(displayName(g.Name), required("domain_id", g.DomainID))
}

func (m *Membership) identify() error {
	return cmp.Or(required("group_id", m.GroupID), required("user_id", m.UserID))
}
func (m *Membership) normalize() error { return nil }

func (o *Operation) identify() error {
	if !o.Name.Exact() {
		return fmt.Errorf("name %q: an operation's name holds no *", o.Name)
	}
	return present("name", o.Name)
}
func (o *Operation) normalize() error { return idSet("aliases", &o.Aliases) }

func (r *Role) identify() error { return required("id", r.ID) }
func (r *Role) normalize() error {
	if builtin := WorkspaceRoleOf(r.ID); builtin != "" {
		r.Name = cmp.Or(r.Name, r.ID)
		if r.Implies == nil {
			r.Implies = builtin.Record().Implies
		}
	}
	return cmp.Or(required("name", r.Name), optional("domain_id", r.DomainID),
		idSet("implies", &r.Implies), valueSet("permissions", &r.Permissions))
}

func (g *Grant) identify() error {
	if (g.RoleID == "") == (g.Permission == Pattern{}) {
		return errors.New("a grant needs either role_id or permission, not both")
	}
	return cmp.Or(present("actor", g.Actor), present("target", g.Target), optional("role_id", g.RoleID))
}

func (g *Grant) normalize() error {
	g.Reach = cmp.Or(g.Reach, Self)
	return nil
}

func (s *ServiceGrant) identify() error { return required("id", s.ID) }
func (s *ServiceGrant) normalize() error {
	if _, err := spiffeid.FromString(s.Grantee); err != nil {
		return fmt.Errorf("grantee %.80q is not a SPIFFE ID: %w", s.Grantee, err)
	}
	return cmp.Or(required("user_id", s.UserID), required("project_id", s.ProjectID),
		present("role_ids", s.RoleIDs != nil), idSet("role_ids", &s.RoleIDs))
}

func (r *Revocation) identify() error {
	if (r.JTI == "") == (r.UserID == "") {
		return errors.New("a revocation needs either jti or user_id, not both")
	}
	return cmp.Or(optional("jti", r.JTI), optional("user_id", r.UserID))
}

func (r *Revocation) normalize() error {
	switch {
	case r.JTI != "" && (r.IssuedBefore != 0 || r.UserDeleted):
		return errors.New("issued_before and user_deleted go with user_id, not with jti")
	case r.JTI != "":
		return present("expires_at", r.ExpiresAt)
	case r.ExpiresAt != 0:
		return errors.New("expires_at goes with jti, not with user_id")
	}
	return present("issued_before", r.IssuedBefore)
}

func (i *Issuer) identify() error { return required("iss", i.Iss) }
func (i *Issuer) normalize() error {
	if slices.ContainsFunc(i.SpeaksFor, func(t Target) bool { return t.Kind == ProjectTarget }) {
		return errors.New("speaks_for takes system or domains, not projects")
	}
	if err := cmp.Or(required("audience", i.Audience), present("speaks_for", i.SpeaksFor != nil),
		valueSet("speaks_for", &i.SpeaksFor), optional("jwks_uri", i.JWKSURI)); err != nil {
		return err
	}
	switch {
	case i.JWKSURI == "" && i.JWKS.Kind() == '{':
		return i.JWKS.Canonicalize()
	case i.JWKSURI == "":
		return errors.New("jwks is required, or else jwks_uri")
	case i.JWKS != nil:
		return errors.New("give jwks or jwks_uri, not both")
	}
	if err := CheckSecureURL(i.JWKSURI); err != nil {
		return fmt.Errorf("jwks_uri %w", err)
	}
	return nil
}

func (c *Caller) identify() error {
	if _, err := spiffeid.FromString(strings.TrimSuffix(c.SpiffeID, "/*")); err != nil {
		return fmt.Errorf("spiffe_id %.80q is neither a SPIFFE ID nor one followed by /*: %w", c.SpiffeID, err)
	}
	return required("spiffe_id", c.SpiffeID)
}

func (c *Caller) normalize() error {
	c.Class = cmp.Or(c.Class, ClassIntegration)
	return cmp.Or(required("class", c.Class), optional("user_id", c.UserID), valueSet("targets", &c.Targets))
}
