// Package publish is what every node serves about credentials, beside checks:
// keys, token validation, revocations, the service catalog and its capabilities.
// Like a check, each is refused once the node's state may be too old.
package publish

import (
	"cmp"
	"time"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
	"github.com/corbel-iam/corbel/internal/svid"
)

// The routes. TokenPath and RevokePath are on voters only.
const (
	JWKSPath         = "/.well-known/jwks.json"
	TokenPath        = "/v4/oauth2/token"
	RevokePath       = "/v4/oauth2/revoke"
	IntrospectPath   = "/v4/oauth2/introspect"
	FeedPath         = "/v4/oauth2/revocations"
	CatalogPath      = "/v4/catalog"
	CapabilitiesPath = "/v4/capabilities"
)

// Publisher serves from one node's state.
type Publisher struct {
	authority.Guard
	Store *store.Store
	// Identity signs the revocation feed.
	Identity     *svid.Identity
	MaxStaleness time.Duration
	// PublicURL is where clients reach this node's public listener.
	PublicURL string
}

// state is one version of the node's state, with a bound on its age.
type state struct {
	*raftsource.Stored
	*store.Snapshot
	// asOf is a time at which it was current.
	asOf time.Time
}

func (p *Publisher) version(s state) iam.Version {
	return iam.VersionAt(iam.RaftPosition(s.Applied().Index, s.History().ID))
}

// Register adds the routes.
func (p *Publisher) Register(public, internal route.Mux) {
	for _, mux := range []route.Mux{public, internal} {
		mux.Route("GET "+JWKSPath, p.keys)
		mux.Route("GET /.well-known/openid-configuration", p.metadata)
		mux.Route("GET /.well-known/oauth-authorization-server", p.metadata)
		mux.Route("GET "+CatalogPath, p.catalog)
	}
	internal.Route("POST "+IntrospectPath, p.introspect)
	internal.Route("GET "+FeedPath, p.feed)
	internal.Route("GET "+CapabilitiesPath, p.capabilities)
}

// view calls read on the graph, if that is fresh.
func (p *Publisher) view(read func(source.View) error) error {
	if _, err := source.Fresh(p.Source, time.Now(), p.MaxStaleness); err != nil {
		return err
	}
	return source.Read(p.Source, read)
}

// read calls read on the store, if that is fresh.
func (p *Publisher) read(read func(state) error) error {
	now := time.Now()
	lag, err := source.Fresh(p.Source, now, p.MaxStaleness)
	if err != nil {
		return err
	}
	return p.Store.Read(func(snap *store.Snapshot) error {
		g, err := p.Source.Read(snap)
		if err == nil {
			err = read(state{g, snap, now.Add(-lag)})
		}
		return cmp.Or(g.Err(), err)
	})
}
