// Package raftsource serves the state of a Raft group to the evaluator: from
// the in-memory index or, with that switched off, from the store itself.
package raftsource

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// Source implements source.Source.
type Source struct {
	store    *store.Store
	node     *cluster.Node
	catalogs catalogs

	indexed atomic.Pointer[indexedView] // nil while the index is off
	reloads atomic.Uint64               // counts the writes that had it built anew

	mu      sync.Mutex // held while the index changes
	builder *index.Builder
}

// New returns a Source that follows node, which must not be running yet. Its index is off.
func New(node *cluster.Node) *Source {
	s := &Source{store: node.Store(), node: node}
	node.OnApply(s.follow)
	node.OnApply(func(update store.Update) error {
		if update.Reload {
			s.reloads.Add(1)
		}
		return nil
	})
	return s
}

// Version returns the version at an index of the present history.
func (s *Source) Version(index uint64) iam.Version { return version(index, s.node.Status().History.ID) }

func version(index uint64, history string) iam.Version {
	return iam.VersionAt(iam.RaftPosition(index, history))
}

// Lag implements source.Source.
func (s *Source) Lag(now time.Time) (time.Duration, bool) { return s.node.Lag(now) }

// CheckClock implements source.Source.
func (s *Source) CheckClock(now time.Time) error { return s.node.Clock().Check(now) }

// Await implements source.Source.
func (s *Source) Await(ctx context.Context, version iam.Version) error {
	view := s.indexed.Load()
	if view == nil {
		status := s.node.Status()
		view = &indexedView{index: status.Applied, history: status.History.ID}
	}
	if view.history == "" {
		return problem.New(problem.Stale, "this node has no state yet")
	}
	index, foreign := version.RaftIndex(view.history)
	switch {
	case foreign != nil:
		return problem.Newf(problem.ForeignVersion, "min_version %.80q is not of this store's history, %s", foreign, view.history)
	case view.index >= index:
		return nil
	case s.node.AwaitApplied(ctx, index) != nil || s.node.Status().History.ID != view.history:
		return problem.Newf(problem.Behind, "this node has not reached index %d", index)
	}
	return nil
}

// Open implements source.Source.
func (s *Source) Open() (source.View, error) {
	if view := s.indexed.Load(); view != nil {
		return view, nil
	}
	snap := s.store.Snapshot()
	graph, err := s.Read(snap)
	encoded, versionErr := json.Marshal(version(snap.Applied().Index, snap.History().ID))
	if err := cmp.Or(err, versionErr); err != nil {
		return nil, cmp.Or(snap.Close(), err)
	}
	return &storedView{graph, snap, encoded}, nil
}

// Read returns the graph that r reads. Through a store.Recorder, whatever is
// decided on it becomes a condition of the write.
func (s *Source) Read(r store.Reader) (*Stored, error) {
	catalog, err := s.catalogs.at(r)
	stored := &Stored{catalog: catalog, catalogs: &s.catalogs, reader: r}
	stored.forget()
	return stored, err
}

type storedView struct {
	*Stored
	snapshot *store.Snapshot
	version  []byte
}

func (v *storedView) Version() []byte { return v.version }
func (v *storedView) Close() error    { return cmp.Or(v.snapshot.Close(), v.err) }
