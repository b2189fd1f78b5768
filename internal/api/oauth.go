package api

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Routes that concern tokens.
const (
	MintPath        = "/v4/tokens"
	SigningKeysPath = "/v4/signing-keys"
)

// subjectTypes is the kinds of subject token that the exchange takes.
var subjectTypes = []string{token.AccessToken, "urn:ietf:params:oauth:token-type:jwt", "urn:ietf:params:oauth:token-type:id_token"}

// RegisterTokens adds the token endpoint to both listeners, since only the
// internal one can tell which service asks; and users' service grants to the public one.
func RegisterTokens(public, internal route.Mux, s *token.Service, tenants *tenant.Service) {
	for _, mux := range []route.Mux{public, internal} {
		mux.Route("POST "+publish.TokenPath, oauth(mux, func(c *route.Call, form url.Values) error {
			reply, err := grant(c, s, tenants, form)
			if err != nil {
				return err
			}
			return c.Reply(reply)
		}))
		mux.Route("POST "+publish.RevokePath, oauth(mux, func(c *route.Call, form url.Values) error {
			if form.Get("token") == "" {
				return token.Refuse(token.InvalidRequest, "token is required")
			}
			version, ours, err := tenants.Revoke(c.R.Context(), form.Get("token"))
			if !ours {
				version, err = s.Revoke(c.R.Context(), c.By, form.Get("token"))
			}
			if version.Assignment != nil {
				c.SetVersion(version)
			}
			return err
		}))
	}
	internal.Route("POST "+MintPath, route.JSON(func(c *route.Call, r token.MintRequest) (token.Reply, error) {
		return s.Mint(c.R.Context(), c.By, r)
	}))
	registerServiceGrants(public, s)
}

// oauth makes a handler that takes a form, and refuses as RFC 6749 does.
func oauth(mux route.Mux, handle func(*route.Call, url.Values) error) func(*route.Call) error {
	return func(c *route.Call) error {
		c.W.Header().Set("Cache-Control", "no-store")
		c.W.Header().Set("Pragma", "no-cache")
		form, err := c.Form("audience", "resource")
		if err == nil {
			err = handle(c, form)
		}
		if err == nil || c.R.Context().Err() != nil {
			return err
		}
		status := http.StatusBadRequest
		refusal, ok := errors.AsType[*token.Error](err)
		if !ok {
			p := problem.From(err, mux.Log)
			switch refusal = (&token.Error{Code: token.InvalidRequest, Description: p.Detail}); {
			case p.Code == problem.Unauthenticated:
				refusal.Code = token.InvalidGrant
			case p.Retryable:
				refusal.Code, status = "temporarily_unavailable", p.Status
				c.W.Header().Set("Retry-After", "1")
			}
		} else if refusal.Code == token.InvalidClient {
			status = http.StatusUnauthorized
		}
		return c.ReplyStatus(status, token.Error{Code: refusal.Code, Description: strings.Map(describable, refusal.Description)})
	}
}

// describable maps to the characters that an error_description may hold.
func describable(r rune) rune {
	switch {
	case r == '"':
		return '\''
	case r == '\\' || r < ' ' || r > '~':
		return '?'
	}
	return r
}

func grant(c *route.Call, s *token.Service, tenants *tenant.Service, form url.Values) (token.Reply, error) {
	options, err := tokenOptions(form)
	if err != nil {
		return token.Reply{}, err
	}
	if id := form.Get("client_id"); id != "" && !c.By.ID.IsZero() && strings.HasPrefix(id, "spiffe:") && id != c.By.ID.String() {
		return token.Reply{}, token.Refuse(token.InvalidClient, "client_id is not the SVID's SPIFFE ID")
	}
	switch ctx, grantType := c.R.Context(), form.Get("grant_type"); {
	case grantType == "":
		err = token.Refuse(token.InvalidRequest, "grant_type is required")
	case grantType == iam.GrantClientCredentials:
		return s.ClientCredentials(ctx, c.By, options)
	case grantType == iam.GrantServiceGrant && form.Get("grant_id") == "":
		err = token.Refuse(token.InvalidRequest, "grant_id is required")
	case grantType == iam.GrantServiceGrant:
		return s.Redeem(ctx, c.By, form.Get("grant_id"), options)
	case grantType != iam.GrantExchange:
		err = token.Refuse(token.UnsupportedGrantType, "the grant types are %s, %s and %s", iam.GrantExchange, iam.GrantClientCredentials, iam.GrantServiceGrant)
	case form.Get("subject_token") == "" || !slices.Contains(subjectTypes, form.Get("subject_token_type")):
		err = token.Refuse(token.InvalidRequest, "subject_token is required, with the subject_token_type %s", token.AccessToken)
	case s.Cloud.Takes(form.Get("subject_token")):
		return s.ExchangeFernet(ctx, c.By, form.Get("subject_token"), options)
	default:
		var root *token.Parent
		if root, err = tenants.Root(ctx, tenant.Credentials{Bearer: form.Get("subject_token"), Address: route.Address(c.R)}); root != nil {
			return s.ExchangeRoot(ctx, c.By, *root, options)
		} else if err == nil {
			return s.Exchange(ctx, c.By, form.Get("subject_token"), options)
		}
	}
	return token.Reply{}, err
}

// tokenOptions reads how to narrow a token. A standard way to narrow that Corbel
// does not have is refused: to ignore it would give more than was asked for.
func tokenOptions(form url.Values) (o token.Options, _ error) {
	switch wanted := form.Get("requested_token_type"); {
	case form.Get("scope") != "":
		return o, token.Refuse(token.InvalidScope, "these tokens have no scope: narrow one by audience or restrictions")
	case form.Get("resource") != "":
		return o, token.Refuse(token.InvalidTarget, "resource is not supported: name a service in audience")
	case form.Get("actor_token") != "":
		return o, token.Refuse(token.InvalidRequest, "actor_token is not supported: a service acts by its SVID, on the internal listener")
	case wanted != "" && !slices.Contains(subjectTypes[:2], wanted):
		return o, token.Refuse(token.InvalidRequest, "requested_token_type must be %s", token.AccessToken)
	}
	o.Audiences = form["audience"]
	err := cmp.Or(
		formJSON(form, "restrictions", &o.Restrictions, `an object with targets and operations`),
		formJSON(form, "chain_assertion", &o.ChainAssertion, "true or false"),
		formJSON(form, "expires_in", &o.ExpiresIn, "a number of seconds"),
	)
	return o, err
}

func formJSON[T any](form url.Values, name string, into *T, shape string) error {
	if text := form.Get(name); text != "" {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			return token.Refuse(token.InvalidRequest, "%s must be %s, in JSON: %.200s", name, shape, strings.TrimLeft(iam.ExplainJSON(err).Error(), ": "))
		}
	}
	return nil
}
