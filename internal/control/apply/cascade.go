package apply

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// cascade adds what follows from the deletes: whatever hangs on a deleted
// record goes too, and lists that merely mention it are pruned. A record that
// the batch itself gives is left as given.
func (p *planner) cascade() {
	var deleted []string
	for _, c := range p.changes {
		if c.before != "" && c.after == "" {
			deleted = append(deleted, c.key)
		}
	}
	mentions := make(map[string]bool)
	for ; len(deleted) > 0; deleted = deleted[1:] {
		key := deleted[0]
		kind := schema.KindOf(key)
		if kind == iam.KindGrant || kind == iam.KindMembership || kind == iam.KindTenure {
			continue // nothing refers to these
		}
		if kind == iam.KindUser || kind == iam.KindAPIKey {
			p.endTokens(key)
		}
		for referrer := range schema.Referrers(p.stored, key, schema.Records) {
			switch {
			case p.err != nil:
				return
			case p.find(referrer) != nil:
			case onlyMentions(schema.KindOf(referrer), kind):
				mentions[referrer] = true
			default:
				p.imply(referrer).after = ""
				deleted = append(deleted, referrer)
			}
		}
	}
	for key := range mentions {
		if c := p.imply(key); c.after != "" {
			c.after = p.encode(p.prune(p.decode[iam.Record](key, c.after)))
		}
	}
	p.adopt()
}

// adopt makes the implied changes part of the rest.
func (p *planner) adopt() {
	if len(p.implied) == 0 {
		return
	}
	for _, c := range p.implied {
		p.changes = append(p.changes, *c)
	}
	slices.SortFunc(p.changes, byKey)
	clear(p.implied)
}

// imply returns the change to key, adding one that changes nothing yet.
func (p *planner) imply(key string) *change {
	c := p.find(key)
	if c == nil {
		value, _ := p.stored.Get(key)
		c = &change{key: key, before: value, after: value}
		p.implied[key] = c
		p.fail(p.need.add(len(key) + len(value)))
	}
	return c
}

// endTokens revokes a deleted user's tokens, for whoever gets the id next; or a
// deleted API key's, for the readers of the revocation feed.
func (p *planner) endTokens(key string) {
	var revocation *iam.Revocation
	switch id := key[1:]; {
	case schema.KindOf(key) == iam.KindAPIKey:
		revocation = &iam.Revocation{JTI: id, ExpiresAt: iam.InstantOf(p.now.Time().Add(iam.TokenLifetime))}
	case iam.IsKeyUser(id):
		return // its keys go with it, and its id never comes back
	default:
		revocation = &iam.Revocation{UserID: id, IssuedBefore: p.now, UserDeleted: true}
	}
	var err error
	c := p.imply(schema.Key(revocation))
	c.after, err = tighter(c.key, c.after, p.encode(revocation))
	p.fail(err)
}

// onlyMentions reports whether a referrer outlives the record that it refers to.
func onlyMentions(referrer, deleted iam.Kind) bool {
	return referrer == iam.KindIssuer || referrer == iam.KindCaller || deleted == iam.KindRole && referrer != iam.KindGrant
}

func (p *planner) prune(record iam.Record) iam.Record {
	gone := func(key string) bool {
		c := p.find(key)
		return c != nil && c.after == ""
	}
	role := func(id string) bool { return gone(schema.Key(&iam.Role{ID: id})) }
	target := func(t iam.Target) bool { return gone(schema.TargetKey(t)) }
	switch r := record.(type) {
	case *iam.Role:
		r.Implies = slices.DeleteFunc(r.Implies, role)
	case *iam.ServiceGrant:
		r.RoleIDs = slices.DeleteFunc(r.RoleIDs, role)
	case *iam.Issuer:
		r.SpeaksFor = slices.DeleteFunc(r.SpeaksFor, target)
	case *iam.Caller:
		r.Targets = slices.DeleteFunc(r.Targets, target)
		if gone(schema.Key(&iam.User{ID: r.UserID})) {
			r.UserID = ""
		}
	}
	return record
}
