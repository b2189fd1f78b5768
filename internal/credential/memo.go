package credential

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	memoShards = 64
	// memoBytes bounds the memo, by the length of the tokens that it stands for.
	memoBytes = 256 << 20
	// memoLife is the longest that one token holds back the forgetting of others.
	memoLife = time.Hour
)

type digest = [sha256.Size]byte

// memo holds the claims of tokens whose signature was good. Tokens are short
// lived, so the older half goes when all of it has expired, or the memo is full. A general
// cache would also track use, which costs more on a hit than all the rest of a decision.
type memo [memoShards]struct {
	mu         sync.RWMutex
	young, old generation
}

type generation struct {
	claims    map[digest]*claims
	bytes     int
	expiresAt iam.Instant
}

func (m *memo) get(d digest) *claims {
	shard := &m[d[0]%memoShards]
	shard.mu.RLock()
	defer shard.mu.RUnlock()
	if c := shard.young.claims[d]; c != nil {
		return c
	}
	return shard.old.claims[d]
}

func (m *memo) put(d digest, c *claims, size int, now time.Time) {
	shard := &m[d[0]%memoShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if shard.old.expiresAt < iam.InstantOf(now) || shard.young.bytes+size > memoBytes/memoShards/2 {
		shard.young, shard.old = generation{claims: make(map[digest]*claims)}, shard.young
	}
	young := &shard.young
	young.claims[d] = c
	young.bytes += size
	young.expiresAt = max(young.expiresAt, min(c.expiresAt, iam.InstantOf(now.Add(memoLife))))
}
