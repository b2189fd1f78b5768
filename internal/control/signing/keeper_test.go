package signing

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestThePublishedKeysAreBounded(t *testing.T) {
	k, now := &Keeper{Lead: time.Second}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	fresh := func() iam.SigningKey { return iam.SigningKey{KID: rand.Text(), PublishedAt: iam.InstantOf(now)} }
	own := &iam.OwnIssuer{Keys: []iam.SigningKey{fresh(), fresh()}}
	own.Keys[0].SignsFrom = iam.InstantOf(now)
	rotateAfter := func(wait time.Duration) error {
		now = now.Add(wait)
		testkit.OK(t, k.age(own, now, now, fresh))
		return k.rotate(own, now, fresh)
	}
	for range 30 {
		testkit.OK(t, rotateAfter(k.Lead))
	}
	if err := rotateAfter(k.Lead); !problem.Is(err, problem.Conflict) || !strings.Contains(err.Error(), "32 keys") || len(own.Keys) != 32 {
		t.Errorf("with %d keys: %v", len(own.Keys), err)
	}
	testkit.OK(t, rotateAfter(overlap))
}

func TestAKeyIsPublishedBeforeItSignsAndWhileItsTokensLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k, founded := &Keeper{Lead: time.Minute}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		now := founded
		fresh := func() iam.SigningKey { return iam.SigningKey{KID: rand.Text(), PublishedAt: iam.InstantOf(now)} }
		own := &iam.OwnIssuer{Keys: []iam.SigningKey{fresh(), fresh()}}
		own.Keys[0].SignsFrom = iam.InstantOf(now)
		lastSigned := make(map[string]time.Time)
		sign := func() iam.SigningKey {
			key := own.Keys[own.Signer(iam.InstantOf(now))]
			if published := key.PublishedAt.Time(); published.After(founded) && now.Sub(published) < k.Lead {
				t.Fatalf("a key signs %s after it was published", now.Sub(published))
			}
			lastSigned[key.KID] = now
			return key
		}
		for range 200 {
			now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, 40 * time.Second, 4 * time.Minute, iam.TokenLifetime, keyLife}).Draw(t, "wait"))
			sign()
			if rapid.Bool().Draw(t, "rotate") {
				if err := k.rotate(own, now, fresh); !problem.Is(err, problem.Conflict) {
					testkit.OK(t, err)
				}
			}
			testkit.OK(t, k.age(own, now, now, fresh))
			if age := now.Sub(sign().SignsFrom.Time()); age > keyLife {
				t.Fatalf("a key still signs after %s", age)
			}
			for kid, at := range lastSigned {
				if now.Sub(at) <= iam.TokenLifetime+credential.Leeway && !slices.ContainsFunc(own.Keys, func(key iam.SigningKey) bool { return key.KID == kid }) {
					t.Fatalf("a key is gone %s after it signed", now.Sub(at))
				}
			}
			for _, key := range Describe(own, now) {
				if key.RetiresAt.Lapsed(iam.InstantOf(now)) {
					t.Fatalf("%+v has not retired at %s", key, now)
				}
			}
		}
	})
}

func TestAClockThatRunsAheadRetiresAndRotatesNothing(t *testing.T) {
	const day = 24 * time.Hour
	rotated := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		settled, ahead time.Duration
		want           string
	}{
		{time.Minute, 0, "retiring signing standby"},
		{time.Minute, 20 * day, "retiring signing standby"},
		{29 * day, 2 * day, "signing standby"},
		{31 * day, 400 * day, "signing standby"},
		{31 * day, 2 * day, "signing standby new"},
	} {
		own := &iam.OwnIssuer{Keys: []iam.SigningKey{
			{KID: "retiring", SignsFrom: iam.InstantOf(rotated.Add(-day))}, {KID: "signing", SignsFrom: iam.InstantOf(rotated)}, {KID: "standby"},
		}}
		settled := rotated.Add(c.settled)
		testkit.OK(t, new(Keeper).age(own, settled, settled.Add(c.ahead), func() iam.SigningKey { return iam.SigningKey{KID: "new"} }))
		var kids []string
		for _, key := range own.Keys {
			kids = append(kids, key.KID)
		}
		if got := strings.Join(kids, " "); got != c.want {
			t.Errorf("%s after a rotation, with the clock %s ahead: got %q, want %q", c.settled, c.ahead, got, c.want)
		}
	}
}

func TestAudiences(t *testing.T) {
	for text, valid := range map[string]bool{
		"": true, "corbel": true, "openstack-apis": true, "https://api.example:8443/v4": true,
		"corbel:compute": false, "https://api.example/v4:compute": false, "two words": false, "a\n": false, strings.Repeat("a", 201): false,
	} {
		if err := CheckAudience(text); (err == nil) != valid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
