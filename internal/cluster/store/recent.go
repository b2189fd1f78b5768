package store

import "slices"

// maxRecentKeys covers the writes that are in flight together on a busy group.
const maxRecentKeys = 4096

// recentKeys is the keys that the latest writes touched. A condition that none
// of them falls within still holds, and need not be read. That saves time and
// never changes an outcome, so nodes that remember different amounts agree.
type recentKeys struct {
	// since is the index after which every write is in keys.
	since uint64
	keys  []recentKey
	// latest is the index of the last write to each of keys.
	latest map[string]uint64
}

type recentKey struct {
	key   string
	index uint64
}

func (r *recentKeys) add(key []byte, index uint64) {
	if index <= r.since {
		return
	}
	if r.latest == nil {
		r.latest = make(map[string]uint64)
	}
	if len(r.keys) == maxRecentKeys {
		r.since = r.keys[maxRecentKeys/2].index
		r.keys = slices.Delete(r.keys, 0, maxRecentKeys/2)
		clear(r.latest)
		for _, kept := range r.keys {
			r.latest[kept.key] = kept.index
		}
	}
	written := recentKey{string(key), index}
	r.keys, r.latest[written.key] = append(r.keys, written), index
}

// spares reports that nothing has touched c since it was read.
func (r *recentKeys) spares(c Condition, readAt uint64) bool {
	if readAt < r.since || c.Start < firstStateKey {
		return false
	}
	if c.End == "" {
		return r.latest[c.Start] <= readAt
	}
	for i := len(r.keys) - 1; i >= 0 && r.keys[i].index > readAt; i-- {
		if key := r.keys[i].key; key >= c.Start && key < c.End {
			return false
		}
	}
	return true
}
