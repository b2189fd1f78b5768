package credential

import (
	"bytes"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// What is kept of a provider's keys goes into Raft, so every node must be able to read it.
func FuzzUsableKeys(f *testing.F) {
	for _, issuer := range everyKeyType() {
		f.Add([]byte(issuer.Record().JWKS))
	}
	f.Add([]byte(`{"keys":[null,{"kty":"oct","k":"AA","kid":"a"},{"use":"enc"}]}`))
	f.Fuzz(func(t *testing.T, published []byte) {
		usable, err := UsableKeys(published)
		if err != nil {
			return
		}
		_, err = NewIssuer(&iam.Issuer{JWKS: usable})
		testkit.OK(t, err)
		if again, err := UsableKeys(usable); err != nil || !bytes.Equal(again, usable) {
			t.Errorf("%s becomes %s: %v", usable, again, err)
		}
	})
}
