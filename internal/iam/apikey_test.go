package iam

import "testing"

func FuzzScope(f *testing.F) {
	for _, seed := range []string{"read", "write", "admin", "viewer", "app:docs:*", "*:*:*", "::", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scope, err := ParseScope(text)
		if err == nil && (scope.String() != text || !scope.Covers(scope) || scope == Scope{}) {
			t.Errorf("%q was read as %#v", text, scope)
		}
	})
}
