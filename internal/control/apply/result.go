package apply

import (
	"iter"
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Counts says how many records a write touches, those that follow from its
// deletes included.
type Counts struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Deleted   int `json:"deleted"`
	Unchanged int `json:"unchanged"`
}

// Changed is the number of records that the write changes.
func (c Counts) Changed() int { return c.Created + c.Updated + c.Deleted }

// Plan is what a batch would do to one state.
type Plan struct {
	Counts
	changes []change
	// queued is operations, in order, whose keys lie between the records and the links.
	queued []store.Op
	links  map[string]*referent
	// policy is the one that it changes, if it does, and policyEpoch what ends that one.
	policy      *decide.Policy
	policyEpoch store.Op
}

func (p *Plan) count() {
	for i := range p.changes {
		switch c := &p.changes[i]; {
		case !c.effective():
			p.Unchanged++
		case c.before == "":
			p.Created++
		case c.after == "":
			p.Deleted++
		default:
			p.Updated++
		}
	}
}

// Ops returns the operations in order of key, or nil if nothing would change.
func (p *Plan) Ops() iter.Seq[store.Op] {
	if p.Changed() == 0 {
		return nil
	}
	return func(yield func(store.Op) bool) {
		epochs := make(map[string]bool)
		for i := range p.changes {
			c := &p.changes[i]
			if !c.effective() {
				continue
			}
			if epoch := schema.EpochOf(c.key); epoch != "" {
				epochs[epoch] = true
			}
			if !yield(store.Op{Key: c.key, Value: c.after, Delete: c.after == ""}) {
				return
			}
		}
		for _, op := range p.queued {
			if !yield(op) {
				return
			}
		}
		var froms []string
		for _, to := range slices.Sorted(maps.Keys(p.links)) {
			// The keys lie all over memory, and a loop that only fetches them overlaps its waits.
			edits := p.links[to].edits
			froms = froms[:0]
			for _, edit := range edits {
				froms = append(froms, p.changes[max(edit, ^edit)].key)
			}
			for i, from := range froms {
				if !yield(store.Op{Key: schema.LinkKey(to, from), Delete: edits[i] < 0}) {
					return
				}
			}
		}
		for _, epoch := range slices.Sorted(maps.Keys(epochs)) {
			op := p.policyEpoch
			if epoch != op.Key {
				op = schema.NewEpoch(epoch)
			}
			if !yield(op) {
				return
			}
		}
	}
}

// Difference is one record before and after a write. A created record has no
// Before, and a deleted one no After.
type Difference struct {
	Before iam.Change `json:"before,omitzero"`
	After  iam.Change `json:"after,omitzero"`
}

// Differences lists up to limit changes: deletes, then updates, then new
// records, so that a list that is cut short keeps what is lost or overwritten.
func (p *Plan) Differences(limit int) (list []Difference, err error) {
	for _, wanted := range [...]struct{ before, after bool }{{true, false}, {true, true}, {false, true}} {
		for i := 0; i < len(p.changes) && len(list) < limit; i++ {
			c := &p.changes[i]
			if !c.effective() || wanted.before != (c.before != "") || wanted.after != (c.after != "") {
				continue
			}
			var d Difference
			if wanted.before {
				d.Before.Record, err = schema.Decode(c.key, c.before)
			}
			if wanted.after && err == nil {
				d.After.Record, err = schema.Decode(c.key, c.after)
			}
			if err != nil {
				return nil, err
			}
			list = append(list, d)
		}
	}
	return list, nil
}
