// Package signin verifies the tokens of the identity provider for people.
package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Options is the provider's settings.
type Options struct {
	Issuer         string `help:"URL of the OpenID Connect provider that signs people in." placeholder:"URL" and:"oidc"`
	Audience       string `help:"The aud that its tokens must have." placeholder:"NAME" and:"oidc"`
	WorkspaceClaim string `help:"Claim that names a person's first workspace." default:"workspace" placeholder:"CLAIM"`
	GroupsClaim    string `help:"Claim that lists groups, for a token with no workspace claim." default:"groups" placeholder:"CLAIM"`
	GroupPrefix    string `help:"What stands before a workspace's id in a group's name." default:"/workspaces/" placeholder:"TEXT"`
	RolesClaim     string `help:"Claim that lists roles; dots lead into objects." default:"realm_access.roles" placeholder:"CLAIM"`
	EmailClaim     string `help:"Claim to show in member lists." default:"email" placeholder:"CLAIM"`
}

// ErrForeign means that a token is not one of the provider's for Corbel.
var ErrForeign = errors.New("not the identity provider's token")

var errDown = problem.New(problem.Unavailable, "the identity provider's keys cannot be fetched; this server's log says why")

// A token with an unknown kid brings a fetch forward, within this rate.
const (
	earlyInterval = 2 * time.Second
	earlyBurst    = 3
)

// google is the one provider that may leave the scheme out of iss.
const google = "https://accounts.google.com"

// noKeys is a key set with none.
const noKeys = `{"keys":[]}`

// Provider is the identity provider. It is first called when it is first needed.
type Provider struct {
	Options
	verifier *credential.Verifier
	log      *slog.Logger
	early    *rate.Limiter
	flights  singleflight.Group
	known    atomic.Pointer[published]
}

// published is what was last learnt of the provider.
type published struct {
	discovery *oidc.Provider
	issuers   credential.Issuers
	// failure is that of the last fetch. If that brought no key set, the one before stays in force.
	failure error
}

// New returns the provider that options name, or nil if they name none.
func New(options Options, verifier *credential.Verifier, log *slog.Logger) (*Provider, error) {
	if options.Issuer == "" {
		return nil, nil
	}
	if err := iam.CheckSecureURL(options.Issuer); err != nil {
		return nil, fmt.Errorf("--oidc-issuer %w", err)
	}
	if options.Audience == "" {
		return nil, errors.New("--oidc-issuer needs --oidc-audience, or a token for any other application would do")
	}
	p := &Provider{Options: options, verifier: verifier, log: log, early: rate.NewLimiter(rate.Every(earlyInterval), earlyBurst)}
	issuers, _, err := p.issuers([]byte(noKeys))
	p.known.Store(&published{issuers: issuers, failure: errors.New("it has not been called yet")})
	return p, err
}

func (p *Provider) issuers(keys []byte) (_ credential.Issuers, usable int, _ error) {
	issuer, usable, err := credential.NewProvider(p.Audience, keys)
	issuers := credential.Issuers{p.Issuer: issuer}
	if p.Issuer == google {
		issuers[strings.TrimPrefix(google, "https://")] = issuer
	}
	return issuers, usable, err
}

// Verify checks a token's signature, audience and lifetime. If it is genuine
// but fails, the result says why; the error is ErrForeign, or a refusal.
func (p *Provider) Verify(ctx context.Context, token string) (credential.Result, error) {
	known := p.known.Load()
	verified := p.verifier.Verify([]byte(token), known.issuers, nil, time.Now())
	if errors.Is(verified.Err, credential.ErrUnknownKey) {
		known = p.refresh(ctx, p.early.Allow)
		verified = p.verifier.Verify([]byte(token), known.issuers, nil, time.Now())
	}
	switch {
	case errors.Is(verified.Err, credential.ErrUnknownIssuer):
		return verified, ErrForeign
	case errors.Is(verified.Err, credential.ErrUnknownKey) && known.failure != nil:
		return verified, errDown
	}
	return verified, nil
}

// Discovery returns the provider's endpoints.
func (p *Provider) Discovery(ctx context.Context) (*oidc.Provider, error) {
	known := p.known.Load()
	if known.discovery == nil {
		known = p.refresh(ctx, p.early.Allow)
	}
	if known.discovery == nil {
		return nil, errDown
	}
	return known.discovery, nil
}

// Follow fetches the keys again and again, so that one which is withdrawn stops working, until ctx ends.
func (p *Provider) Follow(ctx context.Context, every time.Duration) {
	for ticks := time.Tick(every); ; {
		p.refresh(ctx, func() bool { return true })
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// refresh waits for the fetch under way or, if it may, makes one.
func (p *Provider) refresh(ctx context.Context, may func() bool) *published {
	done := p.flights.DoChan("", func() (any, error) {
		if !may() {
			return nil, nil
		}
		last := p.known.Load()
		next, err := p.fetch(context.WithoutCancel(ctx))
		if err != nil {
			next = &published{last.discovery, last.issuers, err}
		}
		if next.failure != nil && fmt.Sprint(next.failure) != fmt.Sprint(last.failure) {
			p.log.Warn("the identity provider's keys were not fetched", "issuer", p.Issuer, "reason", next.failure)
		}
		p.known.Store(next)
		return nil, nil
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
	return p.known.Load()
}

func (p *Provider) fetch(ctx context.Context) (*published, error) {
	discovery, err := oidc.NewProvider(oidc.ClientContext(ctx, jwks.Client), p.Issuer)
	if err != nil {
		return nil, fmt.Errorf("%.300s", err.Error()) // it can hold a whole page
	}
	var document struct {
		JWKSURI string `json:"jwks_uri"`
	}
	if err := cmp.Or(discovery.Claims(&document), iam.CheckSecureURL(document.JWKSURI)); err != nil {
		return nil, fmt.Errorf("its jwks_uri %w", err)
	}
	keys, err := jwks.Fetch(ctx, document.JWKSURI)
	if err != nil {
		return nil, err
	}
	issuers, usable, err := p.issuers(keys)
	next := &published{discovery: discovery, issuers: issuers}
	// The keys before it are withdrawn all the same.
	if usable == 0 {
		next.failure = errors.New("it publishes no key that is RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")
	}
	return next, err
}
