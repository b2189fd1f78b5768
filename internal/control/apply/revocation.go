package apply

import (
	"cmp"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// feed returns the operations that announce the batch's revocations.
func (p *planner) feed() []store.Op {
	var keys []string
	for _, c := range p.ofKind(iam.KindRevocation) {
		if c.effective() {
			keys = append(keys, c.key)
		}
	}
	if keys == nil {
		return nil
	}
	return schema.AppendToFeed(p.stored, keys, p.now.Time())
}

// tighter merges two stored revocations.
func tighter(key, x, y string) (string, error) {
	if x == "" || y == "" {
		return x + y, nil
	}
	first, firstErr := schema.DecodeAs[*iam.Revocation](key, x)
	second, secondErr := schema.DecodeAs[*iam.Revocation](key, y)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return "", err
	}
	first.Tighten(second)
	return schema.Value(first)
}

// revoke keeps a revocation from loosening.
func (p *planner) revoke(c *change) {
	var err error
	c.after, err = tighter(c.key, c.before, c.after)
	p.fail(err)
}

// checkRevocations rejects a revocation of a user who never was, since a mistyped
// id would otherwise revoke nothing and look like success.
func (p *planner) checkRevocations() {
	for _, c := range p.ofKind(iam.KindRevocation) {
		r := p.decode[*iam.Revocation](c.key, c.after)
		if r == nil || r.UserID == "" || r.UserDeleted {
			continue
		}
		if key := schema.Key(&iam.User{ID: r.UserID}); p.after(key) == "" {
			p.dangles(&c, schema.Ref{Field: "user_id", Key: key})
		}
	}
}
