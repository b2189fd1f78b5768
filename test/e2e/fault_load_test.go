package e2e

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// What a fault run's clients do beside single checks, reads and writes.

const batchTargets = 20

// askBatch asks in turn about the registers' domain, and about domains where nothing is granted.
func (r *faultRun) askBatch(ctx context.Context, node string, c *client) {
	var checks []string
	for i := range batchTargets / 2 {
		for _, domain := range []string{"d", fmt.Sprint(registerID(0), "-", i)} {
			checks = append(checks, fmt.Sprintf(`{"target":{"domain_id":%q},"operations":%s}`, domain, testkit.JSON(registerOperations())))
		}
	}
	body := fmt.Sprintf(`{"subject":{"credential":%q},"checks":[%s]}`, r.token, strings.Join(checks, ","))
	got, during, ok := r.send(ctx, node, c, post, check.CheckPath, body)
	if !ok {
		return
	}
	whole, items := parse[admin.Answer](got.body), parse[struct {
		Checks [batchTargets]admin.Answer `json:"checks"`
	}](got.body).Checks
	for i, item := range items {
		if i%2 == 0 && !reflect.DeepEqual(item, items[0]) || i%2 == 1 && strings.Contains(string(testkit.JSON(item.Results)), `"allowed":true`) {
			r.t.Errorf("item %d of the batch %v is wrong: %s", i, during, got.body)
		}
	}
	whole.Results, whole.Roles = items[0].Results, items[0].Roles
	r.addAnswer(registerAnswer{during, whole, 0})
	r.batches.Add(1)
}

// served reports whether a request succeeded. No fault excuses a refusal other than a 503.
func (r *faultRun) served(what, node string, got reply, err error) bool {
	if err == nil && got.status >= http.StatusMultipleChoices && got.status != http.StatusServiceUnavailable {
		r.t.Errorf("%v: %s on %s: %d %s", r.now(), what, node, got.status, got.body)
	}
	return err == nil && got.status < http.StatusMultipleChoices
}

// spendToken gets a token of Corbel's, uses it, revokes it, and expects it to be dead.
func (r *faultRun) spendToken(ctx context.Context, node string, c *client) {
	got, err := c.tryForm(publish.TokenPath, exchangeOf(r.token, "expires_in", "30"))
	if !r.served("an exchange", node, got, err) {
		return
	}
	jwt := parse[token.Reply](got.body).AccessToken
	if got, during, ok := r.send(ctx, node, c, post, check.CheckPath, registerQuestion(jwt)); ok {
		r.addAnswer(registerAnswer{during, parse[admin.Answer](got.body), 0})
	}
	if got, err = c.tryForm(publish.RevokePath, formOf("token", jwt)); !r.served("a revocation", node, got, err) {
		return
	}
	body := plus(registerQuestion(jwt), "min_version", got.header.Get(route.VersionHeader))
	if got, during, ok := r.send(ctx, node, c, post, check.CheckPath, body); ok {
		if r.tokens.Add(1); strings.Count(got.body, `"credential_invalid"`) < registers {
			r.t.Errorf("a revoked token got %s %v", got.body, during)
		}
	}
}

// spendKey has a person make an API key, use it and revoke it, and expects it to be dead.
func (r *faultRun) spendKey(ctx context.Context, node string, person visitor) {
	got, err := person.try("POST /keys", "")
	if !r.served("making a key", node, got, err) {
		return
	}
	key := person.holding(parse[tenant.IssuedKey](got.body))
	if got, err = key.try("GET /me", ""); r.served("using a key", node, got, err) && !strings.Contains(got.body, person.subject) {
		r.t.Errorf("a key of %s is taken for %s", person.subject, got.body)
	}
	if got, err = person.try("DELETE /keys/"+key.keyID, ""); !r.served("revoking a key", node, got, err) || ctx.Err() != nil {
		return
	}
	if got, err = key.try("GET /me", ""); err == nil && got.status != http.StatusServiceUnavailable {
		if r.keys.Add(1); got.status != http.StatusUnauthorized {
			r.t.Errorf("%v: a revoked key got %d %s on %s", r.now(), got.status, got.body, node)
		}
	}
}
