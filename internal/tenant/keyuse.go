package tenant

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
)

// keyUses is when keys were last used, until that is saved. Requests never wait for the database.
type keyUses struct {
	mu      sync.Mutex
	pending map[content.KeyUse]iam.Instant
}

// useOf names the use of a key of the active workspace.
func (p *Principal) useOf(keyID string) content.KeyUse {
	return content.KeyUse{Tenant: p.Workspace.Tenant(), KeyID: keyID}
}

func (u *keyUses) note(use content.KeyUse) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pending == nil {
		u.pending = make(map[content.KeyUse]iam.Instant)
	}
	u.pending[use] = iam.Now()
}

func (u *keyUses) get(use content.KeyUse) iam.Instant {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.pending[use]
}

// unsaved returns a copy of what is pending.
func (u *keyUses) unsaved() map[content.KeyUse]iam.Instant {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.pending)
}

// forget drops the uses that have been saved, and that no later one has replaced.
func (u *keyUses) forget(saved map[content.KeyUse]iam.Instant) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.pending, func(use content.KeyUse, at iam.Instant) bool { return saved[use] == at })
}

var (
	saveUse = content.Scoped(`INSERT INTO corbel_key_uses AS u (tenant, key_id, used_at) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, key_id) DO UPDATE SET used_at = excluded.used_at WHERE u.used_at < excluded.used_at`)
	usesOf    = content.Scoped(`SELECT key_id, used_at FROM corbel_key_uses WHERE tenant = $1 AND key_id IN (SELECT value FROM LIST($2))`)
	deleteUse = content.Scoped(`DELETE FROM corbel_key_uses WHERE tenant = $1 AND key_id = $2`)
)

// SaveKeyUses writes down when this node last saw each key.
func (s *Service) SaveKeyUses(ctx context.Context) error {
	uses := s.uses.unsaved()
	if len(uses) == 0 || !s.Content.Shared() {
		return nil
	}
	err := s.changeUses(ctx, slices.Collect(maps.Keys(uses)), func(t content.Tenant, use content.KeyUse) (int64, error) {
		return t.Exec(ctx, saveUse, use.KeyID, content.Time(uses[use]))
	})
	if err == nil {
		s.uses.forget(uses)
	}
	return err
}

// sweepKeyUses deletes the uses of keys that are gone, whatever ended them and whenever a voter saved them.
func (s *Service) sweepKeyUses(ctx context.Context) error {
	for after := (content.KeyUse{}); ; {
		uses, err := s.Content.KeyUses(ctx, after, 10*writeBatch)
		if err != nil || uses == nil {
			return err
		}
		after = uses[len(uses)-1]
		// The records are read second: a key that has been used was in them by then.
		err = s.Records.View(ctx, func(snap *store.Snapshot) error {
			uses = slices.DeleteFunc(uses, func(use content.KeyUse) bool { return state{snap}.has(&iam.APIKey{ID: use.KeyID}) })
			return nil
		})
		if err == nil {
			err = s.changeUses(ctx, uses, func(t content.Tenant, use content.KeyUse) (int64, error) { return t.Exec(ctx, deleteUse, use.KeyID) })
		}
		if err != nil {
			return err
		}
	}
}

// changeUses changes each of some rows, many to a transaction.
func (s *Service) changeUses(ctx context.Context, uses []content.KeyUse, change func(content.Tenant, content.KeyUse) (int64, error)) error {
	// Every voter takes the rows in one order, or two could wait for each other.
	slices.SortFunc(uses, func(x, y content.KeyUse) int { return strings.Compare(x.KeyID, y.KeyID) })
	for batch := range slices.Chunk(uses, writeBatch) {
		err := s.Content.Tenant(batch[0].Tenant).Atomically(ctx, func(first content.Tenant) (err error) {
			for i := 0; i < len(batch) && err == nil; i++ {
				_, err = change(first.Beside(batch[i].Tenant), batch[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) addLastUse(ctx context.Context, by *Principal, keys []Key) {
	ids := make([]string, len(keys))
	for i := range keys {
		ids[i], keys[i].LastUsedAt = keys[i].ID, s.uses.get(by.useOf(keys[i].ID))
	}
	s.extra(ctx, "read when keys were used", func(ctx context.Context) error {
		saved, err := s.ContentOf(by).Pairs[content.Time](ctx, usesOf, content.List(ids))
		for i := range keys {
			keys[i].LastUsedAt = max(keys[i].LastUsedAt, iam.Instant(saved[keys[i].ID]))
		}
		return err
	})
}
