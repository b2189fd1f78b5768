package tenant

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	// stragglers is how long after its workspace's deletion a request could still write content.
	stragglers = 2 * time.Minute
	// expiredKeyAge is how long an expired key stays in the list, to tell why a job has stopped.
	expiredKeyAge = 30 * 24 * time.Hour
)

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

// Sweep deletes spent invites, long-expired keys, the hashes of both, the uses of keys
// that are gone, and old events. It is the leader's chore.
func (s *Service) Sweep(ctx context.Context, settled time.Time) error {
	var spent []iam.Record
	err := s.read(func(st state) error {
		invites, invitesErr := schema.All[*iam.Invite](st, schema.OfKind(iam.KindInvite))
		for _, invite := range invites {
			if invite.Spent(iam.InstantOf(settled)) {
				spent = append(spent, invite)
			}
		}
		for key, err := range schema.Each[*iam.APIKey](st, schema.OfKind(iam.KindAPIKey)) {
			if err != nil {
				return err
			}
			if key.ExpiresAt.Lapsed(iam.InstantOf(settled.Add(-expiredKeyAge))) {
				spent = append(spent, key)
			}
		}
		return invitesErr
	})
	for batch := range slices.Chunk(spent, writeBatch) {
		err = cmp.Or(err, s.commit(ctx, &Principal{Subject: iam.Operator}, func(t *txn) error {
			for _, record := range batch {
				t.remove(record)
			}
			return nil
		}))
	}
	if s.Content.Shared() && !s.Content.Unused() {
		err = cmp.Or(err, s.Content.ForgetEvents(ctx, iam.InstantOf(settled.Add(-s.EventAge))), s.sweepKeyUses(ctx))
	}
	return cmp.Or(err, keySecrets.sweep(ctx, s, settled), inviteSecrets.sweep(ctx, s, settled))
}
