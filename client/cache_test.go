package client

import (
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/testkit"
)

var epoch = time.Unix(1000, 0)

func unsigned(payload string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".c2ln"
}

func newTestCache(entries int) *cache {
	return testkit.Must(newCache(CacheConfig{AllowTTL: 5 * time.Second, DenyTTL: 20 * time.Second, Audiences: []string{"apis", "https://api"}, Entries: entries}))
}

// Whether a token with each payload may be cached.
var payloads = map[string]bool{
	`{"sub":"u","exp":1001,"aud":"apis"}`:                           true,
	`{"exp":1000.5,"aud":["https://api","apis"],"sub":"u"}`:         true,
	`{"sub":"u","exp":1001,"aud":"apis","act":null}`:                true,
	`{"sub":"u","exp":1001,"aud":"apis","act":{"sub":"heat"}}`:      false,
	`{"sub":"u","exp":1001,"aud":"apis","\u0061ct":{"sub":"heat"}}`: false,
	`{"sub":"u","exp":1001,"aud":"apis","act":7}`:                   false,
	`{"sub":"u","exp":1001,"aud":"apis","restrictions":{}}`:         false,
	`{"sub":"u","exp":1001,"aud":"apis:compute"}`:                   false,
	`{"sub":"u","exp":1001,"aud":["apis","other:compute"]}`:         false,
	`{"sub":"u","exp":1001,"aud":[]}`:                               false,
	`{"sub":"u","exp":1001,"aud":null}`:                             false,
	`{"sub":"u","exp":1001}`:                                        false,
	`{"sub":"u","exp":1000,"aud":"apis"}`:                           false,
	`{"sub":"u","exp":"1001","aud":"apis"}`:                         false,
	`{"sub":"u","aud":"apis"}`:                                      false,
	`{"exp":1001,"aud":"apis"}`:                                     false,
	`not JSON`:                                                      false,

	`{"sub":"u","exp":1001,"aud":"apis","restrictions":{},"restrictions":null}`:                 false,
	`{"sub":"u","exp":1001,"aud":"apis","delegation_context":{"project_id":"p","role_ids":[]}}`: false,
}

func TestWhichSubjectsAreCached(t *testing.T) {
	cached := func(who Subject) bool {
		view := newTestCache(1).of(who, who.appendPayload(nil), epoch)
		view.keep(Decision{Question: asked[0], Allowed: true}, epoch)
		_, hit := view.get(asked[0], epoch)
		return hit
	}
	for payload, want := range payloads {
		token := unsigned(payload)
		if got := cached(Token(token)); got != want {
			t.Errorf("%s: cached is %t", payload, got)
		}
		if cached(ChainAssertion(token)) || cached(Token(token+".x.y")) || cached(Token(token[4:])) {
			t.Errorf("%s is cached, though not as a JWT", payload)
		}
	}
}

// A hit is the last answer for that very token and question, and within every bound.
func TestTheCacheKeepsItsBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type key struct {
			exp      int
			question Question
		}
		type answer struct {
			Decision
			current time.Time
		}
		entries := rapid.IntRange(1, 4).Draw(t, "entries")
		c, now, last := newTestCache(entries), epoch, map[key]answer{}
		for step := range 200 {
			now = now.Add(time.Duration(rapid.IntRange(0, 2).Draw(t, "passed")) * time.Second / 2)
			k := key{rapid.SampledFrom([]int{1030, 2000}).Draw(t, "exp"), rapid.SampledFrom(asked).Draw(t, "question")}
			who := Token(unsigned(fmt.Sprintf(`{"sub":"u","aud":"apis","exp":%d}`, k.exp)))
			view := c.of(who, who.appendPayload(nil), now)
			if rapid.Bool().Draw(t, "answered") {
				reason := rapid.SampledFrom([]Reason{"", NoGrant, CredentialInvalid}).Draw(t, "reason")
				lag := time.Duration(rapid.IntRange(0, 6).Draw(t, "lag")) * time.Second
				last[k] = answer{Decision{Question: k.question, Allowed: reason == "", Reason: reason, Version: Version{fmt.Sprint(step)}, Age: lag}, now.Add(-lag)}
				view.keep(last[k].Decision, now)
			}
			want, known := last[k]
			age, lifetime := now.Sub(want.current), map[Reason]time.Duration{"": 5 * time.Second, NoGrant: 20 * time.Second}[want.Reason]
			live := known && age < lifetime && now.Unix() < int64(k.exp)
			got, hit := view.get(k.question, now)
			if hit && (!live || !got.Cached || got.Age != age || got.Version != want.Version || got.Allowed != want.Allowed) ||
				!hit && live && entries == 4 || c.entries.Len() > entries {
				t.Fatalf("at %s got %+v, %t; the last answer was %+v", now, got, hit, want)
			}
		}
	})
}

func FuzzClaims(f *testing.F) {
	for payload := range payloads {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, text string) {
		userOf(Token(text).appendPayload(nil))
		payload := Token(unsigned(text)).appendPayload(nil)
		user := userOf(payload)
		if !plainAt(epoch, payload, []string{"apis"}) {
			return
		}
		var claims struct {
			Sub          string    `json:"sub"`
			Act          *struct{} `json:"act"`
			Delegation   *struct{} `json:"delegation_context"`
			Restrictions *struct{} `json:"restrictions"`
		}
		if err := json.Unmarshal([]byte(text), &claims); err != nil || claims.Sub != user || claims.Act != nil || claims.Delegation != nil || claims.Restrictions != nil {
			t.Fatalf("%s passed as the plain token of %q: %v", text, user, err)
		}
	})
}
