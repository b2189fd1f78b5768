package tenant

import (
	"cmp"
	"context"
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Limits on API keys.
const (
	// maxKeys bounds the keys of one subject, and the workspace keys of one workspace.
	maxKeys = 1000
	// maxKeyDepth bounds a line of keys, each made with the one before.
	maxKeyDepth         = 8
	defaultOverlapHours = 24
	// maxKeyHours bounds the life that a rotation carries on, so that its end can be written.
	maxKeyHours = 876000
)

// Expiry says when a key ends.
type Expiry struct {
	ExpiresInHours float64     `json:"expiresInHours,omitzero" exclusiveMinimum:"0" maximum:"876000" doc:"How many hours it works." placeholder:"HOURS"`
	ExpiresAt      iam.Instant `json:"expiresAt,omitzero" doc:"Or when it ends, such as 2030-01-01T00:00:00Z." placeholder:"TIME"`
}

// at returns the expiry of a key made at now, or zero for none.
func (e Expiry) at(now iam.Instant) (iam.Instant, error) {
	switch {
	case e.ExpiresInHours != 0 && e.ExpiresAt != 0:
		return 0, problem.New(problem.BadRequest, "give expiresInHours or expiresAt, not both")
	case e.ExpiresAt.Lapsed(now):
		return 0, problem.New(problem.BadRequest, "expiresAt has passed")
	case e.ExpiresInHours != 0:
		return after(now, e.ExpiresInHours), nil
	}
	return e.ExpiresAt, nil
}

// KeyTerms is what any new key can be given.
type KeyTerms struct {
	Label  string      `json:"label,omitzero" maxLength:"200" doc:"What it is for." placeholder:"TEXT"`
	Scopes []iam.Scope `json:"scopes,omitzero" minItems:"1" maxItems:"64" doc:"read, write, admin, or patterns such as app:docs:*. With none, it is not narrowed." placeholder:"SCOPE"`
	Expiry `embed:""`
}

// NewKey asks for an API key.
type NewKey struct {
	KeyTerms `embed:""`
	Kind     string `json:"kind,omitzero" enum:"personal,workspace" default:"personal" doc:"A personal key acts as its maker. A workspace key, which an admin can make, outlives them."`
}

// IssuedKey is a key with its secret, which is shown only this once.
type IssuedKey struct {
	Key
	Workspace string `json:"workspace"`
	APIKey    string `json:"apiKey"`
}

// issue makes a key. plan sets its workspace and its user, and may narrow it.
func (s *Service) issue(ctx context.Context, by *Principal, terms KeyTerms, plan func(*txn, *iam.APIKey) error) (IssuedKey, error) {
	label, labelErr := DisplayText("label", terms.Label)
	expiry, expiryErr := terms.at(iam.Now())
	if err := cmp.Or(by.unconfined("make a key"), labelErr, expiryErr); err != nil {
		return IssuedKey{}, err
	}
	id, secret, err := keySecrets.mint(ctx, s.Vault)
	if err != nil {
		return IssuedKey{}, err
	}
	var key *iam.APIKey
	err = s.write(ctx, by, func(t *txn) error {
		key = &iam.APIKey{ID: id, Label: label, Scopes: terms.Scopes, CreatedBy: by.Subject, CreatedAt: t.now, ExpiresAt: expiry}
		if err := plan(t, key); err != nil {
			return err
		}
		if atLeast(maxKeys, schema.Referrers(t, schema.Key(&iam.User{ID: key.UserID}), schema.OfKind(iam.KindAPIKey))) {
			return problem.Newf(problem.LimitReached, "this subject has %d keys, which is the limit: revoke some", maxKeys)
		}
		key.ExpiresAt = sooner(key.ExpiresAt, by.keyExpiry())
		t.put(key)
		return nil
	})
	if err != nil {
		return IssuedKey{}, err
	}
	return IssuedKey{keyOf(key), key.WorkspaceID, secret}, nil
}

// CreateKey makes a key for the active workspace.
func (s *Service) CreateKey(ctx context.Context, by *Principal, r NewKey) (IssuedKey, error) {
	return s.issue(ctx, by, r.KeyTerms, func(t *txn, key *iam.APIKey) error {
		if key.WorkspaceID = t.in.ID; r.Kind != WorkspaceKey {
			return t.makePersonal(key)
		}
		if err := cmp.Or(by.permit(t.e, iam.OpKeysManage), by.whole("make a workspace key")); err != nil {
			return err
		}
		seat, err := t.addKeyUser(key)
		t.put(seat.Grant(iam.Admin))
		return err
	})
}

// addKeyUser gives a workspace key a user of its own, and returns the user's seat.
func (t *txn) addKeyUser(key *iam.APIKey) (schema.Seat, error) {
	key.UserID = iam.KeyUserPrefix + key.ID
	t.put(&iam.User{ID: key.UserID, DomainID: iam.OwnDomain})
	seat := schema.Seat{Workspace: key.WorkspaceID, User: key.UserID}
	if atLeast(maxKeys, t.admins(schema.SeatsIn(key.WorkspaceID, iam.KeyUserPrefix))) {
		return seat, problem.Newf(problem.LimitReached, "the workspace has %d workspace keys, which is the limit: revoke some", maxKeys)
	}
	return seat, nil
}

// makePersonal has a key act as the principal, under the principal's own key if
// there is one. Asking for more than that has is an error, but safety does not
// rest on it: every check applies the scopes of both.
func (t *txn) makePersonal(key *iam.APIKey) error {
	key.UserID, key.ParentID = t.by.Subject, t.by.KeyID()
	if len(t.by.keys) >= maxKeyDepth {
		return problem.Newf(problem.LimitReached, "this key ends a line of %d, each made with the one before, which is the limit: use an earlier one", maxKeyDepth)
	}
	for _, above := range t.by.keys {
		if key.Scopes == nil {
			key.Scopes = slices.Clone(above.Scopes)
		}
		for _, asked := range key.Scopes {
			covered := len(above.Scopes) == 0 || slices.ContainsFunc(above.Scopes, func(have iam.Scope) bool { return have.Covers(asked) })
			if !covered && (asked.Role != "" || !t.e.MayAsk(asked.Pattern.String())) {
				return problem.Newf(problem.NotPermitted, "the scope %q is wider than this key's", asked)
			}
		}
	}
	return nil
}

// Rotation asks for a key to be replaced.
type Rotation struct {
	Ref          `embed:""`
	OverlapHours *float64 `json:"overlapHours,omitzero" minimum:"0" maximum:"8760" doc:"How many hours the old key goes on working; by default 24." placeholder:"HOURS"`
	Expiry       `embed:""`
}

// RotateKey makes a key like another, with the same subject and by default the
// same length of life, and has the other end.
func (s *Service) RotateKey(ctx context.Context, by *Principal, r Rotation) (IssuedKey, error) {
	return s.issue(ctx, by, KeyTerms{Expiry: r.Expiry}, func(t *txn, key *iam.APIKey) error {
		old, err := t.key(r.ID)
		if err != nil {
			return err
		}
		key.WorkspaceID, key.UserID, key.ParentID, key.Replaces = old.WorkspaceID, old.UserID, old.ParentID, old.ID
		if key.Label, key.Scopes = old.Label, old.Scopes; key.ExpiresAt == 0 && old.ExpiresAt != 0 {
			key.ExpiresAt = min(t.now+(old.ExpiresAt-old.CreatedAt), after(t.now, maxKeyHours))
		}
		if err := t.mayReplace(old, key); err != nil {
			return err
		}
		if overlap := *cmp.Or(r.OverlapHours, new(float64(defaultOverlapHours))); overlap == 0 {
			t.remove(old)
		} else {
			old.ExpiresAt, old.ReplacedBy = sooner(old.ExpiresAt, after(t.now, overlap)), key.ID
			t.put(old)
		}
		return nil
	})
}

// mayReplace refuses a rotation that would hand the principal more than it has.
func (t *txn) mayReplace(old, key *iam.APIKey) error {
	switch {
	case !describeKey(t.graph, old).Active:
		return problem.New(problem.Conflict, "the key has ended already: make a new one")
	case old.ReplacedBy != "":
		return problem.Newf(problem.Conflict, "the key has been rotated already, to %s: rotate that one, or make a new one", old.ReplacedBy)
	case old.ID == t.by.KeyID():
		return nil
	case t.by.holds(t.graph, old) && t.by.KeyID() == "":
		return nil
	case t.by.holds(t.graph, old):
		if slices.ContainsFunc(t.by.keys, func(above *iam.APIKey) bool { return above.ID == old.ID }) {
			return problem.New(problem.NotPermitted, "a key cannot rotate one that it was made with")
		}
		if kindOf(old) == WorkspaceKey && kindOf(t.by.keys[0]) == WorkspaceKey {
			return nil // an earlier or later generation of itself
		}
		return t.makePersonal(key)
	case kindOf(old) == PersonalKey:
		return problem.New(problem.NotPermitted, "a personal key acts as its maker, so only they can rotate it; an admin can revoke it")
	case old.UserID == t.in.Workspace.Owner:
		return problem.New(problem.NotPermitted, "this key owns the workspace, so only it can rotate itself; an admin can revoke it")
	}
	return t.by.whole("rotate a workspace key")
}
