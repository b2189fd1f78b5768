package client

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestMinimumVersionsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, highest := t.Context(), map[string]uint64{}
		for range rapid.IntRange(1, 20).Draw(t, "writes") {
			index, history := rapid.Uint64Range(1, 50).Draw(t, "index"), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "history")
			highest[history] = max(highest[history], index)
			written := testkit.Must(ParseVersion(string(testkit.JSON(iam.VersionAt(iam.RaftPosition(index, history))))))
			ctx = WithMinVersion(WithMinVersion(ctx, written), Version{})
		}
		var got iam.Version
		testkit.OK(t, json.Unmarshal(testkit.JSON(minVersionOf(ctx)), &got))
		for _, p := range got.Positions() {
			if index, _ := p.RaftIndex(); index != highest[p.History] || len(got.Positions()) != 3*len(highest) {
				t.Fatalf("got %s, want %v", minVersionOf(ctx), highest)
			}
		}
	})
}

// A version goes into requests as it is, so it must be one whole JSON object.
func FuzzParseVersion(f *testing.F) {
	for _, text := range []string{someVersion, ` { "identity" : "pg:0/1A@h,raft:1@g" } `, someVersion + `,"subject":{}`, `{}`, `null`, `"raft:1@h"`, ``} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := ParseVersion(text)
		var again Version
		testkit.OK(t, json.Unmarshal(testkit.JSON(v), &again))
		value := jsontext.Value(v.String())
		if again != v || v.IsZero() != (err != nil) || err == nil && (!value.IsValid() || value.Kind() != '{') {
			t.Fatalf("%q reads as %q, %v, and then as %q", text, v, err, again)
		}
	})
}
