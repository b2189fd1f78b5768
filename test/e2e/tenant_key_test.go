package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func TestAKeyIsNeverMoreThanItsMaker(t *testing.T) {
	t.Parallel()
	t.Run("with the index", func(t *testing.T) { aKeyIsNeverMoreThanItsMaker(t) })
	t.Run("without", func(t *testing.T) { aKeyIsNeverMoreThanItsMaker(t, "--no-index") })
}

func aKeyIsNeverMoreThanItsMaker(t *testing.T, flags ...string) {
	s := serveTenants(t, flags...)
	s.apply(docsApp)
	s.trust()
	replica, ana := s.addReplica("r", flags...).with(s.issue("/service/app")), s.person("ana").founds("acme")
	ben := ana.admits(s.person("ben"), iam.Admin)
	ben.founds("other")
	for scopes, want := range map[string]string{
		`"read"`:                    "app:docs:view",
		`"write"`:                   "app:docs:view app:docs:edit",
		`"admin"`:                   "app:docs:view app:docs:edit app:billing:edit",
		`"app:*:edit"`:              "app:docs:edit app:billing:edit",
		`"read","app:billing:edit"`: "app:docs:view app:billing:edit",
	} {
		key := ben.key(`{"scopes":[` + scopes + `]}`)
		same(t, scopes, key.may(), want)
		jwt := key.exchanged().bearer
		replica.catchUp(s.with(s.issue("/service/app")))
		for _, operation := range []string{"app:docs:view", "app:docs:edit", "app:billing:edit"} {
			same(t, scopes+" on a replica, for "+operation, replica.verdict(jwt, "domain:acme", operation) == "allowed", strings.Contains(want, operation))
			same(t, scopes+" in the maker's other workspace", replica.verdict(jwt, "domain:other", operation) == "allowed", false)
		}
	}

	personal, robot, doomed := ben.key(""), ben.key(`{"kind":"workspace"}`), ben.key("")
	jwt, doomedJWT, child := personal.exchanged(), doomed.exchanged(), doomed.key("")
	childJWT := child.exchanged()
	revocation := ana.ok("DELETE /keys/"+doomed.keyID, "")
	for _, v := range []visitor{doomedJWT, childJWT} {
		same(t, "a revoked key's JWT", replica.verdictAfter(revocation, v.bearer, "app:docs:view"), "credential_invalid")
		v.ended()
	}
	child.ended()
	s.outside().withheld("invalid_grant", exchangeOf(doomed.bearer))

	demotion := ana.ok("PATCH /members/"+ben.subject, roleOf(iam.Viewer))
	personal.is("acme viewer")
	same(t, "a demoted maker's JWT", replica.verdictAfter(demotion, jwt.bearer, "app:docs:edit"), "no_grant")
	lacks(t, "a viewer's list of keys", ben.ok("GET /keys", "").body, robot.keyID)
	lacks(t, "a viewer's search", ben.ok("GET /keys?search="+robot.keyID, "").body, robot.keyID)
	same(t, "the keys found by an id", len(allPages[tenant.Key](ana, "/keys?search="+strings.ToUpper(robot.keyID))), 1)
	ben.refused(problem.NotFound, "DELETE /keys/"+robot.keyID, "")
	ben.refused(problem.NotFound, "POST /keys/"+robot.keyID+"/rotate", "")
	ben.refused(problem.NotPermitted, "POST /keys", `{"kind":"workspace"}`)

	ana.ok("DELETE /members/"+ben.subject, "")
	ana.admits(ben, iam.Admin)
	personal.ended()
	jwt.ended()
	robot.is("acme admin")
	s.outside().revokeToken(robot.bearer)
	robot.ended()
}

func TestANarrowedCredentialMakesNothingWider(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	s.apply(docsApp)
	ana := s.person("ana").founds("acme")
	ben, whole := ana.admits(s.person("ben"), iam.Viewer), ana.key("")

	writer := ana.key(`{"scopes":["write"],"expiresInHours":1}`)
	for _, terms := range []string{`{"scopes":["admin"]}`, `{"scopes":["*:*:*"]}`, `{"scopes":["app:billing:edit"]}`, `{"kind":"workspace"}`} {
		writer.refused(problem.NotPermitted, "POST /keys", terms)
	}
	writer.refused(problem.NotFound, "POST /keys/"+whole.keyID+"/rotate", "")
	child := answer[tenant.IssuedKey](writer, "POST /keys", `{"expiresInHours":100}`)
	same(t, "a key made with a narrow one", writer.holding(child).may(), "app:docs:view app:docs:edit")
	same(t, "its life is within an hour", child.ExpiresAt.Time().Sub(child.CreatedAt.Time()) <= time.Hour, true)
	same(t, "a pattern within the scope", writer.key(`{"scopes":["app:docs:edit"]}`).may(), "app:docs:edit")

	admin := ana.key(`{"scopes":["admin"]}`)
	admin.refused(problem.NotPermitted, "POST /keys", `{"kind":"workspace"}`)
	admin.refused(problem.NotPermitted, "POST /keys/"+whole.keyID+"/rotate", "")
	admin.refused(problem.NotPermitted, "POST /keys/"+ana.key(`{"kind":"workspace"}`).keyID+"/rotate", "")

	inviter := ana.key(`{"scopes":["write","corbel:members:write"]}`)
	inviter.invites(iam.Member)
	inviter.refused(problem.NotPermitted, "POST /invites", roleOf(iam.Admin))
	inviter.refused(problem.NotPermitted, "PATCH /members/"+ben.subject, roleOf(iam.Admin))

	restricted := ana.exchanged("restrictions", `{"operations":["corbel:*:*"]}`)
	for request, body := range map[string]string{
		"POST /keys": "", "POST /invites": roleOf(iam.Viewer), "POST /workspaces": `{"name":"x"}`, "DELETE /workspace": "",
		"PATCH /members/" + ben.subject: roleOf(iam.Member),
	} {
		restricted.refused(problem.NotPermitted, request, body)
	}

	for range 7 {
		whole = whole.key("")
	}
	whole.refused(problem.LimitReached, "POST /keys", "")
}

func TestKeysExpireAndRotate(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	owner := s.tenantKey("acme")
	ana, ben := owner.admits(s.person("ana"), iam.Admin), owner.admits(s.person("ben"), iam.Member)
	rotate := func(by, key visitor, terms string) tenant.IssuedKey {
		t.Helper()
		return answer[tenant.IssuedKey](by, "POST /keys/"+key.keyID+"/rotate", terms)
	}
	listed := func(key visitor) tenant.Key {
		keys := allPages[tenant.Key](ana, "/keys?limit=3")
		return keys[slices.IndexFunc(keys, func(k tenant.Key) bool { return k.ID == key.keyID })]
	}

	expired := ana.key(`{"expiresInHours":1e-9}`)
	expired.ended()
	same(t, "an expired key is active", listed(expired).Active, false)
	ana.refused(problem.Conflict, "POST /keys/"+expired.keyID+"/rotate", "")

	old := ana.key(`{"kind":"workspace","label":"ci","scopes":["write"],"expiresInHours":720}`)
	same(t, "an unused key's last use", listed(old).LastUsedAt, 0)
	next := rotate(ana, old, "")
	same(t, "the successor", fmt.Sprint(next.Label, next.Subject, next.Scopes, next.Replaces), fmt.Sprint("ci", old.subject, []string{"write"}, old.keyID))
	same(t, "its life", next.ExpiresAt.Time().Sub(next.CreatedAt.Time()).Round(time.Hour), 720*time.Hour)
	same(t, "the overlap", listed(old).ExpiresAt.Time().Sub(next.CreatedAt.Time()), 24*time.Hour)
	old.is("acme member")
	contains(t, ana.refused(problem.Conflict, "POST /keys/"+old.keyID+"/rotate", ""), next.ID)

	second := ana.holding(next)
	jwt := second.exchanged()
	third := ana.holding(rotate(ana, second, `{"overlapHours":1e-9}`))
	second.ended()
	jwt.ended()
	rotate(ana, third, `{"overlapHours":0}`)
	third.ended()
	rotate(ana, ana.key(`{"expiresAt":"9999-12-31T23:59:59Z"}`), "")

	ana.refused(problem.NotPermitted, "POST /keys/"+ben.key("").keyID+"/rotate", "")
	ana.refused(problem.NotPermitted, "POST /keys/"+owner.keyID+"/rotate", "")
	owner = owner.holding(rotate(owner, owner, `{"overlapHours":0}`))

	used := listed(old).LastUsedAt
	s.stop()
	s.restart()
	same(t, "the last use is kept", used != 0 && listed(old).LastUsedAt == used, true)
	s.tenantKey("acme").refused(problem.NotPermitted, "DELETE /workspace", "")
	owner.ok("DELETE /workspace", "")
}
