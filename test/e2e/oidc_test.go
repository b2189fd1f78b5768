package e2e

import (
	"encoding/json/jsontext"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestARealProviderSignsPeopleIn(t *testing.T) {
	t.Parallel()
	idp := newOIDCProvider(t, map[string]jsontext.Value{
		"ana": jsontext.Value(`{"email":"ana@acme.example","workspace":"acme","realm_access":{"roles":["offline_access","admin"]}}`),
		"ben": jsontext.Value(`{"preferred_username":"ben","groups":["/workspaces/acme"],"realm_access":{"roles":["admin"]}}`),
	})
	idp.start()
	early := idp.signIn("ana")
	idp.stop()

	// The server starts while the provider is down, and all but people can call.
	s := serve(t, append(idp.flags(), "--internal-token", internalToken)...)
	s.tenantKey("robots").is("robots admin")
	ana := s.holderOf(early)
	ana.refused(problem.Unavailable, "GET /me", "")
	becomes := func(what string, v visitor, want problem.Code) {
		t.Helper()
		testkit.Eventually(t, what, func() bool { return v.send("GET /me", "").refusal() == want })
	}
	idp.start()
	becomes("the provider's keys are fetched", ana, "")
	ana.is("acme admin")
	s.holderOf(idp.signIn("ben")).is("acme member")
	contains(t, ana.ok("GET /members", "").body, `"email":"ana@acme.example"`, `"email":"ben"`, iam.PersonID(idp.url, "ben"))
	contains(t, s.anonymous().ok("GET /.well-known/oauth-protected-resource/mcp", "").body, `"authorization_servers":["`+idp.url+`"]`, s.public+`/mcp"`)

	s.trust()
	s.addReplica("r").with(s.issue("/service/app")).expect("allowed", ana.exchanged().bearer, "domain:acme", "corbel:members:write")

	idp.stop()
	ana.is("acme admin")

	// A new key works with no restart, and the one that it replaces stops.
	idp.keys = []jose.JSONWebKey{newOIDCKey()}
	idp.start()
	becomes("the new key works", s.holderOf(idp.signIn("ana")), "")
	ana.ended()
}
