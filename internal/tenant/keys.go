package tenant

import (
	"context"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// The kinds of API key.
const (
	PersonalKey  = "personal"
	WorkspaceKey = "workspace"
)

// Key describes an API key.
type Key struct {
	ID         string      `json:"id"`
	Label      string      `json:"label"`
	Kind       string      `json:"kind" enum:"personal,workspace"`
	Subject    string      `json:"subject" doc:"Whom it acts as."`
	Scopes     []iam.Scope `json:"scopes" doc:"With none, it may do all that its subject may in the workspace."`
	Active     bool        `json:"active" doc:"False once it has expired, or its subject has been disabled or revoked."`
	CreatedBy  string      `json:"createdBy"`
	CreatedAt  iam.Instant `json:"createdAt"`
	ExpiresAt  iam.Instant `json:"expiresAt,omitzero"`
	LastUsedAt iam.Instant `json:"lastUsedAt,omitzero"`
	ParentID   string      `json:"parentId,omitzero" doc:"The key that it was made with, and ends with."`
	Replaces   string      `json:"replaces,omitzero" doc:"The key that it was rotated from."`
	ReplacedBy string      `json:"replacedBy,omitzero" doc:"The key that it was rotated to."`
}

func kindOf(k *iam.APIKey) string {
	if iam.IsKeyUser(k.UserID) && k.ParentID == "" {
		return WorkspaceKey
	}
	return PersonalKey
}

func keyOf(k *iam.APIKey) Key {
	return Key{
		ID: k.ID, Label: k.Label, Kind: kindOf(k), Subject: k.UserID, Scopes: k.Scopes, Active: true,
		CreatedBy: k.CreatedBy, CreatedAt: k.CreatedAt, ExpiresAt: k.ExpiresAt, ParentID: k.ParentID, Replaces: k.Replaces, ReplacedBy: k.ReplacedBy,
	}
}

// keyExpiry returns when the principal's API key ends; zero if never, or if it has none.
func (p *Principal) keyExpiry() (at iam.Instant) {
	for _, key := range p.keys {
		at = sooner(at, key.ExpiresAt)
	}
	return at
}

// holds reports whether a key is the principal's own. To a key with scopes, only
// itself and those made with it are.
func (p *Principal) holds(g decide.Graph, key *iam.APIKey) bool {
	if key.UserID != p.Subject || key.WorkspaceID != p.Workspace.ID {
		return false
	}
	for p.scoped() && key != nil && key.ID != p.KeyID() {
		key = g.APIKey(key.ParentID)
	}
	return key != nil
}

// KeyQuery asks for a page of keys.
type KeyQuery struct {
	Search       string `json:"search,omitzero" maxLength:"200" doc:"Only those whose label or id holds this text." placeholder:"TEXT"`
	route.Paging `embed:""`
}

// Keys lists by's own keys in the active workspace or, for an admin, all; oldest first.
func (s *Service) Keys(ctx context.Context, by *Principal, r KeyQuery) (list route.Listing[Key], _ error) {
	page, err := r.Page()
	if err != nil {
		return list, err
	}
	all, of := s.May(by, iam.OpKeysManage), schema.Key(&iam.User{ID: by.Subject})
	if all {
		of = schema.Key(by.Workspace)
	}
	span := schema.OfKind(iam.KindAPIKey).After(schema.Key(&iam.APIKey{ID: page.After}))
	err = source.Read(s.Source, func(view source.View) error {
		return s.read(func(st state) (err error) {
			keys := described(schema.Referring[*iam.APIKey](st, of, span), func(key *iam.APIKey) (Key, bool) {
				if (all || by.holds(view, key)) && route.Finds(r.Search, key.Label, key.ID) {
					return describeKey(view, key), true
				}
				return Key{}, false
			})
			list.Items, list.Next, err = route.Take(keys, page.Limit, func(k Key) string { return k.ID })
			return err
		})
	})
	s.addLastUse(ctx, by, list.Items)
	return list, err
}

func keyRoot(key *iam.APIKey) token.Parent {
	return token.Root(iam.Chain{Sub: key.UserID}, iam.Origin{IssuedAt: key.CreatedAt, APIKey: key.ID}, 0)
}

func describeKey(g decide.Graph, key *iam.APIKey) Key {
	described := keyOf(key)
	_ = authority.Evaluate(g, keyRoot(key).Subject, func(e *decide.Evaluator) error {
		described.Active = e.Live()
		return nil
	})
	return described
}

// key finds a key that the principal may manage.
func (t *txn) key(id string) (*iam.APIKey, error) {
	key := t.graph.APIKey(id)
	if key == nil || key.WorkspaceID != t.in.ID || !t.by.holds(t.graph, key) && t.by.permit(t.e, iam.OpKeysManage) != nil {
		return nil, problem.Newf(problem.NotFound, "you have no such key in the workspace %q", t.in.ID)
	}
	return key, nil
}

// RevokeKey ends a key, and the tokens, keys and invites that were made with it.
func (s *Service) RevokeKey(ctx context.Context, by *Principal, r Ref) (route.None, error) {
	return route.None{}, s.write(ctx, by, func(t *txn) error {
		key, err := t.key(r.ID)
		if err == nil {
			t.remove(key)
		}
		return err
	})
}
