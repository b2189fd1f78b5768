package content

import "context"

// KeyUse names the row that says when an API key was last used.
type KeyUse struct{ Tenant, KeyID string }

// KeyUses returns, in order, up to limit of all tenants' that follow one. It is for the sweep.
func (s *Store) KeyUses(ctx context.Context, after KeyUse, limit int) ([]KeyUse, error) {
	if err := s.Ready(ctx); err != nil {
		return nil, err
	}
	return collect(func(u *KeyUse) []any { return []any{&u.Tenant, &u.KeyID} })(s.reads.QueryContext(ctx,
		`SELECT tenant, key_id FROM corbel_key_uses WHERE (tenant, key_id) > ($1, $2) ORDER BY tenant, key_id LIMIT $3`, after.Tenant, after.KeyID, limit))
}
