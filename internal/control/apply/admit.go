package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// The stored form of the records that every store holds: those that never change,
// and the roles to which an application may add permissions.
var (
	builtins       = storedForm(iam.Builtins()...)
	workspaceRoles = storedForm(iam.Viewer.Record(), iam.Member.Record(), iam.Admin.Record())
)

func storedForm(records ...iam.Record) map[string]string {
	stored := make(map[string]string)
	for _, record := range records {
		value, err := schema.Value(record)
		if err != nil {
			panic(err)
		}
		stored[schema.Key(record)] = value
	}
	return stored
}

// Exported reports whether an export holds a stored record. It leaves out what
// every store has, and what has no force without a secret.
func Exported(key, value string, record iam.Record) bool {
	return builtins[key] == "" && workspaceRoles[key] != value && !needsSecret(record)
}

// needsSecret reports whether a record is part of an API key or an invite.
func needsSecret(record iam.Record) bool {
	var user string
	switch r := record.(type) {
	case *iam.APIKey, *iam.Invite:
		return true
	case *iam.User:
		user = r.ID
	case *iam.Grant:
		if r.Actor.Kind == iam.UserActor {
			user = r.Actor.ID
		}
	case *iam.Membership:
		user = r.UserID
	case *iam.ServiceGrant:
		user = r.UserID
	case *iam.Revocation:
		user = r.UserID
	case *iam.Caller:
		user = r.UserID
	}
	return iam.IsKeyUser(user)
}

var errOwnDomain = fmt.Errorf("the domain %q is reserved for Corbel's own users", iam.OwnDomain)

// admit applies the rules that concern one record and this deployment.
func (b *Batch) admit(c iam.Change, key, value string) error {
	if builtin, ok := builtins[key]; ok {
		if builtin != value {
			return errors.New("is built in, and cannot be changed or deleted")
		}
		return nil
	}
	switch {
	case c.Delete && workspaceRoles[key] != "":
		return errors.New("is built in, and cannot be deleted")
	case c.Delete:
		return nil
	case !b.own && needsSecret(c.Record):
		return errors.New("belongs to an API key or an invite, which only the tenant API makes")
	}
	var domain string
	switch r := c.Record.(type) {
	case *iam.Project:
		domain = r.DomainID
	case *iam.User:
		switch own := iam.IsPerson(r.ID) || iam.IsKeyUser(r.ID); {
		case !own:
			domain = r.DomainID
		case r.DomainID != iam.OwnDomain:
			return fmt.Errorf("has an id that is reserved for the domain %q", iam.OwnDomain)
		}
	case *iam.Group:
		domain = r.DomainID
	case *iam.Role:
		if err := admitRole(r); err != nil {
			return err
		}
		domain = r.DomainID
	case *iam.Operation:
		own := func(name string) bool { return strings.HasPrefix(name, iam.OwnService+":") }
		if own(r.Name.String()) || slices.ContainsFunc(r.Aliases, own) {
			return fmt.Errorf("the operations of the service %q are built in", iam.OwnService)
		}
	case *iam.Issuer:
		if slices.Contains(r.SpeaksFor, iam.Target{Kind: iam.DomainTarget, ID: iam.OwnDomain}) {
			return errOwnDomain
		}
		_, err := credential.NewIssuer(r)
		return err
	case *iam.Caller:
		return b.admitCaller(r)
	}
	if domain == iam.OwnDomain {
		return errOwnDomain
	}
	return nil
}

// admitRole lets a workspace role take an application's permissions, and nothing else.
func admitRole(r *iam.Role) error {
	builtin := iam.WorkspaceRoleOf(r.ID)
	if builtin == "" {
		if r.DomainID == "" && iam.WorkspaceRoleOf(r.Name) != "" {
			return errors.New("takes a name that is reserved for workspaces")
		}
		return nil
	}
	if r.Name != r.ID || r.DomainID != "" || !slices.Equal(r.Implies, builtin.Record().Implies) {
		return errors.New("is built in: only its permissions can change")
	}
	for _, permission := range r.Permissions {
		has := func(role iam.WorkspaceRole) bool {
			return builtin.Covers(role) && slices.Contains(role.Operations(), permission)
		}
		if permission.Service == iam.OwnService && !slices.ContainsFunc(iam.WorkspaceRoles, has) {
			return fmt.Errorf("is built in, and cannot be given %q", permission)
		}
	}
	return nil
}

func (b *Batch) admitCaller(c *iam.Caller) error {
	if !slices.Contains(b.classes, c.Class) {
		return fmt.Errorf("unknown class %q: the classes are %s", c.Class, strings.Join(b.classes, ", "))
	}
	// A user_id on such a record would look like a limit, and be none.
	id, err := spiffeid.FromString(strings.ReplaceAll(c.SpiffeID, "*", "any"))
	if err == nil && svid.RoleOf(id) == svid.Operator && c.UserID != "" && c.UserID != iam.Operator {
		return fmt.Errorf("an operator's SVID always acts as %q: for a user with less authority, issue an SVID outside %s", iam.Operator, svid.Operator.Path())
	}
	return err
}
