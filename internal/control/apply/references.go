package apply

import (
	"fmt"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// referent is a record that changed records refer to, or did.
type referent struct {
	checked, exists bool
	// edits is the links to add and remove, in the order of the changes.
	edits []linkEdit
}

// linkEdit is the index of the change whose link is added; complemented, removed.
type linkEdit int32

// link checks that no reference dangles, and works out which links change.
func (p *planner) link() map[string]*referent {
	referents := map[string]*referent{schema.TargetKey(iam.System): {checked: true, exists: true}}
	referentOf := func(key string) *referent {
		r := referents[key]
		if r == nil {
			r = new(referent)
			referents[key] = r
		}
		return r
	}
	var refs []schema.Ref
	refsOf := func(key, value string) []schema.Ref {
		if value == "" {
			return nil
		}
		var err error
		refs, err = schema.Refs(refs[:0], key, value)
		p.fail(err)
		return refs
	}
	for i := range p.changes {
		c, add := &p.changes[i], linkEdit(i)
		if c.effective() {
			for _, ref := range refsOf(c.key, c.before) {
				if ref.Linked {
					r := referentOf(ref.Key)
					r.edits = append(r.edits, ^add)
				}
			}
		}
		for _, ref := range refsOf(c.key, c.after) {
			r := referentOf(ref.Key)
			if !r.checked {
				r.checked, r.exists = true, p.after(ref.Key) != ""
			}
			switch last := len(r.edits) - 1; {
			case !r.exists:
				p.dangles(c, ref)
			case !ref.Linked || !c.effective():
			case c.before != "" && last >= 0 && r.edits[last] == ^add:
				r.edits = r.edits[:last] // it was there before, and stays
			default:
				r.edits = append(r.edits, add)
			}
		}
	}
	return referents
}

func (p *planner) dangles(c *change, ref schema.Ref) {
	fate := "does not exist"
	if gone := p.find(ref.Key); gone != nil && gone.before != "" {
		fate = "this write deletes"
	}
	p.faults.add(c.at, fmt.Errorf("%s: %s refers to %s, which %s", schema.KindOf(c.key), ref.Field, schema.Describe(ref.Key), fate))
}
