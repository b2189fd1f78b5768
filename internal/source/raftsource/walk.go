package raftsource

import (
	"cmp"
	"iter"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// walk implements source.Walk on the store's links. The index holds edges only
// in the direction that a check follows, and answers for those if it is at the
// same version.
type walk struct {
	// Layer is the index, or else stored.
	source.Layer
	stored  *Stored
	version []byte
	release func() error
	// outdated reports that the index is no longer made of the same memory as the present one.
	outdated func() bool
}

// OpenWalk returns the present state. It is at least as new as any view opened before.
func (s *Source) OpenWalk() (source.Walk, error) {
	reloads, snap := s.reloads.Load(), s.store.Snapshot()
	view, applied, history := s.indexed.Load(), snap.Applied().Index, snap.History().ID
	graph, err := s.Read(snap)
	if err := cmp.Or(err, snap.Err()); err != nil {
		return nil, cmp.Or(snap.Close(), err)
	}
	w := &walk{Layer: graph, stored: graph, version: []byte(version(applied, history).String()), release: snap.Close}
	if view != nil && view.index == applied && view.history == history {
		w.Layer, w.outdated = view, func() bool { return s.reloads.Load() != reloads || !s.Indexed() }
	}
	return w, nil
}

// WalkOf returns the state that r reads, which belongs to no group and has no version.
func WalkOf(r store.Reader) (source.Walk, error) {
	graph, err := new(Source).Read(r)
	return &walk{Layer: graph, stored: graph, version: []byte(iam.Version{}.String()), release: r.Err}, err
}

func (w *walk) Trust() *source.Trust     { return w.stored.Trust() }
func (w *walk) Routing() *source.Routing { return w.stored.Routing() }
func (w *walk) Position() iam.Position   { return w.stored.Position() }
func (w *walk) Version() []byte          { return w.version }
func (w *walk) Close() error             { return cmp.Or(w.release(), w.stored.err) }

func (w *walk) Settle() error {
	if w.stored.forget(); w.outdated != nil && w.outdated() {
		w.Layer = w.stored
	}
	return w.stored.Err()
}

func (w *walk) NameOf(a iam.Actor) string {
	key := schema.ActorKey(a)
	if value, found := w.stored.reader.Get(key); found {
		if record, ok := w.stored.decode[iam.Record](key, value); ok {
			return iam.NameOf(record)
		}
	}
	return ""
}

// sound yields records until one cannot be decoded.
func (w *walk) sound[R iam.Record](records iter.Seq2[R, error]) iter.Seq[R] {
	return func(yield func(R) bool) {
		for record, err := range records {
			if w.stored.err = cmp.Or(w.stored.err, err); err != nil || !yield(record) {
				return
			}
		}
	}
}

func (w *walk) GrantsOn(on iam.Target, kind iam.ActorKind, after string) iter.Seq[*iam.Grant] {
	return w.sound(schema.Each[*iam.Grant](w.stored.reader, schema.GrantsOnPast(on, iam.Actor{Kind: kind, ID: after})))
}

func (w *walk) GrantsTo(a iam.Actor) iter.Seq[*iam.Grant] {
	return w.sound(schema.Referring[*iam.Grant](w.stored.reader, schema.ActorKey(a), schema.OfKind(iam.KindGrant)))
}

func (w *walk) Members(groupID, after string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range schema.Referrers(w.stored.reader, schema.Key(&iam.Group{ID: groupID}), schema.MembershipsPast(after)) {
			record, err := schema.Identify(key)
			m, ok := record.(*iam.Membership)
			if w.stored.err = cmp.Or(w.stored.err, err); !ok || !yield(m.UserID) {
				return
			}
		}
	}
}

func (w *walk) Children(of iam.Target, after string) iter.Seq[iam.Target] {
	return func(yield func(iam.Target) bool) {
		if of == iam.System {
			for key := range w.stored.reader.Scan(schema.OfKind(iam.KindDomain).After(schema.Key(&iam.Domain{ID: after}))) {
				if !yield(iam.Target{Kind: iam.DomainTarget, ID: key[1:]}) {
					return
				}
			}
			return
		}
		span := schema.OfKind(iam.KindProject).After(schema.Key(&iam.Project{ID: after}))
		for key := range schema.Referrers(w.stored.reader, schema.TargetKey(of), span) {
			// A domain is referred to by its projects at every depth.
			child := iam.Target{Kind: iam.ProjectTarget, ID: key[1:]}
			if node := w.Find(nil, []iam.Target{child}, nil)[0]; node != decide.Missing && w.Place(w.Place(node).Parent).Target == of && !yield(child) {
				return
			}
		}
	}
}
