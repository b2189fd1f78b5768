package e2e

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestEachGrantGivesItsToken(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--public-url", "https://corbel.example", "--token-audience", "https://api.example")
	s.apply(novaAsItself, milosGrant)
	public, nova, heat := s.outside(), s.as("/service/nova"), s.as("/service/heat")
	root := issuer.Token(fmt.Sprintf(`{"sub":"milo","jti":"root","exp":%d,"roles":["admin"],"scope":"all"}`, time.Now().Unix()+86400))

	got := public.obtain(exchangeOf(root))
	plain, claims := got.AccessToken, claimsIn(got.AccessToken)
	if got.TokenType != "Bearer" || got.IssuedTokenType != token.AccessToken || got.ExpiresIn != 900 || claims.Exp-claims.Iat != 900 ||
		claims.Iss != "https://corbel.example" || claims.Chain != (iam.Chain{Sub: "milo"}) || !slices.Contains(claims.DerivedFrom, "root") ||
		strings.Contains(segment(plain, 1), "scope") || strings.Contains(segment(plain, 1), "roles") {
		t.Errorf("got %s, for %d s", segment(plain, 1), got.ExpiresIn)
	}
	nova.check(plus(question(plain, "system"), "min_version", string(got.Version)))
	nova.expect("allowed", plain, "project:web", remove)

	for _, audience := range []string{"compute", "https://api.example:compute", testkit.Audience + ":compute"} {
		narrow := public.exchange(root, "audience", audience)
		contains(t, segment(narrow, 1), `"aud":["https://api.example:compute"]`)
		nova.expect("allowed", narrow, "project:web", list)
		nova.expect("restricted", public.exchange(narrow, "audience", "https://api.example"), "project:web", listPorts)
	}

	brief := public.exchange(plain, "expires_in", "100")
	if c := claimsIn(brief); c.Exp-c.Iat != 100 || claimsIn(public.exchange(brief, "expires_in", "99999")).Exp != c.Exp {
		t.Errorf("%s or its child lives too long", segment(brief, 1))
	}

	onBehalf := heat.exchange(nova.exchange(root))
	contains(t, segment(onBehalf, 1), `"sub":"milo"`, `"act":{"sub":"`+heatID+`","act":{"sub":"`+novaID+`"}}`, `"derived_from":["root",`)
	contains(t, segment(public.exchange(onBehalf), 1), `"act":{"sub":"`+heatID)
	nova.expect("allowed", onBehalf, "project:web", remove)

	own := nova.obtain(clientCredentials).AccessToken
	nova.expect("allowed", own, "project:lab", "network:ports:bind")
	expiring := s.issue("/service/nova", "--ttl", "5m")
	if exp := claimsIn(s.with(expiring).obtain(clientCredentials).AccessToken).Exp; exp != material(expiring).Leaf().NotAfter.Unix() {
		t.Errorf("a token ends at %d, and its SVID at %s", exp, material(expiring).Leaf().NotAfter)
	}

	redeemed := heat.obtain(redemptionOf("nightly")).AccessToken
	contains(t, segment(redeemed, 1), `"sub":"milo"`, `"act":{"sub":"`+heatID+`"}`, `"delegation_context":{"project_id":"web","role_ids":["reader"],"grant_id":"nightly"}`)

	minted := s.mint("--for", "compute", "--target", "project:web-staging", "--operation", "*:*:list", "--ttl", "1m", "milo")
	nova.expect("allowed", minted, "project:web-staging", list)
	for _, denied := range [][2]string{{"project:web", list}, {"project:web-staging", remove}, {"project:web-staging", listPorts}} {
		nova.expect("restricted", minted, denied[0], denied[1])
	}
	if c := claimsIn(minted); c.Exp-c.Iat != 60 {
		t.Errorf("got %s", segment(minted, 1))
	}

	logs := s.log("") + s.output.String()
	contains(t, s.log("audit"), `"event":"token.minted"`)
	for _, jwt := range []string{root, plain, onBehalf, own, redeemed, minted} {
		if contains(t, s.log("tokens"), `"`+claimsIn(jwt).JTI+`"`); strings.Contains(logs, strings.Split(jwt, ".")[2]) {
			t.Error("a log holds a token")
		}
	}
}

func TestTheTokenEndpointRefusesAsRFC6749Says(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(novaAsItself, milosGrant, `{"kind":"user","id":"gone","domain_id":"acme","enabled":false}`)
	public, nova, heat, stranger, ops := s.outside(), s.as("/service/nova"), s.as("/service/heat"), s.as("/stranger"), s.as("/corbel/operator/ops")
	milo := issuer.Token(sub("milo"))
	narrow := public.exchange(milo, "audience", "compute", "restrictions", `{"targets":["project:web"],"operations":["*:*:list"]}`)
	deepest := milo
	for range iam.MaxDerivations {
		deepest = nova.exchange(deepest)
	}
	nova.expect("allowed", deepest, "project:web", list)
	targets := func(count, length int) string {
		var all []string
		for i := range count {
			all = append(all, fmt.Sprintf("project:%0*d", length, i))
		}
		return fmt.Sprintf(`{"targets":%s}`, testkit.JSON(all))
	}
	expiredBy := func(seconds int64) string {
		return issuer.Token(fmt.Sprintf(`{"sub":"milo","exp":%d}`, time.Now().Unix()-seconds))
	}

	for code, forms := range map[string][]url.Values{
		token.InvalidRequest: {
			{}, exchangeOf(""), redemptionOf(""),
			exchangeOf(milo, "subject_token_type", "urn:ietf:params:oauth:token-type:saml2"),
			exchangeOf(milo, "requested_token_type", "urn:ietf:params:oauth:token-type:refresh_token"),
			exchangeOf(milo, "actor_token", narrow),
			exchangeOf(milo, "expires_in", "1", "expires_in", "2"), exchangeOf(milo, "expires_in", "0"), exchangeOf(milo, "expires_in", "-1"),
			exchangeOf(milo, "chain_assertion", "yes"),
			exchangeOf(milo, "restrictions", `{"projects":["wéb"]}`), exchangeOf(milo, "restrictions", `{"targets":null}`),
			exchangeOf(milo, "restrictions", targets(257, 1)), exchangeOf(milo, "restrictions", targets(200, 200)),
			exchangeOf(strings.Repeat("x", 200<<10)),
		},
		token.UnsupportedGrantType: {formOf("grant_type", "password")},
		token.InvalidGrant: {
			exchangeOf("gAAAAABfernet"), exchangeOf(testkit.NewIssuer(issuer.Iss).Token(sub("milo"))),
			exchangeOf(expiredBy(3600)), exchangeOf(expiredBy(1)), exchangeOf(issuer.Token(`{"sub":"milo","aud":"elsewhere"}`)),
			exchangeOf(issuer.Token(sub("nobody"))), exchangeOf(issuer.Token(sub("gone"))), exchangeOf(issuer.Token(sub(iam.Operator))),
			exchangeOf(deepest),
		},
		token.InvalidTarget: {
			exchangeOf(milo, "audience", "unregistered"), exchangeOf(milo, "resource", "https://nova.example"),
			exchangeOf(narrow, "audience", "network"), exchangeOf(narrow, "restrictions", `{"targets":["domain:acme"]}`),
		},
		token.InvalidScope:  {exchangeOf(milo, "scope", "read"), exchangeOf(narrow, "restrictions", `{"operations":["*"]}`)},
		token.InvalidClient: {clientCredentials, amended(clientCredentials, "client_id", novaID), redemptionOf("nightly")},
	} {
		for _, form := range forms {
			public.withheld(code, form)
		}
	}
	stranger.withheld(token.InvalidClient, exchangeOf(milo))
	nova.withheld(token.InvalidClient, amended(clientCredentials, "client_id", heatID))
	heat.withheld(token.UnauthorizedClient, clientCredentials)
	ops.withheld(token.UnauthorizedClient, clientCredentials)
	nova.withheld(token.InvalidGrant, redemptionOf("nightly"))
	heat.withheld(token.InvalidGrant, redemptionOf("absent"))
	contains(t, public.do(post, publish.TokenPath, `{"grant_type":"client_credentials"}`).body, token.InvalidRequest)
	contains(t, public.postForm(publish.TokenPath+"?audience=compute", exchangeOf(milo)).body, token.InvalidRequest)

	contains(t, public.postForm(publish.RevokePath, nil).body, token.InvalidRequest)
	for _, jwt := range []string{"nonsense", expiredBy(3600), testkit.NewIssuer(issuer.Iss).Token(sub("milo"))} {
		if version := public.revokeToken(jwt); version != "" {
			t.Errorf("a token that is not valid was revoked at %s", version)
		}
	}

	nova.refused(post, api.MintPath, sub("ada"), 403, problem.NotPermitted)
	ops.refused(post, api.MintPath, sub(iam.Operator), 400, problem.BadRequest)
	s.fails("is disabled", "token", "gone")
	s.fails("not a service", "token", "--for", "unregistered", "milo")
	s.fails("--ttl must be", "token", "--ttl", "1h", "milo")
	s.fails("--token-audience must be", "serve", "--token-audience", "corbel:compute")
	for _, flag := range []string{"--jwks-interval=0s", "--forget-after=0s"} {
		s.fails("must be more than 0s", "serve", flag)
	}
	nova.expect("restricted", s.mint("--for", iam.OwnService, "milo"), "project:web", list)
}

func TestNoTokenWithoutItsLog(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("there is no /dev/full to stand for a full disk")
	}
	s := newServer(t, "corbel", "serve")
	testkit.OK(t, os.MkdirAll(filepath.Join(s.dir, "logs"), 0o700))
	testkit.OK(t, os.Symlink("/dev/full", filepath.Join(s.dir, "logs", "tokens.jsonl")))
	s.restart()
	s.apply(`{"kind":"domain","id":"d"}`, `{"kind":"user","id":"u","domain_id":"d"}`)
	s.outside().withheld("temporarily_unavailable", exchangeOf(s.trust().Token(sub("u"))))
}

func TestADomainsIssuerRevokesOnlyItsOwnTokens(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	acme := testkit.NewIssuer("https://acme.example")
	s.apply(line(acme.Record(iam.Target{Kind: iam.DomainTarget, ID: "acme"})))
	public, nova := s.outside(), s.as("/service/nova")
	adas, rheas := issuer.Token(`{"sub":"ada","jti":"same"}`), acme.Token(`{"sub":"rhea","jti":"same"}`)
	public.withheld(token.InvalidGrant, exchangeOf(acme.Token(sub("ada"))))
	public.revokeToken(rheas)
	nova.expect("credential_invalid", rheas, "project:web", list)
	nova.expect("allowed", adas, "project:web", list)
}

func TestAChainAssertionAnswersAsItsTokenAndIsNoToken(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	s.apply(milosGrant)
	public, heat := s.outside(), s.as("/service/heat")
	replica := s.addReplica("r").with(s.issue("/service/nova"))
	asserted := func(assertion, operation string) admin.Result {
		body := strings.Replace(question(assertion, "project:web", operation), `"credential"`, `"chain_assertion"`, 1)
		return replica.check(body).Results[operation]
	}
	got := heat.obtain(amended(redemptionOf("nightly"), "chain_assertion", "true", "audience", "compute"))
	assertion := claimsIn(got.AccessToken).ChainAssertion
	replica.reach(string(got.Version))
	if assertion != got.ChainAssertion || !asserted(assertion, list).Allowed ||
		asserted(assertion, remove).Reason != "outside_delegation" || asserted(assertion, listPorts).Reason != "restricted" {
		t.Errorf("%s does not answer as its token does", segment(assertion, 1))
	}

	parts := strings.Split(assertion, ".")
	parts[1] = base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(segment(assertion, 1), "corbel:compute", "corbel", 1)))
	for name, other := range map[string]string{"an altered assertion": strings.Join(parts, "."), "a token": got.AccessToken} {
		if result := asserted(other, list); result.Reason != "credential_invalid" {
			t.Errorf("%s gets %+v", name, result)
		}
	}
	for _, notAToken := range []string{assertion, "gAAAAABfernet", "ak_0123456789"} {
		replica.expect("credential_invalid", notAToken, "project:web", list)
	}
	public.withheld(token.InvalidGrant, exchangeOf(assertion))
	public.bearing(assertion, 401, get, publish.CatalogPath, "")
	replica.refused(post, check.CheckPath, `{"subject":{"credential":"a","chain_assertion":"b"},"target":{"system":"all"},"operations":[]}`, 400, problem.BadRequest)

	replica.reach(public.revokeToken(got.AccessToken))
	if result := asserted(assertion, list); result.Reason != "credential_invalid" {
		t.Errorf("it outlives its token: %+v", result)
	}
}
