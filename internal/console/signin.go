package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"regexp"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// attemptLife is how long someone may take at the provider.
const attemptLife = 15 * time.Minute

var errProviderDown = problem.New(problem.Unavailable, "the identity provider does not answer: try again in a moment")

func (c *Console) addSignIn() {
	c.route("GET /login", anyone, func(v *visit) error { return v.render("login", c.Tenants.Provider != nil) })
	c.route("GET /login/start", anyone, (*visit).startSignIn)
	c.route("GET /callback", anyone, (*visit).finishSignIn)
	c.route("GET /login/link", anyone, (*visit).followLink)
	c.route("POST /logout", signedIn, func(v *visit) error {
		return v.finish(v.end(), v.Link("login"), "signed-out")
	})
}

func (c *Console) client(ctx context.Context) (*oauth2.Config, error) {
	provider := c.Tenants.Provider
	if provider == nil {
		return nil, errNoPage
	}
	discovery, err := provider.Discovery(ctx)
	if err != nil {
		return nil, errProviderDown
	}
	endpoint := discovery.Endpoint()
	if cmp.Or(iam.CheckSecureURL(endpoint.AuthURL), iam.CheckSecureURL(endpoint.TokenURL)) != nil {
		return nil, problem.New(problem.Unavailable, "the identity provider names no https:// endpoints to sign in at")
	}
	if c.Options.ClientSecret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{
		ClientID: cmp.Or(c.Options.ClientID, provider.Audience), ClientSecret: c.Options.ClientSecret,
		Endpoint: endpoint, RedirectURL: c.URL + root + "/callback", Scopes: c.Options.Scopes,
	}, nil
}

// StartLink is on the public URL, since the provider sends people back there, and the attempt's cookie must be waiting.
func (v *visit) StartLink() string {
	query := url.Values{"next": {within(v.Field("next"))}}
	if v.Notice() != "" {
		query.Set("anew", "1") // the provider may still remember whoever signed out
	}
	return v.URL + root + "/login/start?" + query.Encode()
}

// startSignIn sends the browser to the provider. Each attempt has a cookie of its own, so two tabs can sign in at once.
func (v *visit) startSignIn() error {
	client, err := v.client(v.ctx)
	if err := cmp.Or(v.requireTab(), err); err != nil {
		return err
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	v.setCookie(attemptCookie+state, url.Values{"verifier": {verifier}, "next": {within(v.Field("next"))}}.Encode(), attemptLife)
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("audience", v.Tenants.Provider.Audience)}
	if v.Field("anew") != "" {
		options = append(options, oauth2.SetAuthURLParam("prompt", "login"))
	}
	return v.redirect(client.AuthCodeURL(state, options...))
}

// requireTab refuses what a page loads by itself, such as a logo, so that it signs nobody in.
func (v *visit) requireTab() error {
	if cmp.Or(v.R.Header.Get("Sec-Fetch-Dest"), "document") != "document" {
		return errSignIn("open this address in a tab of its own")
	}
	return nil
}

func errSignIn(why string) error { return problem.New(problem.NotPermitted, "signing in failed: "+why) }

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

func (v *visit) finishSignIn() error {
	client, err := v.client(v.ctx)
	if err != nil {
		return err
	}
	name := attemptCookie + v.Field("state")
	attempt, _ := url.ParseQuery(v.cookie(name)) // one that cannot be read has no verifier
	if attempt.Get("verifier") == "" {
		return errSignIn("it was begun in another browser, or too long ago")
	}
	if v.setCookie(name, "", -time.Second); v.Field("error") != "" {
		return errSignIn("the identity provider says " + cmp.Or(errorCode.FindString(v.Field("error")), "no"))
	}
	token, err := client.Exchange(oidc.ClientContext(v.ctx, jwks.Client), v.Field("code"), oauth2.VerifierOption(attempt.Get("verifier")))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return errSignIn("the identity provider says " + cmp.Or(errorCode.FindString(refusal.ErrorCode), refusal.Response.Status))
	} else if err != nil {
		return errProviderDown
	}
	s, err := v.sessionOf(v.ctx, token)
	if problem.Is(err, problem.Unauthenticated) {
		return errSignIn(problem.From(err, v.Log).Detail + ". If that is about the token, the operator should have the provider give it the audience in --oidc-audience")
	} else if err != nil {
		return err
	}
	return v.begin(s, attempt.Get("next"))
}

// sessionOf signs in by the access token or, where only that has Corbel's audience, by the ID token.
func (v *visit) sessionOf(ctx context.Context, token *oauth2.Token) (session, error) {
	idToken, _ := token.Extra("id_token").(string)
	bearer := token.AccessToken
	if verified, err := v.Tenants.Provider.Verify(ctx, bearer); (err != nil || verified.Err != nil) && idToken != "" {
		bearer = idToken
	}
	sitting, err := v.Tenants.SignIn(ctx, bearer, v.Tenants.Provider.Profile(idToken).Email, route.Address(v.R))
	s := session{Sitting: sitting, Until: time.Now().Add(workingDay), RefreshToken: token.RefreshToken}
	if s.RefreshToken != "" {
		if s.Until = time.Now().Add(maxRenewal); !token.Expiry.IsZero() && token.Expiry.Before(s.Until) {
			s.Until = token.Expiry
		}
	}
	return s, err
}
