package publish

import (
	"time"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

type capabilities struct {
	Version iam.Version `json:"version"`
	// Node is voter or replica.
	Node           string   `json:"node"`
	MaxStalenessMS int64    `json:"max_staleness_ms"`
	MaxDecisions   int      `json:"max_decisions"`
	Subjects       []string `json:"subjects"`
	Tokens         *tokens  `json:"tokens,omitzero"`
	Postures       postures `json:"postures"`
}

type tokens struct {
	Issuer          string   `json:"issuer"`
	Audience        string   `json:"audience"`
	LifetimeSeconds int64    `json:"lifetime_seconds"`
	GrantTypes      []string `json:"grant_types"`
}

// postures is each place where a deployment has chosen to trust more than it must.
type postures struct {
	AssertsChain []string `json:"asserts_chain"`
	MayInspect   []string `json:"may_inspect"`
	// DelegatedChains means that service grants can be made.
	DelegatedChains bool `json:"delegated_chains"`
	// SingleGroup means that replicas carry sealed secrets.
	SingleGroup bool `json:"single_group"`
}

func (p *Publisher) capabilities(c *route.Call) error {
	doc := capabilities{Node: "replica", MaxStalenessMS: p.MaxStaleness.Milliseconds(), MaxDecisions: check.MaxDecisions, Subjects: []string{"credential", "chain_assertion"}}
	if svid.RoleOf(p.Identity.ID()) == svid.Voter {
		doc.Node = "voter"
	}
	err := p.read(func(s state) error {
		trust := s.Trust()
		if _, unknown := trust.Callers.Match(c.By); unknown != nil {
			return unknown
		}
		if own := trust.Own; own != nil {
			doc.Tokens = &tokens{own.Iss, own.Audience, int64(iam.TokenLifetime / time.Second), grantTypes}
		}
		asserting := trust.Callers.With(func(c *iam.Caller) bool { return c.AssertsChain })
		_, single := s.Get(schema.SingleGroup)
		doc.Version, doc.Postures = p.version(s), postures{asserting, trust.Callers.With(func(c *iam.Caller) bool { return c.MayInspect }), asserting == nil, single}
		return nil
	})
	if err != nil {
		return err
	}
	return c.Reply(doc)
}
