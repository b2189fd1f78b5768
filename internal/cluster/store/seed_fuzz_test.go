package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// A seed whose digest is right may still hold anything. One that is taken has a history, and its keys in order and in range.
func FuzzSeed(f *testing.F) {
	st := newFixture(f, f.TempDir())
	f.Cleanup(func() { testkit.OK(f, st.Close()) })
	st.run(Txn{Step: Write}, Op{Key: "ab", Value: "c"}, Op{Key: "ac"})
	var sent bytes.Buffer
	testkit.OK(f, st.Read(func(s *Snapshot) error { _, err := s.Send(&sent); return err }))
	stamp, whole := testkit.Must(readFrame(&sent)), testkit.Must(readFrame(&sent))
	f.Add(whole, uint16(0))
	f.Add(whole, uint16(9))

	f.Fuzz(func(t *testing.T, ops []byte, damageAt uint16) {
		framed := func(stream, frame []byte) []byte {
			return append(binary.BigEndian.AppendUint32(stream, uint32(len(frame))), frame...)
		}
		stream := framed(framed(framed(nil, stamp), ops), nil)
		digest := sha256.Sum256(stream)
		stream = framed(stream, digest[:])
		damaged := damageAt > 0 && int(damageAt) < len(stream)
		if damaged {
			stream[damageAt]++
		}
		seed, err := st.Receive(bytes.NewReader(stream))
		if err == nil {
			seed.Discard()
			if damaged || seed.Applied.Index == 0 || seed.History.ID == "" {
				t.Fatalf("took %+v; damaged: %t", seed, damaged)
			}
			var last string
			testkit.OK(t, (&Ops{data: ops}).eachFrom("", func(key, _ []byte, _ bool) error {
				if string(key) <= last || string(key) < firstReplicatedKey || string(key) >= endOfKeys {
					t.Errorf("took the key %q after %q", key, last)
				}
				last = string(key)
				return nil
			}))
		}
		if left, _ := os.ReadDir(st.seeding); len(left) > 0 {
			t.Fatalf("%s is left behind", left[0].Name())
		}
	})
}
