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
// in the direction that a check follows.
type walk struct {
	*Stored
	version []byte
	release func() error
}

// OpenWalk returns the present state. It is at least as new as any view opened before.
func (s *Source) OpenWalk() (source.Walk, error) {
	snap := s.store.Snapshot()
	graph, err := s.Read(snap)
	w := &walk{graph, []byte(version(snap.Applied().Index, snap.History().ID).String()), snap.Close}
	if err := cmp.Or(err, snap.Err()); err != nil {
		return nil, cmp.Or(snap.Close(), err)
	}
	return w, nil
}

// WalkOf returns the state that r reads, which belongs to no group and has no version.
func WalkOf(r store.Reader) (source.Walk, error) {
	graph, err := new(Source).Read(r)
	return &walk{graph, []byte(iam.Version{}.String()), r.Err}, err
}

func (w *walk) Version() []byte { return w.version }
func (w *walk) Close() error    { return cmp.Or(w.release(), w.err) }

func (w *walk) Settle() error {
	w.places, w.nodes = []decide.Place{w.places[0]}, map[iam.Target]decide.Node{iam.System: 0}
	w.actors, w.handle = nil, make(map[iam.Actor]decide.Actor)
	return w.Err()
}

func (w *walk) NameOf(a iam.Actor) string {
	key := schema.ActorKey(a)
	if value, found := w.reader.Get(key); found {
		if record, ok := decode[iam.Record](w.Stored, key, value); ok {
			return iam.NameOf(record)
		}
	}
	return ""
}

// sound yields records until one cannot be decoded.
func sound[R iam.Record](w *walk, records iter.Seq2[R, error]) iter.Seq[R] {
	return func(yield func(R) bool) {
		for record, err := range records {
			if w.err = cmp.Or(w.err, err); err != nil || !yield(record) {
				return
			}
		}
	}
}

func (w *walk) GrantsOn(on iam.Target, kind iam.ActorKind, after string) iter.Seq[*iam.Grant] {
	return sound(w, schema.Each[*iam.Grant](w.reader, schema.GrantsOnPast(on, iam.Actor{Kind: kind, ID: after})))
}

func (w *walk) GrantsTo(a iam.Actor) iter.Seq[*iam.Grant] {
	return sound(w, schema.Referring[*iam.Grant](w.reader, schema.ActorKey(a), schema.OfKind(iam.KindGrant)))
}

func (w *walk) Members(groupID, after string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range schema.Referrers(w.reader, schema.Key(&iam.Group{ID: groupID}), schema.MembershipsPast(after)) {
			record, err := schema.Identify(key)
			m, ok := record.(*iam.Membership)
			if w.err = cmp.Or(w.err, err); !ok || !yield(m.UserID) {
				return
			}
		}
	}
}

func (w *walk) Children(of iam.Target, after string) iter.Seq[iam.Target] {
	return func(yield func(iam.Target) bool) {
		if of == iam.System {
			span := schema.OfKind(iam.KindDomain).After(schema.Key(&iam.Domain{ID: after}))
			for d := range sound(w, schema.Each[*iam.Domain](w.reader, span)) {
				if !yield(iam.Target{Kind: iam.DomainTarget, ID: d.ID}) {
					return
				}
			}
			return
		}
		span := schema.OfKind(iam.KindProject).After(schema.Key(&iam.Project{ID: after}))
		for p := range sound(w, schema.Referring[*iam.Project](w.reader, schema.TargetKey(of), span)) {
			// A domain is referred to by its projects at every depth.
			if p.Parent() == of && !yield(iam.Target{Kind: iam.ProjectTarget, ID: p.ID}) {
				return
			}
		}
	}
}
