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

// builtins holds the stored form of the built-in records.
var builtins = func() map[string]string {
	stored := make(map[string]string)
	for _, record := range iam.Builtins() {
		value, err := schema.Value(record)
		if err != nil {
			panic(err)
		}
		stored[schema.Key(record)] = value
	}
	return stored
}()

// Builtin reports whether the record under key is one that Corbel itself keeps.
func Builtin(key string) bool { return builtins[key] != "" }

// reservedRoles are the ids and names of the roles that workspaces use.
var reservedRoles = []string{"workspace-viewer", "workspace-member", "workspace-admin"}

var errOwnDomain = fmt.Errorf("the domain %q is reserved for Corbel's own users", iam.OwnDomain)

// admit applies the rules that concern one record and this deployment.
func (b *Batch) admit(c iam.Change, key, value string) error {
	if builtin, ok := builtins[key]; ok {
		if builtin != value {
			return errors.New("is built in, and cannot be changed or deleted")
		}
		return nil
	}
	if c.Delete {
		return nil
	}
	var domain string
	switch r := c.Record.(type) {
	case *iam.Project:
		domain = r.DomainID
	case *iam.User:
		domain = r.DomainID
	case *iam.Group:
		domain = r.DomainID
	case *iam.Role:
		if slices.Contains(reservedRoles, r.ID) || r.DomainID == "" && slices.Contains(reservedRoles, r.Name) {
			return errors.New("takes an id or a name that is reserved for workspaces")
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
