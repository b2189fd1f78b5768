package raftsource

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

type indexedView struct {
	*index.Graph
	trust    *source.Trust
	routing  *source.Routing
	position iam.Position
	index    uint64
	history  string
	version  []byte
}

func (v *indexedView) Trust() *source.Trust     { return v.trust }
func (v *indexedView) Routing() *source.Routing { return v.routing }
func (v *indexedView) Position() iam.Position   { return v.position }
func (v *indexedView) Version() []byte          { return v.version }
func (v *indexedView) Close() error             { return nil }

// Indexed reports whether checks are answered from the index.
func (s *Source) Indexed() bool { return s.indexed.Load() != nil }

// SetIndexed switches the index on or off. Checks are answered throughout;
// writes wait while it is being built.
func (s *Source) SetIndexed(on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case on == s.Indexed():
		return nil
	case on:
		return s.rebuild()
	}
	s.builder = nil
	s.indexed.Store(nil)
	go debug.FreeOSMemory()
	return nil
}

// follow is the node's apply hook.
func (s *Source) follow(update store.Update) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := s.indexed.Load()
	switch {
	case view == nil:
		return nil
	case update.Reload || s.builder.Wasteful():
		return s.rebuild()
	case view.index == update.Applied.Index: // built just now
		return nil
	}
	catalog, routing, recompile := catalog{view.Policy(), view.trust}, view.routing, false
	for _, ops := range update.Writes {
		for op := range ops.All() {
			recompile = recompile || op.Key == schema.PolicyEpoch || op.Key == schema.TrustEpoch || op.Key == schema.RoutingEpoch
			if change, err := changeOf(op); err != nil {
				return err
			} else if change.Record != nil {
				s.builder.Apply(change)
			}
		}
	}
	if recompile {
		err := s.store.Read(func(snap *store.Snapshot) (err error) {
			if catalog, err = s.catalogs.at(snap); err == nil {
				routing, err = s.catalogs.routingAt(snap)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.publish(catalog, routing, update.Applied.Index, view.history)
}

// changeOf decodes op. The change has no Record if op is nothing to the index.
func changeOf(op store.Op) (change iam.Change, err error) {
	switch {
	case schema.KindOf(op.Key) == "" || schema.EpochOf(op.Key) != "":
	case op.Delete:
		change.Delete = true
		change.Record, err = schema.Identify(op.Key)
	default:
		change.Record, err = schema.Decode(op.Key, op.Value)
	}
	if err != nil {
		err = fmt.Errorf("index the record %q: %w", op.Key, err)
	}
	return change, err
}

// build reads every record on this core, while another adds them to an index.
func build(r store.Reader) (*index.Builder, error) {
	const runLength = 1024
	builder, runs := index.NewBuilder(), make(chan []iam.Change, 16)
	var building sync.WaitGroup
	defer building.Wait()
	defer close(runs)
	building.Go(func() {
		for run := range runs {
			for _, change := range run {
				builder.Apply(change)
			}
		}
	})
	var run []iam.Change
	for key, value := range r.Scan(schema.Records) {
		change, err := changeOf(store.Op{Key: key, Value: value})
		if err != nil {
			return nil, err
		}
		if change.Record != nil {
			run = append(run, change)
		}
		if len(run) == runLength {
			runs <- run
			run = make([]iam.Change, 0, runLength)
		}
	}
	runs <- run
	return builder, r.Err()
}

// rebuild reads the whole state. Until it ends, checks get the version before.
func (s *Source) rebuild() error {
	return s.store.Read(func(snap *store.Snapshot) error {
		builder, buildErr := build(snap)
		applied, history := snap.Applied().Index, snap.History().ID
		catalog, err := s.catalogs.at(snap)
		routing, routingErr := s.catalogs.routingAt(snap)
		if err := cmp.Or(snap.Err(), buildErr, err, routingErr); err != nil {
			return err
		}
		s.builder = builder
		return s.publish(catalog, routing, applied, history)
	})
}

func (s *Source) publish(catalog catalog, routing *source.Routing, index uint64, history string) error {
	encoded, err := json.Marshal(version(index, history))
	if err == nil {
		s.indexed.Store(&indexedView{s.builder.Publish(catalog.policy), catalog.trust, routing, iam.RaftPosition(index, history), index, history, encoded})
	}
	return err
}
