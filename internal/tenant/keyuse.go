package tenant

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
)

// keyUses is when keys were last used, until that is saved. Requests never wait for the database.
type keyUses struct {
	mu      sync.Mutex
	pending map[keyUse]iam.Instant
}

type keyUse struct{ tenant, key string }

func (u *keyUses) note(use keyUse) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pending == nil {
		u.pending = make(map[keyUse]iam.Instant)
	}
	u.pending[use] = iam.Now()
}

func (u *keyUses) get(use keyUse) iam.Instant {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.pending[use]
}

// unsaved returns a copy of what is pending.
func (u *keyUses) unsaved() map[keyUse]iam.Instant {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.pending)
}

// forget drops the uses that have been saved, and that no later one has replaced.
func (u *keyUses) forget(saved map[keyUse]iam.Instant) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.pending, func(use keyUse, at iam.Instant) bool { return saved[use] == at })
}

var (
	saveUse = content.Scoped(`INSERT INTO corbel_key_uses AS u (tenant, key_id, used_at) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, key_id) DO UPDATE SET used_at = excluded.used_at WHERE u.used_at < excluded.used_at`)
	usesOf = content.Scoped(`SELECT key_id, used_at FROM corbel_key_uses WHERE tenant = $1 AND key_id IN (SELECT value FROM LIST($2))`)
)

// SaveKeyUses writes down when this node last saw each key.
func (s *Service) SaveKeyUses(ctx context.Context) error {
	uses := s.uses.unsaved()
	if len(uses) == 0 || !s.Content.Shared() {
		return nil
	}
	// Every voter takes the rows in one order, or two could wait for each other.
	order := slices.SortedFunc(maps.Keys(uses), func(x, y keyUse) int { return strings.Compare(x.key, y.key) })
	for batch := range slices.Chunk(order, writeBatch) {
		err := s.Content.Tenant(batch[0].tenant).Atomically(ctx, func(first content.Tenant) (err error) {
			for i := 0; i < len(batch) && err == nil; i++ {
				_, err = first.Beside(batch[i].tenant).Exec(ctx, saveUse, batch[i].key, content.Time(uses[batch[i]]))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	s.uses.forget(uses)
	return nil
}

func (s *Service) addLastUse(ctx context.Context, by *Principal, keys []Key) {
	ids := make([]string, len(keys))
	for i := range keys {
		ids[i], keys[i].LastUsedAt = keys[i].ID, s.uses.get(keyUse{by.Workspace.Tenant(), keys[i].ID})
	}
	s.extra(ctx, "read when keys were used", func(ctx context.Context) error {
		saved, err := content.Pairs[content.Time](ctx, s.ContentOf(by), usesOf, content.List(ids))
		for i := range keys {
			keys[i].LastUsedAt = max(keys[i].LastUsedAt, iam.Instant(saved[keys[i].ID]))
		}
		return err
	})
}
