package store

import (
	"cmp"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// Log is what Raft needs to restart.
type Log struct {
	// MemberID is zero in a store that has never been part of a group.
	MemberID  uint64
	HardState *raftpb.HardState
	// Start is the entry before the first of Entries.
	Start      EntryID
	Entries    []*raftpb.Entry
	Applied    EntryID
	Membership []byte
}

func logKey(index uint64) []byte { return append([]byte(prefixLog), numbers(index)...) }

// Found makes an empty store the first member of a new line of history.
func (s *Store) Found(memberID uint64, history string, membership []byte) error {
	first := EntryID{Index: 1, Term: 1}
	b := s.db.NewBatch()
	return cmp.Or(
		b.Set([]byte(keyMemberID), numbers(memberID), nil),
		b.Set([]byte(keyLogStart), first.encode(), nil),
		b.Set([]byte(keyApplied), first.encode(), nil),
		b.Set([]byte(keyHistory), []byte(history), nil),
		b.Set([]byte(keyMembership), membership, nil),
		b.Commit(pebble.Sync), b.Close(),
	)
}

// LoadLog reads the log.
func (s *Store) LoadLog() (Log, error) {
	snap := s.Snapshot()
	memberID, _ := snap.Get(keyMemberID)
	hardState, _ := snap.Get(keyHardState)
	membership, _ := snap.Get(keyMembership)
	log := Log{
		MemberID: number(memberID, 0), HardState: new(raftpb.HardState), Membership: []byte(membership),
		Start: snap.entryID(keyLogStart), Applied: snap.Applied(),
	}
	err := proto.Unmarshal([]byte(hardState), log.HardState)
	for _, value := range snap.Scan(Prefix(prefixLog)) {
		entry := new(raftpb.Entry)
		err = cmp.Or(err, proto.Unmarshal([]byte(value), entry))
		if want := log.Start.Index + uint64(len(log.Entries)) + 1; err == nil && entry.GetIndex() != want {
			err = fmt.Errorf("the log has entry %d where %d belongs", entry.GetIndex(), want)
		}
		log.Entries = append(log.Entries, entry)
	}
	// The commit index is saved without a sync, so the state can be ahead of it.
	log.HardState.Commit = new(max(log.HardState.GetCommit(), log.Applied.Index))
	log.HardState.Term = new(max(log.HardState.GetTerm(), log.Applied.Term))
	return log, cmp.Or(snap.Close(), err)
}

// SaveLog appends entries, which replace any from their first index through
// last, the end of the log so far. hardState may be nil.
func (s *Store) SaveLog(hardState *raftpb.HardState, entries []*raftpb.Entry, last uint64, sync bool) error {
	b := s.db.NewBatch()
	defer func() { _ = b.Close() }() // it has been committed, or is being abandoned
	put := func(key []byte, m proto.Message) error {
		op := b.SetDeferred(len(key), proto.Size(m))
		copy(op.Key, key)
		_, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(op.Value[:0], m)
		return cmp.Or(err, op.Finish())
	}
	var err error
	if hardState != nil {
		err = put([]byte(keyHardState), hardState)
	}
	for _, entry := range entries {
		err = cmp.Or(err, put(logKey(entry.GetIndex()), entry))
	}
	if n := len(entries); n > 0 && entries[n-1].GetIndex() < last {
		err = cmp.Or(err, b.DeleteRange(logKey(entries[n-1].GetIndex()+1), logKey(last+1), nil))
	}
	if err != nil || b.Empty() {
		return err
	}
	return b.Commit(&pebble.WriteOptions{Sync: sync})
}

// CompactLog drops the entries through id, which must have been applied.
func (s *Store) CompactLog(through EntryID) error {
	b := s.db.NewBatch()
	return cmp.Or(
		b.DeleteRange(logKey(0), logKey(through.Index+1), nil),
		b.Set([]byte(keyLogStart), through.encode(), nil),
		b.Commit(pebble.NoSync), b.Close(),
	)
}
