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

type linkEdit struct {
	change int32
	remove bool
}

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
	for i := range p.changes {
		c := &p.changes[i]
		if c.before != "" && c.effective() {
			refs = schema.Refs(refs[:0], decode[iam.Record](p, c.key, c.before))
			for _, ref := range refs {
				if ref.Linked {
					r := referentOf(ref.Key)
					r.edits = append(r.edits, linkEdit{int32(i), true})
				}
			}
		}
		record := decode[iam.Record](p, c.key, c.after)
		if revocation, ok := record.(*iam.Revocation); ok {
			p.checkRevoked(c, revocation)
		}
		refs = schema.Refs(refs[:0], record)
		for _, ref := range refs {
			r := referentOf(ref.Key)
			if !r.checked {
				r.checked, r.exists = true, p.after(ref.Key) != ""
			}
			switch last := len(r.edits) - 1; {
			case !r.exists:
				p.dangles(c, ref)
			case !ref.Linked || !c.effective():
			case last >= 0 && r.edits[last].change == int32(i):
				r.edits = r.edits[:last] // it was there before, and stays
			default:
				r.edits = append(r.edits, linkEdit{int32(i), false})
			}
		}
	}
	return referents
}

// checkRevoked rejects a revocation of a user who never was, since a mistyped
// id would otherwise revoke nothing and look like success.
func (p *planner) checkRevoked(c *change, r *iam.Revocation) {
	if key := schema.Key(&iam.User{ID: r.UserID}); r.UserID != "" && !r.UserDeleted && p.after(key) == "" {
		p.dangles(c, schema.Ref{Field: "user_id", Key: key})
	}
}

func (p *planner) dangles(c *change, ref schema.Ref) {
	fate := "does not exist"
	if gone := p.find(ref.Key); gone != nil && gone.before != "" {
		fate = "this write deletes"
	}
	p.faults.add(c.at, fmt.Errorf("%s: %s refers to %s, which %s", schema.KindOf(c.key), ref.Field, schema.Describe(ref.Key), fate))
}
