// Package raftsource serves the state of a Raft group to the evaluator: from
// the in-memory index or, with that switched off, from the store itself.
package raftsource

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// Source implements source.Source.
type Source struct {
	store    *store.Store
	node     *cluster.Node
	history  string
	catalogs catalogs

	indexed atomic.Pointer[indexedView] // nil while the index is off

	mu      sync.Mutex // held while the index changes
	builder *index.Builder
}

// New returns a Source with its index off. The node must run with Follow as
// its apply hook.
func New(node *cluster.Node) (*Source, error) {
	snap := node.Store().Snapshot()
	return &Source{store: node.Store(), node: node, history: snap.History()}, snap.Close()
}

// Version returns the version at a log index.
func (s *Source) Version(index uint64) iam.Version {
	return iam.VersionAt(iam.RaftPosition(index, s.history))
}

// Lag implements source.Source.
func (s *Source) Lag(now time.Time) (time.Duration, bool) { return s.node.Lag(now) }

// Await implements source.Source.
func (s *Source) Await(ctx context.Context, version iam.Version) error {
	var highest uint64
	for _, p := range slices.Concat(version.Assignment, version.Identity, version.Registry) {
		index, ok := p.RaftIndex()
		if !ok || p.History != s.history {
			return problem.Newf(problem.ForeignVersion, "min_version %.80q is not of this store's history, %s", p, s.history)
		}
		highest = max(highest, index)
	}
	if view := s.indexed.Load(); view != nil && view.index >= highest {
		return nil
	}
	if s.node.AwaitApplied(ctx, highest) != nil {
		return problem.Newf(problem.Behind, "this node has not reached index %d", highest)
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
	version, versionErr := json.Marshal(s.Version(snap.Applied().Index))
	if err := cmp.Or(err, versionErr); err != nil {
		return nil, cmp.Or(snap.Close(), err)
	}
	return &storedView{graph, snap, version}, nil
}

// Read returns the graph that r reads. Through a store.Recorder, whatever is
// decided on it becomes a condition of the write.
func (s *Source) Read(r store.Reader) (*Stored, error) {
	catalog, err := s.catalogs.at(r)
	return &Stored{
		catalog: catalog, reader: r, handle: make(map[iam.Actor]decide.Actor),
		places: []decide.Place{{Target: iam.System, Enabled: true}}, nodes: map[iam.Target]decide.Node{iam.System: 0},
	}, err
}

type storedView struct {
	*Stored
	snapshot *store.Snapshot
	version  []byte
}

func (v *storedView) Version() []byte { return v.version }
func (v *storedView) Close() error    { return cmp.Or(v.snapshot.Close(), v.err) }
