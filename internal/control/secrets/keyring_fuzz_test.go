package secrets

import (
	"bytes"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// A sealed value opens under its own name, unchanged, and in no other way.
func FuzzSealed(f *testing.F) {
	keys := &Keyring{keys: Keys{"k": make([]byte, 32)}}
	f.Add([]byte("secret"), "name", uint8(0), "")
	f.Add([]byte{}, "other", uint8(3), ":")
	f.Fuzz(func(t *testing.T, plain []byte, name string, cut uint8, tail string) {
		sealed := testkit.Must(keys.seal("k", "name", plain))
		changed := sealed[:max(0, len(sealed)-int(cut))] + tail
		got, err := keys.open(name, changed)
		if intact := name == "name" && changed == sealed; intact != (err == nil) || intact && !bytes.Equal(got, plain) {
			t.Errorf("%q under %q gives %q, %v", changed, name, got, err)
		}
	})
}
