package publish

import (
	"encoding/json/jsontext"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
)

// validation is a reply of RFC 7662. It says nothing of why a token is not active.
type validation struct {
	Active bool `json:"active"`
	*activeToken
	Version jsontext.Value `json:"version"`
}

type activeToken struct {
	iam.Chain
	TokenType string   `json:"token_type"`
	Iss       string   `json:"iss"`
	Aud       []string `json:"aud"`
	JTI       string   `json:"jti,omitzero"`
	Iat       int64    `json:"iat,omitzero"`
	Nbf       int64    `json:"nbf,omitzero"`
	Exp       int64    `json:"exp"`
}

func seconds(i iam.Instant) int64 {
	if i == 0 {
		return 0
	}
	return i.Time().Unix()
}

func (p *Publisher) introspect(c *route.Call) error {
	form, err := c.Form()
	if err != nil {
		return err
	}
	if form.Get("token") == "" {
		return problem.New(problem.BadRequest, "token is required")
	}
	var reply validation
	err = p.view(func(view source.View) error {
		if _, unknown := view.Trust().Callers.Match(c.By); unknown != nil {
			return unknown
		}
		reply.Version = view.Version()
		version, err := p.WithAnyBearer(c.R.Context(), view, form.Get("token"), func(b authority.Bearer) error {
			f := b.Facts()
			reply.activeToken = &activeToken{b.Subject.Chain, "Bearer", f.Issuer, f.Audiences, f.JTI, seconds(f.IssuedAt), seconds(f.NotBefore), seconds(f.ExpiresAt)}
			return nil
		})
		if reply.Active = err == nil; version != nil {
			reply.Version = version
		}
		if problem.Is(err, problem.Unauthenticated) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	c.W.Header().Set("Cache-Control", "no-store")
	return c.Reply(reply)
}
