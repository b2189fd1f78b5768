package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// change is one record's stored value before and after. Empty means absent.
type change struct {
	key, before, after string
	at                 origin
}

func (c *change) effective() bool { return c.before != c.after }

func byKey(x, y change) int { return strings.Compare(x.key, y.key) }

// planner sees the state as the batch would leave it.
type planner struct {
	stored  store.Reader
	now     iam.Instant
	changes []change           // sorted by key
	implied map[string]*change // those that follow from deletes, until they join changes
	need    need
	faults  faults
	err     error
}

// Plan checks the batch against the state that r reads, and works out all that
// it would change. If the batch is at fault, the error is a bad_request
// problem that names lines and causes.
func (b *Batch) Plan(r store.Reader, now iam.Instant) (*Plan, error) {
	if err := cmp.Or(b.seal(), b.report(&b.faults)); err != nil {
		return nil, err
	}
	p := &planner{stored: r, now: now, need: b.need, changes: make([]change, len(b.items)), implied: make(map[string]*change)}
	for i, it := range b.items {
		c := change{key: it.key, after: it.value, at: it.at}
		c.before, _ = r.Get(it.key)
		if schema.KindOf(c.key) == iam.KindRevocation {
			p.revoke(&c)
		}
		p.changes[i] = c
	}
	p.stampWorkspaces()
	p.cascade()
	for p.err == nil && p.endCredentials() {
		p.cascade()
	}
	if p.err != nil {
		return nil, cmp.Or(r.Err(), p.err)
	}
	moves := p.followMembers()
	plan := &Plan{changes: p.changes, links: p.link()}
	if p.checkRevocations(); p.faults.count == 0 {
		p.checkProjects()
		plan.policy, plan.policyEpoch = p.checkCatalog(b)
		p.checkIssuers()
		p.checkPosture()
		p.checkWorkspaces()
		p.checkOrigins()
	}
	plan.queued = slices.Concat(p.trail(b, moves), p.sweeps(), p.feed())
	if err := cmp.Or(r.Err(), p.err, b.report(&p.faults)); err != nil {
		return nil, err
	}
	plan.count()
	return plan, nil
}

func (p *planner) fail(err error) { p.err = cmp.Or(p.err, err) }

func (p *planner) search(key string) (int, bool) {
	return slices.BinarySearchFunc(p.changes, key, func(c change, key string) int { return strings.Compare(c.key, key) })
}

// find returns the change to key, or nil.
func (p *planner) find(key string) *change {
	if i, ok := p.search(key); ok {
		return &p.changes[i]
	}
	return p.implied[key]
}

// ofKind returns the changes to one kind of record.
func (p *planner) ofKind(kind iam.Kind) []change {
	span := schema.OfKind(kind)
	start, _ := p.search(span.Start)
	end, _ := p.search(span.End)
	return p.changes[start:end]
}

// touches reports whether any of the changes is to a record of some kinds.
func (p *planner) touches(kinds ...iam.Kind) bool {
	return slices.ContainsFunc(kinds, func(kind iam.Kind) bool { return len(p.ofKind(kind)) > 0 })
}

// after returns the value that key will have.
func (p *planner) after(key string) string {
	if c := p.find(key); c != nil {
		return c.after
	}
	value, _ := p.stored.Get(key)
	return value
}

// before returns the value that key has.
func (p *planner) before(key string) string {
	if c := p.find(key); c != nil {
		return c.before
	}
	value, _ := p.stored.Get(key)
	return value
}

// decode returns the record with a value, or nil if there is none.
func (p *planner) decode[R iam.Record](key, value string) (record R) {
	if value != "" {
		var err error
		record, err = schema.DecodeAs[R](key, value)
		p.fail(err)
	}
	return record
}

func (p *planner) encode(record iam.Record) string {
	value, err := schema.Value(record)
	p.fail(err)
	return value
}
