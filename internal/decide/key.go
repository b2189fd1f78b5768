package decide

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// KeyID returns the id of the API key that the subject's credential is, or was made from.
func (s *Subject) KeyID() string {
	if s.Token == nil || s.Token.Origin == nil {
		return ""
	}
	return s.Token.Origin.APIKey
}

// admitKey reports whether the subject's API key, if it has one, and each key
// above that are in force, and adds their limits.
func (e *Evaluator) admitKey() bool {
	for id := e.subject.KeyID(); id != ""; {
		key := e.graph.APIKey(id)
		if key == nil || key.UserID != e.subject.Sub || key.ExpiresAt.Lapsed(e.now) {
			return false
		}
		if len(key.Scopes) > 0 {
			e.limits.scopes = append(e.limits.scopes, key.Scopes)
		}
		// A key is made in the workspace of its parent.
		if id = key.ParentID; id == "" {
			e.limits.targets = append(e.limits.targets, iam.TargetSet{{Kind: iam.DomainTarget, ID: key.WorkspaceID}: true})
		}
	}
	return true
}

// inScope reports whether any of a key's scopes covers op.
func (p *Policy) inScope(scopes []iam.Scope, op *operation) bool {
	return slices.ContainsFunc(scopes, func(scope iam.Scope) bool {
		if scope.Role == "" {
			return op.matches(scope.Pattern)
		}
		// A viewer looks after their own keys, but a key that reads changes nothing.
		role := p.named(scope.Role.ID())[0]
		return role != nil && role.has(op) && (scope.Role != iam.Viewer || op.name != iam.OpKeysWrite)
	})
}
