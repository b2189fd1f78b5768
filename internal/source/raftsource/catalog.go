package raftsource

import (
	"cmp"
	"sync"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// catalog is the small part of the state, which is always read compiled:
// operations, roles, issuers and callers.
type catalog struct {
	policy *decide.Policy
	trust  *source.Trust
}

// Policy implements decide.Graph.
func (c catalog) Policy() *decide.Policy { return c.policy }

// Trust implements source.View.
func (c catalog) Trust() *source.Trust { return c.trust }

type catalogs struct {
	policy  compiled[decide.Policy]
	trust   compiled[source.Trust]
	routing compiled[source.Routing]
}

// at returns the catalog of the state that r reads.
func (c *catalogs) at(r store.Reader) (catalog, error) {
	policy, policyErr := c.policyAt(r)
	trust, trustErr := c.trustAt(r)
	return catalog{policy, trust}, cmp.Or(policyErr, trustErr)
}

func (c *catalogs) trustAt(r store.Reader) (*source.Trust, error) {
	return c.trust.at(r, schema.TrustEpoch, compileTrust)
}

func (c *catalogs) policyAt(r store.Reader) (*decide.Policy, error) {
	return c.policy.at(r, schema.PolicyEpoch, func(r store.Reader) (*decide.Policy, error) {
		epoch, _ := r.Get(schema.PolicyEpoch)
		from, keys := schema.Epoch(epoch).Step()
		before := c.policy.find(from)
		if before == nil || keys == nil {
			return CompilePolicy(r)
		}
		changes := make([]iam.Change, len(keys))
		for i, key := range keys {
			var err error
			value, _ := r.Get(key)
			if changes[i], err = schema.Change(key, value); err != nil {
				return nil, err
			}
		}
		return before.With(changes), r.Err()
	})
}

// PolicyOf returns the policy of the state that r reads. Most often it reads one key.
func (s *Source) PolicyOf(r store.Reader) (*decide.Policy, error) { return s.catalogs.policyAt(r) }

// routingAt returns the routing of the state that r reads, or nil if it has none.
func (c *catalogs) routingAt(r store.Reader) (*source.Routing, error) {
	routing, err := c.routing.at(r, schema.RoutingEpoch, compileRouting)
	if err != nil || routing.Empty() {
		return nil, err
	}
	return routing, nil
}

func compileRouting(r store.Reader) (*source.Routing, error) {
	stores, storeErr := schema.All[*iam.Store](r, schema.OfKind(iam.KindStore))
	mirror, mirrorErr := schema.Get(r, &iam.Mirror{ID: iam.InKeystone})
	routes, err := schema.All[*iam.Route](r, schema.OfKind(iam.KindRoute))
	return source.NewRouting(stores, routes, mirror), cmp.Or(storeErr, mirrorErr, err)
}

// CompilePolicy reads every role and operation.
func CompilePolicy(r store.Reader) (*decide.Policy, error) {
	operations, operationsErr := schema.All[*iam.Operation](r, schema.OfKind(iam.KindOperation))
	roles, rolesErr := schema.All[*iam.Role](r, schema.OfKind(iam.KindRole))
	return decide.NewPolicy(operations, roles), cmp.Or(operationsErr, rolesErr)
}

func compileTrust(r store.Reader) (*source.Trust, error) {
	own, ownErr := schema.ReadJSON[iam.OwnIssuer](r, schema.OwnIssuer)
	issuers, issuersErr := schema.Issuers(r)
	callers, callersErr := schema.All[*iam.Caller](r, schema.OfKind(iam.KindCaller))
	trust, err := source.NewTrust(own, issuers, callers)
	return trust, cmp.Or(ownErr, issuersErr, callersErr, err)
}

// compiled keeps what was made in the last few epochs, since readers of an older
// snapshot take turns with those of the newest.
type compiled[T any] struct {
	mu   sync.Mutex
	kept [3]struct {
		epoch string
		value *T
	}
}

// find returns what was made in an epoch, or nil. The caller holds c.mu, as compile does.
func (c *compiled[T]) find(epoch string) *T {
	for _, k := range c.kept {
		if k.epoch == epoch && k.value != nil {
			return k.value
		}
	}
	return nil
}

func (c *compiled[T]) at(r store.Reader, epochKey string, compile func(store.Reader) (*T, error)) (*T, error) {
	stored, _ := r.Get(epochKey)
	if err := r.Err(); err != nil {
		return nil, err
	}
	epoch := schema.Epoch(stored).ID()
	c.mu.Lock()
	defer c.mu.Unlock()
	if value := c.find(epoch); value != nil {
		return value, nil
	}
	value, err := compile(r)
	if err != nil {
		return nil, err
	}
	copy(c.kept[1:], c.kept[:])
	c.kept[0].epoch, c.kept[0].value = epoch, value
	return value, nil
}
