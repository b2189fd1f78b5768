package tenant

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// stragglers is how long after its workspace's deletion a request could still write content.
const stragglers = 2 * time.Minute

// Erase erases the content of deleted workspaces: at once, and again when no
// request can be left that was authorized before. It is the leader's chore.
func (s *Service) Erase(ctx context.Context) error {
	var due, done []string
	err := s.read(func(st state) error {
		for key := range st.Scan(store.Prefix(schema.SweepPrefix)) {
			if first, ok := s.erased[key]; !ok || time.Since(first) > stragglers {
				due = append(due, key)
			}
		}
		return nil
	})
	if err != nil || !s.Content.Shared() {
		return err
	}
	for _, key := range due {
		if err = s.erase(ctx, strings.TrimPrefix(key, schema.SweepPrefix)); err != nil {
			break
		}
		if _, again := s.erased[key]; again {
			done = append(done, key)
			delete(s.erased, key)
		} else {
			s.erased[key] = time.Now()
		}
	}
	return cmp.Or(err, s.Records.Delete(ctx, done, nil))
}

func (s *Service) erase(ctx context.Context, tenant string) error {
	// An operator may have released the id and applied the workspace again, from an export.
	id, _, _ := strings.Cut(tenant, "@")
	var back *iam.Domain
	err := s.read(func(st state) (err error) {
		back, err = st.workspace(id)
		return err
	})
	if err != nil || back != nil && back.Tenant() == tenant {
		return err
	}
	return cmp.Or(s.Vault.Prune(ctx, s.SecretsOf(tenant).Prefix, ""), s.Content.Erase(ctx, tenant))
}
