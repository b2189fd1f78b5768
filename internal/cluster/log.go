package cluster

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Once the applied part of the log is twice this long, in entries or in bytes,
// it is cut back to this. What is kept lets a member that fell behind catch up
// without a snapshot.
const (
	keptEntries = 20_000
	keptBytes   = 16 << 20
)

// raftLog is the log as Raft reads it, from memory, and as it is saved.
type raftLog struct {
	*raft.MemoryStorage
	store *store.Store
	bytes int
}

func newRaftLog(st *store.Store, saved store.Log, membership Membership) (*raftLog, error) {
	l := &raftLog{MemoryStorage: raft.NewMemoryStorage(), store: st, bytes: sizeOf(saved.Entries)}
	start := &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: &saved.Start.Index, Term: &saved.Start.Term, ConfState: membership.confState(),
	}}
	return l, cmp.Or(l.ApplySnapshot(start), l.SetHardState(saved.HardState), l.Append(saved.Entries))
}

func sizeOf(entries []*raftpb.Entry) (size int) {
	for _, e := range entries {
		size += len(e.GetData())
	}
	return size
}

func (l *raftLog) save(rd *raft.Ready) error {
	last, _ := l.LastIndex() // MemoryStorage's never fails
	if err := l.store.SaveLog(rd.HardState, rd.Entries, last, rd.MustSync); err != nil {
		return fmt.Errorf("save the log: %w", err)
	}
	l.bytes += sizeOf(rd.Entries)
	return l.Append(rd.Entries)
}

// compact drops old entries, up to applied at the most. It waits for no member.
func (l *raftLog) compact(applied uint64) error {
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	if applied < first || applied-first < 2*keptEntries && l.bytes < 2*keptBytes {
		return nil
	}
	entries, err := l.Entries(first, last+1, math.MaxUint64)
	if err != nil {
		return err
	}
	l.bytes = sizeOf(entries)
	var through store.EntryID
	for i, e := range entries {
		if e.GetIndex() > applied || len(entries)-i <= keptEntries && l.bytes <= keptBytes {
			break
		}
		l.bytes -= len(e.GetData())
		through = store.EntryID{Index: e.GetIndex(), Term: e.GetTerm()}
	}
	if through.Index == 0 {
		return nil
	}
	return cmp.Or(l.store.CompactLog(through), l.Compact(through.Index))
}

func raftLogger(log *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(log.With("component", "raft").Handler(), slog.LevelDebug)}
}
