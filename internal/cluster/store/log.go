package store

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iam/corbel/internal/clock"
)

// Log is what Raft needs to restart.
type Log struct {
	// MemberID is zero in a store that is no member of a group, or no longer.
	MemberID  uint64
	HardState *raftpb.HardState
	// Start is the entry before the first of Entries.
	Start      EntryID
	Entries    []*raftpb.Entry
	Applied    EntryID
	History    History
	Membership []byte
	Standing   Standing
}

// Standing is what a node knows about its own copy of the state.
type Standing struct {
	// FreshAt is a time at which the state was current, or zero.
	FreshAt time.Time `json:"fresh_at,omitzero"`
	// FreshUptime is that moment again, for when the wall clock has been set since.
	FreshUptime clock.Uptime `json:"fresh_uptime,omitzero"`
	// Unverified marks a state that did not come from a voter, and has not yet
	// been compared with one's.
	Unverified bool `json:"unverified,omitzero"`
	// Salvaged marks a voter that an operator has chosen to begin a new history from.
	Salvaged bool `json:"salvaged,omitzero"`
}

// SaveStanding records s, durably and after all that has been applied.
func (s *Store) SaveStanding(standing Standing) error {
	value, err := json.Marshal(standing)
	if err != nil {
		return err
	}
	return s.db.Set([]byte(keyStanding), value, pebble.Sync)
}

func logKey(index uint64) []byte { return append([]byte(prefixLog), numbers(index)...) }

// Found makes the store the first member of a new line of history, which starts
// from the state that it has and ops. Its log is dropped.
func (s *Store) Found(memberID uint64, history History, membership []byte, ops []Op) error {
	saved, err := s.LoadLog()
	encoded, encodeErr := json.Marshal(history)
	if err := cmp.Or(err, encodeErr); err != nil {
		return err
	}
	first := EntryID{Index: saved.Applied.Index + 1, Term: saved.HardState.GetTerm() + 1}
	b := s.db.NewBatch()
	for _, op := range ops {
		err = cmp.Or(err, b.Set([]byte(op.Key), []byte(op.Value), nil))
	}
	s.recent = recentKeys{}
	return commit(b, pebble.Sync, err,
		b.DeleteRange([]byte(keyLogStart), []byte(firstReplicatedKey), nil),
		b.Set([]byte(keyMemberID), numbers(memberID), nil),
		b.Set([]byte(keyLogStart), first.encode(), nil),
		b.Set([]byte(keyApplied), first.encode(), nil),
		b.Set([]byte(keyHistory), encoded, nil),
		b.Set([]byte(keyMembership), membership, nil),
		b.Delete([]byte(keyStage), nil),
	)
}

// Leave makes the store no member of any group. It keeps its state.
func (s *Store) Leave() error { return s.db.Delete([]byte(keyMemberID), pebble.Sync) }

// LoadLog reads the log.
func (s *Store) LoadLog() (log Log, _ error) {
	err := s.Read(func(snap *Snapshot) (err error) {
		memberID, _ := snap.Get(keyMemberID)
		log = Log{
			MemberID: number(memberID, 0), HardState: new(raftpb.HardState), Start: snap.entryID(keyLogStart),
			Applied: snap.Applied(), History: snap.History(), Membership: snap.Membership(),
		}
		if standing, ok := snap.Get(keyStanding); ok {
			err = json.Unmarshal([]byte(standing), &log.Standing)
		}
		hardState, _ := snap.Get(keyHardState)
		err = cmp.Or(err, proto.Unmarshal([]byte(hardState), log.HardState))
		for _, value := range snap.Scan(Prefix(prefixLog)) {
			entry := new(raftpb.Entry)
			err = cmp.Or(err, proto.Unmarshal([]byte(value), entry))
			if want := log.Start.Index + uint64(len(log.Entries)) + 1; err == nil && entry.GetIndex() != want {
				err = fmt.Errorf("the log has entry %d where %d belongs", entry.GetIndex(), want)
			}
			log.Entries = append(log.Entries, entry)
		}
		if err != nil && snap.Err() == nil {
			return s.condemn(err)
		}
		return err
	})
	// The state can be ahead of these: it may have been seeded, and the commit
	// index is saved without a sync.
	log.HardState.Commit = new(max(log.HardState.GetCommit(), log.Applied.Index))
	if log.HardState.GetTerm() < log.Applied.Term {
		log.HardState.Term, log.HardState.Vote = &log.Applied.Term, nil
	}
	return log, err
}

// SaveLog appends entries, which replace any from their first index through
// last, the end of the log so far. hardState may be nil.
func (s *Store) SaveLog(hardState *raftpb.HardState, entries []*raftpb.Entry, last uint64, sync bool) error {
	b := s.db.NewBatch()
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
	return commit(b, &pebble.WriteOptions{Sync: sync}, err)
}

// CompactLog drops the entries through id, which must have been applied.
func (s *Store) CompactLog(through EntryID) error {
	// Pebble's work on range deletions that overlap grows as their square.
	start := (&reader{source: s.db}).entryID(keyLogStart) // zero, if the read fails, will do
	b := s.db.NewBatch()
	return commit(b, pebble.NoSync,
		b.DeleteRange(logKey(min(start.Index, through.Index)+1), logKey(through.Index+1), nil),
		b.Set([]byte(keyLogStart), through.encode(), nil),
	)
}

// IsMember reports whether the store belongs to a member of a group.
func (s *Snapshot) IsMember() bool {
	id, _ := s.Get(keyMemberID)
	return number(id, 0) != 0
}
