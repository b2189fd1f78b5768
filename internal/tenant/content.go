package tenant

import (
	"cmp"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/problem"
)

// ContentOf returns the content of the active workspace.
func (s *Service) ContentOf(by *Principal) content.Tenant {
	return s.Content.Tenant(by.Workspace.Tenant())
}

// ContentByID returns the content of any workspace, for the operator.
func (s *Service) ContentByID(id string) (t content.Tenant, _ error) {
	err := s.read(func(st state) error {
		found, err := st.workspace(id)
		if found == nil {
			return cmp.Or(err, error(problem.New(problem.NotFound, "there is no such workspace")))
		}
		t = s.Content.Tenant(found.Tenant())
		return nil
	})
	return t, err
}

// SecretsOf returns the secrets of the tenant with a key. They are erased with its content.
func (s *Service) SecretsOf(tenant string) secrets.Folder {
	return secrets.Folder{Vault: s.Vault, Prefix: "tenants/" + tenant + "/"}
}
