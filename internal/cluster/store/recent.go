package store

import "slices"

// maxRecentKeys covers the writes that are in flight together on a busy group.
const maxRecentKeys = 512

// recentKeys is the keys that the latest writes touched. A condition that none
// of them falls within still holds, and need not be read. That saves time and
// never changes an outcome, so nodes that remember different amounts agree.
type recentKeys struct {
	// since is the index after which every write is in keys.
	since uint64
	keys  []recentKey
}

type recentKey struct {
	key   string
	index uint64
}

func (r *recentKeys) add(key []byte, index uint64) {
	if index <= r.since {
		return
	}
	if len(r.keys) == maxRecentKeys {
		r.since = r.keys[maxRecentKeys/2].index
		r.keys = slices.Delete(r.keys, 0, maxRecentKeys/2)
	}
	r.keys = append(r.keys, recentKey{string(key), index})
}

// spares reports that nothing has touched c since it was read.
func (r *recentKeys) spares(c Condition, readAt uint64) bool {
	if readAt < r.since || c.Start < firstStateKey {
		return false
	}
	for _, written := range slices.Backward(r.keys) {
		if written.index <= readAt {
			break
		}
		if written.key == c.Start || written.key > c.Start && written.key < c.End {
			return false
		}
	}
	return true
}
