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

// keptBytes bounds the applied log like Config.KeptEntries: once it is half as
// long again, by either measure, it is cut back.
const keptBytes = 48 << 20

// raftLog is the log as Raft reads it, from memory, and as it is saved.
type raftLog struct {
	*raft.MemoryStorage
	store       *store.Store
	keptEntries int
	bytes       int // only the Raft loop touches it
}

func newRaftLog(cfg Config, saved store.Log, membership Membership) (*raftLog, error) {
	l := &raftLog{MemoryStorage: raft.NewMemoryStorage(), store: cfg.Store, keptEntries: cfg.KeptEntries, bytes: sizeOf(saved.Entries)}
	start := &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: &saved.Start.Index, Term: &saved.Start.Term, ConfState: membership.confState(),
	}}
	return l, cmp.Or(l.ApplySnapshot(start), l.SetHardState(saved.HardState), l.Append(saved.Entries))
}

// Snapshot implements raft.Storage. It holds no state: it says where the log
// starts, which tells a member that is further behind to fetch a seed.
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	first, _ := l.FirstIndex() // MemoryStorage's never fails
	term, err := l.Term(first - 1)
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(first - 1), Term: &term}}, err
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

// compact drops old entries from memory, up to applied at the most, and returns
// the last of them, if any. It waits for no member.
func (l *raftLog) compact(applied uint64) (through store.EntryID, _ error) {
	first, _ := l.FirstIndex()
	last, _ := l.LastIndex()
	if applied < first || int(applied-first) < l.keptEntries*3/2 && l.bytes < keptBytes*3/2 {
		return through, nil
	}
	entries, err := l.Entries(first, last+1, math.MaxUint64)
	if err != nil {
		return through, err
	}
	l.bytes = sizeOf(entries)
	for i, e := range entries {
		if e.GetIndex() > applied || len(entries)-i <= l.keptEntries && l.bytes <= keptBytes {
			break
		}
		l.bytes -= len(e.GetData())
		through = store.EntryID{Index: e.GetIndex(), Term: e.GetTerm()}
	}
	if through.Index == 0 {
		return through, nil
	}
	return through, l.Compact(through.Index)
}

func raftLogger(log *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(log.With("component", "raft").Handler(), slog.LevelDebug)}
}
