package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// oauthToken returns the Fernet token of an OAuth 1 consumer to whom a user has lent a role, and the consumer's id.
func (o serviceAPI) oauthToken(admin, user, project, role string) (fernet, id string) {
	o.t.Helper()
	consumer := o.create(admin, "/OS-OAUTH1/consumers", "consumer", `"description":"ci"`)
	signed := func(held url.Values, more string) string {
		if held != nil {
			more += fmt.Sprintf(`,oauth_token=%q`, held.Get("oauth_token"))
		}
		return fmt.Sprintf(`OAuth oauth_consumer_key=%q,oauth_signature_method="PLAINTEXT",oauth_signature="%s%%26%s",oauth_version="1.0",oauth_nonce="%x",oauth_timestamp="%d"%s`,
			consumer.ID, consumer.Secret, held.Get("oauth_token_secret"), rand.Text(), time.Now().Unix(), more)
	}
	obtain := func(path string, headers ...string) url.Values {
		return testkit.Must(url.ParseQuery(o.call(201, "", post, path, "", headers...).body))
	}
	request := obtain("/OS-OAUTH1/request_token", "Authorization", signed(nil, `,oauth_callback="oob"`), "Requested-Project-Id", project)
	verifier := parse[map[string]map[string]string](o.call(200, user, http.MethodPut, "/OS-OAUTH1/authorize/"+request.Get("oauth_token"), `{"roles":[{"id":"`+role+`"}]}`).body)
	access := obtain("/OS-OAUTH1/access_token", "Authorization", signed(request, fmt.Sprintf(`,oauth_verifier=%q`, verifier["token"]["oauth_verifier"])))
	fernet = o.call(201, "", post, "/auth/tokens", `{"auth":{"identity":{"methods":["oauth1"],"oauth1":{}}}}`, "Authorization", signed(access, "")).header.Get("X-Subject-Token")
	return fernet, consumer.ID
}

// federatedToken returns a project's token of a user who is in a group only by an identity provider's assertion.
func (o serviceAPI) federatedToken(admin, group, project string) string {
	o.t.Helper()
	const provider = "/OS-FEDERATION/identity_providers/idp"
	o.call(201, admin, http.MethodPut, provider, `{"identity_provider":{"enabled":true}}`)
	o.call(201, admin, http.MethodPut, "/OS-FEDERATION/mappings/all",
		`{"mapping":{"rules":[{"remote":[{"type":"HTTP_ASSERTED"}],"local":[{"user":{"name":"{0}"}},{"group":{"id":"`+group+`"}}]}]}}`)
	o.call(201, admin, http.MethodPut, provider+"/protocols/mapped", `{"protocol":{"mapping_id":"all"}}`)
	unscoped := o.call(201, "", post, provider+"/protocols/mapped/auth", "", "Asserted", "guest").header.Get("X-Subject-Token")
	const form = `{"auth":{"identity":{"methods":["token"],"token":{"id":%q}},"scope":{"project":{"id":%q}}}}`
	return o.call(201, "", post, "/auth/tokens", fmt.Sprintf(form, unscoped, project)).header.Get("X-Subject-Token")
}

// mirrorOf returns a server that has followed a database once, and exchanges Keystone's tokens.
func mirrorOf(t *testing.T, db *cloudDB, keystone serviceAPI) (s *server, follow func()) {
	s = serve(t, "--keystone-url", keystone.base, "--max-staleness", "1h")
	s.apply(ownRecords)
	s.trust()
	follow = func() {
		follower := spawn(t, "corbel", "import", "keystone", "--data", s.dir, "--from", asRole("reader", db.primary), "--follow", "--interval", "1h")
		follower.awaitLine("answers agree")
		follower.stop()
	}
	follow()
	return s, follow
}

func TestAProxyWithNoKeystoneBehindItDeniesNobody(t *testing.T) {
	t.Parallel()
	s := serve(t, "--keystone-url", "http://"+serve(t).public)
	s.outside().withheld("temporarily_unavailable", exchangeOf("gAAAAA"+strings.Repeat("A", 150)))
}

func TestServiceGrantsOfKeystonesUsers(t *testing.T) {
	t.Parallel()
	db := primaryCloudDB(t, "")
	s, _ := db.voter()
	public, heat, bo := s.outside(), s.as("/service/heat"), s.mint("bo")
	public.bearing(bo, 403, post, serviceGrantsPath, toHeat("top", "reader"))
	id := parse[made](public.bearing(bo, 201, post, serviceGrantsPath, toHeat("leaf", "reader")).body).ID
	lent := heat.obtain(redemptionOf(id)).AccessToken
	heat.expect("allowed", lent, "project:leaf", list)
	heat.expect("outside_delegation", lent, "project:leaf", remove)
	heat.expect("outside_delegation", lent, "project:mid", list)
	contains(t, public.bearing(bo, 200, get, serviceGrantsPath, "").body, id)

	db.exec(`DELETE FROM user_group_membership WHERE user_id = 'bo'`)
	heat.expect("no_grant", lent, "project:leaf", list)
	db.exec(`INSERT INTO user_group_membership VALUES ('bo', 'crew'); UPDATE "user" SET enabled = false WHERE id = 'bo'`)
	heat.expect("no_grant", lent, "project:leaf", list)
	heat.withheld(token.InvalidGrant, redemptionOf(id))
	db.exec(`UPDATE "user" SET enabled = true WHERE id = 'bo'`)
	heat.expect("allowed", lent, "project:leaf", list)
	public.bearing(bo, 204, http.MethodDelete, serviceGrantsPath+"/"+id, "")
	heat.expect("outside_delegation", lent, "project:leaf", list)
}
