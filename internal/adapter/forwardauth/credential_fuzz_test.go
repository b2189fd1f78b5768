package forwardauth

import (
	"net/http"
	"strings"
	"testing"
)

// The token that is checked is the only one that the service behind the proxy could find.
func FuzzCredential(f *testing.F) {
	f.Add("Bearer a", "bearer\ta", "a")
	f.Add("Basic a", "Bearer  b", "")
	f.Add("Bearer a", "", "b")
	f.Fuzz(func(t *testing.T, first, second, keystone string) {
		token, err := credential(http.Header{"Authorization": {first, second}, "X-Auth-Token": {keystone}})
		if err != nil {
			return
		}
		for _, value := range []string{first, second} {
			if words := strings.Fields(value); len(words) == 2 && strings.EqualFold(words[0], "bearer") && words[1] != token {
				t.Errorf("%q is checked, beside %q", token, value)
			}
		}
		if keystone != "" && keystone != token {
			t.Errorf("%q is checked, beside %q", token, keystone)
		}
	})
}
