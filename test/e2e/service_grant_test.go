package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	serviceGrantsPath = "/v4/service_grants"
	assertingCaller   = `{"kind":"caller","spiffe_id":"` + trustDomain + `/service/legacy","targets":["system"],"asserts_chain":true}`
)

func toHeat(project string, roles ...string) string {
	return string(testkit.JSON(token.ServiceGrantRequest{Grantee: heatID, ProjectID: project, RoleIDs: roles}))
}

func TestUsersManageTheirOwnServiceGrants(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	public, heat, milo, rhea := s.outside(), s.as("/service/heat"), s.mint("milo"), issuer.Token(sub("rhea"))
	create := func(jwt, body string) string {
		t.Helper()
		r := public.bearing(jwt, 201, post, serviceGrantsPath, body)
		heat.reach(r.header.Get(route.VersionHeader))
		return parse[iam.ServiceGrant](r.body).ID
	}
	listed := func(jwt string) (ids []string) {
		for path := serviceGrantsPath + "?limit=1"; path != ""; {
			r := public.bearing(jwt, 200, get, path, "")
			for _, grant := range parse[[]iam.ServiceGrant](r.body) {
				ids = append(ids, grant.ID)
			}
			path, _, _ = strings.Cut(strings.TrimPrefix(r.header.Get("Link"), "<"), ">")
		}
		return ids
	}
	reading, writing, rheas := create(milo, toHeat("web", "reader")), create(milo, toHeat("web", "member")), create(rhea, toHeat("web", "reader"))
	for body, status := range map[string]int{
		toHeat("web", "admin"): 403, toHeat("web", "reader", "absent"): 403, toHeat("lab", "reader"): 403, toHeat("absent", "reader"): 403,
		toHeat("web"): 400, plus(toHeat("web", "reader"), "user_id", `"ada"`): 400,
		`{"grantee":"spiffe://corbel.local/service/*","project_id":"web","role_ids":["reader"]}`: 400,
	} {
		public.bearing(milo, status, post, serviceGrantsPath, body)
	}

	reader, writer := heat.obtain(redemptionOf(reading)).AccessToken, heat.obtain(redemptionOf(writing)).AccessToken
	heat.expect("allowed", reader, "project:web", list)
	heat.expect("outside_delegation", reader, "project:web", remove)
	heat.expect("outside_delegation", reader, "project:web-staging", list)
	heat.expect("allowed", writer, "project:web", remove)

	revoked := public.exchange(milo)
	public.revokeToken(revoked)
	for jwt, status := range map[string]int{
		"": 401, revoked: 401, writer: 403, heat.exchange(milo): 403, public.exchange(milo, "audience", "compute"): 403,
		public.exchange(milo, "restrictions", `{"targets":["system"]}`): 403,
	} {
		public.bearing(jwt, status, post, serviceGrantsPath, toHeat("web", "reader"))
		public.bearing(jwt, status, get, serviceGrantsPath, "")
		public.bearing(jwt, status, http.MethodDelete, serviceGrantsPath+"/"+reading, "")
	}
	public.bearing(rhea, 404, http.MethodDelete, serviceGrantsPath+"/"+reading, "")
	if !slices.Equal(listed(milo), slices.Sorted(slices.Values([]string{reading, writing}))) || !slices.Equal(listed(rhea), []string{rheas}) {
		t.Errorf("Milo lists %s, and Rhea %s", listed(milo), listed(rhea))
	}

	public.bearing(milo, 204, http.MethodDelete, serviceGrantsPath+"/"+reading, "")
	heat.expect("outside_delegation", reader, "project:web", list)
	heat.withheld(token.InvalidGrant, redemptionOf(reading))

	s.apply(`{"kind":"grant","actor":"group:web-team","role_id":"member","target":"project:web","delete":true}`,
		`{"kind":"grant","actor":"user:milo","role_id":"reader","target":"project:web"}`)
	heat.expect("no_grant", writer, "project:web", remove)
	heat.expect("allowed", writer, "project:web", list)

	var many []string
	for i := range token.MaxServiceGrants - 2 {
		many = append(many, strings.Replace(milosGrant, "nightly", fmt.Sprint(i), 1))
	}
	s.apply(many...)
	create(milo, toHeat("web", "reader"))
	public.bearing(milo, 409, post, serviceGrantsPath, toHeat("web", "reader"))
}

func TestAssertedChainsNeverStandBesideDelegatedOnes(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	ops, public, milo := s.as("/corbel/operator/ops"), s.outside(), issuer.Token(sub("milo"))
	rejected := func(records ...string) {
		t.Helper()
		if r := ops.do(post, api.ApplyPath, strings.Join(records, "\n")); r.status != http.StatusBadRequest || !strings.Contains(r.body, "cannot stand beside") {
			t.Errorf("%s: %d %s", records, r.status, r.body)
		}
	}
	noGrant, noCaller := plus(milosGrant, "delete", "true"), plus(assertingCaller, "delete", "true")
	contains(t, ops.ok(get, publish.CapabilitiesPath, "").body, `"asserts_chain":[]`, `"delegated_chains":true`)
	rejected(milosGrant, assertingCaller)

	ops.writeRecords(milosGrant, plus(assertingCaller, "enabled", "false"))
	rejected(assertingCaller)
	ops.writeRecords(noGrant, assertingCaller)
	contains(t, ops.ok(get, publish.CapabilitiesPath, "").body, `"asserts_chain":["`+trustDomain+`/service/legacy"]`, `"delegated_chains":false`)
	rejected(milosGrant)
	contains(t, public.bearing(milo, 400, post, serviceGrantsPath, toHeat("web", "reader")).body, "cannot stand beside")

	for range 10 {
		ops.writeRecords(noGrant, noCaller)
		var statuses [2]int
		var racers sync.WaitGroup
		for i, record := range []string{milosGrant, assertingCaller} {
			racers.Go(func() {
				r, _ := ops.try(post, api.ApplyPath, record) // a failure shows as a status of zero
				statuses[i] = r.status
			})
		}
		if racers.Wait(); statuses != [2]int{200, 400} && statuses != [2]int{400, 200} {
			t.Fatalf("racing writes got %v", statuses)
		}
	}
}
