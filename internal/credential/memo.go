package credential

import (
	"crypto/sha256"
	"sync"
)

const (
	memoShards = 64
	// memoBytes bounds the memo, by the length of the tokens that it stands for.
	memoBytes = 256 << 20
)

type digest = [sha256.Size]byte

// memo holds the claims of tokens whose signature was good. Tokens are short
// lived, so the oldest half goes when it is full. A general cache would also
// track use, which costs more on a hit than all the rest of a decision.
type memo [memoShards]struct {
	mu         sync.RWMutex
	young, old map[digest]*claims
	youngBytes int
}

func (m *memo) get(d digest) *claims {
	shard := &m[d[0]%memoShards]
	shard.mu.RLock()
	defer shard.mu.RUnlock()
	if c := shard.young[d]; c != nil {
		return c
	}
	return shard.old[d]
}

func (m *memo) put(d digest, c *claims, size int) {
	shard := &m[d[0]%memoShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if shard.youngBytes += size; shard.young == nil || shard.youngBytes > memoBytes/memoShards/2 {
		shard.young, shard.old, shard.youngBytes = make(map[digest]*claims), shard.young, size
	}
	shard.young[d] = c
}
