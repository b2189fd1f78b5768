package client

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// The bounds and the default of [CacheConfig].
const (
	MaxAllowTTL         = 30 * time.Second
	MaxDenyTTL          = 5 * time.Minute
	DefaultCacheEntries = 10_000
)

// CacheConfig lets decisions be used again by later requests. A revocation then
// goes unseen for up to AllowTTL, and Corbel's decision log misses every hit.
//
// Only decisions about a plain token are kept, for that very token and never
// past its expiry: none about a token with act, delegation_context or
// restrictions (so none made from an API key), a token narrowed to some services
// or one that the client cannot read, nor about a chain assertion. A check with
// a minimum version is never answered from the cache.
type CacheConfig struct {
	// AllowTTL and DenyTTL bound the age of the state that a cached allow or
	// denial rests on, the node's lag included. Zero keeps none.
	AllowTTL, DenyTTL time.Duration
	// Audiences lists the issuers' plain audiences, such as "openstack-apis". A
	// token with any other may be narrowed to a service, and is not cached.
	Audiences []string
	// Entries bounds the decisions kept. The least recently used goes first.
	Entries int
}

type cache struct {
	CacheConfig
	entries *lru.Cache[cacheKey, cacheEntry]
}

// cacheKey has a digest of the whole token, for the reason that memoKey gives.
type cacheKey struct {
	token    [sha256.Size]byte
	question Question
}

type cacheEntry struct {
	decision Decision
	// current is a time at which the decision's state is known to have been current.
	current time.Time
}

// newCache returns nil if cfg turns the cache off.
func newCache(cfg CacheConfig) (*cache, error) {
	switch {
	case cfg.AllowTTL == 0 && cfg.DenyTTL == 0:
		return nil, nil
	case cfg.AllowTTL < 0 || cfg.AllowTTL > MaxAllowTTL || cfg.DenyTTL < 0 || cfg.DenyTTL > MaxDenyTTL:
		return nil, fmt.Errorf("the cache keeps an allow for 0s to %s, and a denial for 0s to %s", MaxAllowTTL, MaxDenyTTL)
	case len(cfg.Audiences) == 0 || slices.Contains(cfg.Audiences, ""):
		return nil, errors.New("the cache needs the issuers' plain audiences, to tell a token that is narrowed to a service")
	}
	entries, err := lru.New[cacheKey, cacheEntry](cmp.Or(cfg.Entries, DefaultCacheEntries))
	if err != nil {
		return nil, fmt.Errorf("the cache's entries: %w", err)
	}
	cfg.Audiences = slices.Clone(cfg.Audiences)
	return &cache{cfg, entries}, nil
}

func (c *cache) lifetime(d *Decision) time.Duration {
	switch {
	case d.Allowed:
		return c.AllowTTL
	case d.Reason == CredentialInvalid: // so that made-up tokens push nothing out
		return 0
	}
	return c.DenyTTL
}

// cacheView is one subject's part of a cache. The zero value holds nothing.
type cacheView struct {
	cache *cache
	token [sha256.Size]byte
}

func (c *cache) of(who Subject, payload []byte, now time.Time) cacheView {
	if c == nil || !plainAt(now, payload, c.Audiences) {
		return cacheView{}
	}
	return cacheView{c, sha256.Sum256([]byte(*who.secret))}
}

func (v cacheView) get(q Question, now time.Time) (Decision, bool) {
	if v.cache == nil {
		return Decision{}, false
	}
	entry, ok := v.cache.entries.Get(cacheKey{v.token, q})
	d := entry.decision.clone()
	d.Cached, d.Age = true, now.Sub(entry.current)
	if !ok || d.Age >= v.cache.lifetime(&d) {
		return Decision{}, false
	}
	return d, true
}

// keep takes a node's answer to a question asked at a time. Even one that cannot
// be kept displaces the answer before it.
func (v cacheView) keep(d Decision, asked time.Time) {
	if v.cache == nil {
		return
	}
	if key := (cacheKey{v.token, d.Question}); d.Age < v.cache.lifetime(&d) {
		v.cache.entries.Add(key, cacheEntry{d.clone(), asked.Add(-d.Age)})
	} else {
		v.cache.entries.Remove(key)
	}
}
