package e2e

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestStockLibrariesObtainAndVerifyTokens(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(novaAsItself)
	ctx, iss, nova, replica := t.Context(), "http://"+s.public, s.as("/service/nova"), s.addReplica("r")
	provider := testkit.Must(oidc.NewProvider(ctx, iss))
	audience := &oidc.Config{ClientID: "corbel"}
	atReplica := testkit.Must(oidc.NewProvider(oidc.InsecureIssuerURLContext(ctx, iss), "http://"+replica.public)).Verifier(audience)
	verifies := func(verifier *oidc.IDTokenVerifier, got *oauth2.Token, user string) {
		t.Helper()
		if id, err := verifier.Verify(ctx, got.AccessToken); err != nil || id.Subject != user || !got.Valid() || got.Expiry.IsZero() || got.Type() != "Bearer" {
			t.Errorf("%s: got %+v, %v", segment(got.AccessToken, 1), id, err)
		}
	}

	exchange := clientcredentials.Config{TokenURL: provider.Endpoint().TokenURL, EndpointParams: exchangeOf(issuer.Token(sub("rhea")))}
	rheas := testkit.Must(exchange.Token(ctx))
	verifies(provider.Verifier(audience), rheas, "rhea")
	resp, err := exchange.Client(ctx).Do(testkit.Must(http.NewRequestWithContext(ctx, get, iss+publish.CatalogPath, nil)))
	testkit.OK(t, err)
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		t.Errorf("the catalog answers %d", resp.StatusCode)
	}

	s.signingKeys("retiring signing standby", "rotate")
	service := clientcredentials.Config{ClientID: novaID, TokenURL: nova.base + publish.TokenPath}
	novas := testkit.Must(service.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: nova.transport})))
	verifies(provider.Verifier(audience), novas, "nova")

	exchange.EndpointParams.Set("audience", "compute")
	narrow := testkit.Must(exchange.Token(ctx))
	verifies(provider.Verifier(&oidc.Config{ClientID: "corbel:compute"}), narrow, "rhea")
	assertion := s.outside().obtain(exchangeOf(rheas.AccessToken, "chain_assertion", "true")).ChainAssertion
	for _, other := range []string{narrow.AccessToken, assertion} {
		if _, err := provider.Verifier(&oidc.Config{ClientID: "corbel", SkipIssuerCheck: true}).Verify(ctx, other); err == nil {
			t.Errorf("%s passes for a token for every service", segment(other, 1))
		}
	}

	exchange.EndpointParams.Set("subject_token", "nonsense")
	_, err = exchange.Token(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode != token.InvalidGrant {
		t.Errorf("got %v", err)
	}

	s.kill()
	verifies(atReplica, rheas, "rhea")
	verifies(atReplica, novas, "nova")
}
