package publish

import (
	"encoding/json/jsontext"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
)

// document serves what is the same for everyone, and so may be cached briefly.
func (p *Publisher) document[T any](c *route.Call, of func(*iam.OwnIssuer) (T, error)) error {
	var body T
	err := p.view(func(view source.View) (err error) {
		if view.Trust().Own == nil {
			return source.ErrNoKeys
		}
		body, err = of(view.Trust().Own)
		return err
	})
	if err != nil {
		return err
	}
	c.W.Header().Set("Cache-Control", "public, max-age=30")
	c.W.Header().Set("Access-Control-Allow-Origin", "*")
	return c.Reply(body)
}

func (p *Publisher) keys(c *route.Call) error {
	return p.document(c, func(own *iam.OwnIssuer) (jsontext.Value, error) { return credential.KeySet(own, false) })
}

// metadata is RFC 8414's, with what OpenID Connect's discovery adds for verifiers.
type metadata struct {
	Issuer             string   `json:"issuer"`
	JWKSURI            string   `json:"jwks_uri"`
	TokenEndpoint      string   `json:"token_endpoint"`
	RevocationEndpoint string   `json:"revocation_endpoint"`
	GrantTypes         []string `json:"grant_types_supported"`
	ResponseTypes      []string `json:"response_types_supported"`
	SubjectTypes       []string `json:"subject_types_supported"`
	Algorithms         []string `json:"id_token_signing_alg_values_supported"`
	TokenAuth          []string `json:"token_endpoint_auth_methods_supported"`
	RevocationAuth     []string `json:"revocation_endpoint_auth_methods_supported"`
}

var grantTypes = []string{iam.GrantExchange, iam.GrantClientCredentials, iam.GrantServiceGrant}

// The keys are this node's own copy, so that verifiers do not depend on the control plane.
func (p *Publisher) metadata(c *route.Call) error {
	return p.document(c, func(own *iam.OwnIssuer) (metadata, error) {
		return metadata{
			Issuer: own.Iss, JWKSURI: p.PublicURL + JWKSPath, TokenEndpoint: own.Iss + TokenPath, RevocationEndpoint: own.Iss + RevokePath,
			GrantTypes: grantTypes, SubjectTypes: []string{"public"}, Algorithms: []string{string(jose.EdDSA)},
			TokenAuth: []string{"none", "tls_client_auth"}, RevocationAuth: []string{"none"},
		}, nil
	})
}
