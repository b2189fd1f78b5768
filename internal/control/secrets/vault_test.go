package secrets

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestARotationThatIsCutShortResumes(t *testing.T) {
	const count = 2*sweepBatch + 10
	planted := make(map[string][]byte)
	for i := range count {
		planted[fmt.Sprint(i)] = fmt.Append(nil, "secret ", i)
	}
	ring, st := testkit.Must(OpenKeyring(filepath.Join(t.TempDir(), "tier.key"))), testkit.Must(store.Open(t.TempDir(), testkit.Quiet))
	testkit.OK(t, cluster.Found(st, cluster.Member{}, testkit.Must(Founding(ring, planted))))
	node := testkit.Must(cluster.Open(cluster.Config{Store: st, KeptEntries: 100, Log: testkit.Quiet}))
	// The first rotation is cancelled as its first batch is applied.
	first, interrupt := context.WithCancel(t.Context())
	writes := 0
	node.OnApply(func(u store.Update) error {
		if writes += len(u.Writes); writes == 2 {
			interrupt()
		}
		return nil
	})
	done := make(chan error)
	go func() { done <- node.Run(t.Context()) }()
	t.Cleanup(func() {
		testkit.OK(t, <-done)
		testkit.OK(t, st.Close())
	})
	w, shared := commit.NewWriter(node), false
	v := &Vault{Keyring: ring, Authz: w, Group: w, Share: func(context.Context) bool { return shared }}
	readable := func() {
		t.Helper()
		for name, want := range planted {
			if got, err := v.Get(t.Context(), name); err != nil || string(got) != string(want) {
				t.Fatalf("secret %s: %q, %v", name, got, err)
			}
		}
	}
	if _, err := v.Rotate(t.Context()); err == nil {
		t.Fatal("a key that no other voter has came into use")
	}
	shared = true
	if _, err := v.Rotate(first); err == nil {
		t.Fatal("the rotation was not cut short")
	}
	readable()
	keys := len(ring.Keys())
	rotation := testkit.Must(v.Rotate(t.Context()))
	if !rotation.Resumed || rotation.Resealed == 0 || rotation.Resealed >= count || len(ring.Keys()) != keys {
		t.Errorf("the second call gave %+v", rotation)
	}
	readable()

	newest := &Keyring{keys: Keys{rotation.KeyID: ring.Keys()[rotation.KeyID]}}
	testkit.OK(t, st.Read(func(snap *store.Snapshot) error { return Opens(newest, snap) }))
	sealed, _ := st.Peek(prefixSecret + "1")
	if _, err := ring.open(prefixSecret+"2", sealed); err == nil || strings.Contains(sealed, "secret") {
		t.Error("a sealed value is readable, or opens under another name")
	}
	if again := testkit.Must(v.Rotate(t.Context())); again.Resumed || again.Resealed != count || again.KeyID == rotation.KeyID {
		t.Errorf("the next rotation gave %+v", again)
	}
}
