package token

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/svid"
)

type claims struct {
	Iss string `json:"iss"`
	iam.Chain
	Aud            []string    `json:"aud"`
	Iat            int64       `json:"iat"`
	Exp            int64       `json:"exp"`
	JTI            string      `json:"jti"`
	DerivedFrom    []string    `json:"derived_from,omitempty"`
	Origin         *iam.Origin `json:"corbel"`
	ChainAssertion string      `json:"chain_assertion,omitzero"`
}

type issuedEvent struct {
	Grant string `json:"grant"`
	iam.Chain
	Aud         []string `json:"aud"`
	Exp         int64    `json:"exp"`
	JTI         string   `json:"jti"`
	DerivedFrom []string `json:"derived_from,omitempty"`
}

// issue makes a token from the parent that the present state gives.
func (s *Service) issue(ctx context.Context, grant string, by svid.Peer, options Options, parentIn func(source.View) (Parent, error)) (Reply, error) {
	var c *claims
	var own *iam.OwnIssuer
	var now time.Time
	reply := Reply{IssuedTokenType: AccessToken, TokenType: "Bearer"}
	err := s.Records.Present(ctx, func(view source.View) error {
		parent, err := parentIn(view)
		if own, now, reply.Version = view.Trust().Own, time.Now(), view.Version(); err != nil || own == nil {
			return cmp.Or(err, error(source.ErrNoKeys))
		}
		request := join.Request{Subject: parent.Subject, Least: parent.least, Now: now}
		if options.Restrictions != nil {
			request.Targets = slices.Collect(maps.Keys(options.Restrictions.Targets))
		}
		g, err := s.Stores.Of(ctx, view, request)
		switch {
		case err != nil:
			return err
		case parent.Token.Origin.Keystone != nil && !g.Keystones:
			return errUnserved
		case g.Version != nil:
			reply.Version = g.Version
		}
		return authority.Evaluate(g.Graph, parent.Subject, func(e *decide.Evaluator) (err error) {
			c, err = derive(e, view.Policy(), own, parent, options, now)
			return err
		})
	})
	if err != nil {
		return Reply{}, err
	}
	signers, err := s.Keys.Signers(ctx, own, now)
	if err == nil && options.ChainAssertion {
		assertion := *c
		assertion.Iss = iam.ChainIssuer
		c.ChainAssertion, err = sign(signers.Chain, &assertion)
	}
	if err == nil {
		reply.AccessToken, err = sign(signers.Token, c)
	}
	if err == nil {
		err = audit.Record(s.Issued, "token.issued", by.ID.String(), issuedEvent{grant, c.Chain, c.Aud, c.Exp, c.JTI, c.DerivedFrom})
	}
	if err != nil {
		return Reply{}, err
	}
	reply.ExpiresIn, reply.ChainAssertion = c.Exp-c.Iat, c.ChainAssertion
	return reply, nil
}

// derive returns the claims of a token made from parent, to which e is bound.
func derive(e *decide.Evaluator, policy *decide.Policy, own *iam.OwnIssuer, parent Parent, options Options, now time.Time) (*claims, error) {
	origin := *parent.Token.Origin
	c := &claims{
		Iss: own.Iss, Chain: parent.Chain, Aud: []string{own.Audience}, Iat: now.Unix(), JTI: rand.Text(),
		DerivedFrom: parent.Token.IDs, Origin: &origin,
	}
	longest := Lifetime(iam.TokenLifetime / time.Second)
	if c.Exp = c.Iat + int64(min(longest, cmp.Or(options.ExpiresIn, longest))); parent.ExpiresAt != 0 {
		c.Exp = min(c.Exp, parent.ExpiresAt.Time().Unix())
	}
	switch origin.Depth++; {
	case parent.Sub == iam.Operator:
		return nil, Refuse(InvalidGrant, "%s acts by an SVID, and never has a token", iam.Operator)
	case !e.Live():
		return nil, authority.ErrEnded
	case c.Exp <= c.Iat:
		return nil, Refuse(InvalidGrant, "the credential has expired")
	case origin.Depth > iam.MaxDerivations || c.Act.Depth() > iam.MaxActDepth:
		return nil, Refuse(InvalidGrant, "the token has been exchanged %d times, which is the limit", iam.MaxDerivations)
	}
	services, err := narrowServices(policy, own.Audience, parent, options)
	if err != nil {
		return nil, err
	}
	if services != nil {
		c.Aud = c.Aud[:0]
	}
	for _, service := range services {
		c.Aud = append(c.Aud, own.Audience+":"+service)
	}
	c.Restrictions, err = narrowRestrictions(e, parent.Restrictions, options.Restrictions)
	if parent.Restrictions != nil && c.Restrictions != parent.Restrictions {
		origin.Within = append(origin.Within, parent.Restrictions)
	}
	return c, err
}

func sign(signer jose.Signer, c *claims) (string, error) {
	token, err := credential.Sign(signer, c)
	if len(token) > credential.MaxBytes {
		return "", Refuse(InvalidRequest, "the token would be over the limit of %d bytes: ask for shorter restrictions", credential.MaxBytes)
	}
	return token, err
}
