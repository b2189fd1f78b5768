package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func TestAWorkspaceFromStartToEnd(t *testing.T) {
	t.Parallel()
	s := serveTenants(t, "--max-workspaces", "3")
	s.apply(docsApp, `{"kind":"domain","id":"cloud"}`)
	s.trust()
	replica, ana, ben := s.addReplica("r").with(s.issue("/service/app")), s.person("ana"), s.person("ben")

	contains(t, ana.ok("GET /me", "").body, `"workspace":null`, `"roles":[]`, `"via":"oidc"`, `"workspaces":[]`, `"email":"ana@people.example"`)
	same(t, "allowed with no workspace", ana.may(), "")
	made := answer[tenant.Founded](ana, "POST /workspaces", `{"name":" Ácme & Söhne "}`)
	same(t, "the new workspace", fmt.Sprint(made.ID, made.Name, made.Owner, made.Role), fmt.Sprint("acme-and-sohne", "Ácme & Söhne", ana.subject, iam.Admin))
	contains(t, answer[tenant.Founded](ben, "POST /workspaces", `{"name":"Acme and Sohne"}`).ID, made.ID+"-")
	for _, id := range []string{made.ID, "cloud"} {
		ben.refused(problem.Conflict, "POST /workspaces", plus(withID(id), "name", `"x"`))
	}
	for _, id := range []string{"_shared", "_corbel", "Acme", "a b", "a@b", strings.Repeat("a", 64)} {
		ben.refused(problem.BadRequest, "POST /workspaces", plus(withID(id), "name", `"x"`))
		s.asOperator().refused(problem.BadRequest, "POST /internal/tenant-keys", fmt.Sprintf(`{"workspace":%q}`, id))
	}
	s.asOperator().refused(problem.Conflict, "POST /internal/tenant-keys", `{"workspace":"cloud"}`)

	ana = ana.founds("acme")
	ana.founds("third")
	ana.refused(problem.LimitReached, "POST /workspaces", `{"name":"Fourth"}`)
	ana.refused(problem.LimitReached, acceptInvite, tokenOf(ben.invites(iam.Viewer)))
	same(t, "workspaces, a page at a time", len(allPages[tenant.Membership](ana, "/workspaces?limit=2")), 3)

	joining := ben.ok(acceptInvite, tokenOf(ana.invites(iam.Member)))
	ben = ben.in("acme")
	key, robot, invite := ben.key(""), ana.key(`{"kind":"workspace"}`), ana.invites(iam.Viewer)
	jwt := ben.exchanged().bearer
	same(t, "a member on a replica", replica.verdictAfter(joining, jwt, "corbel:runs:submit"), "allowed")
	replica.expect("allowed", jwt, "domain:acme", "app:docs:edit")
	replica.expect("no_grant", jwt, "domain:acme", "app:billing:edit")
	replica.expect("no_grant", jwt, "domain:third", "app:docs:view")

	deletion := ana.ok("DELETE /workspace", "")
	same(t, "after the deletion", replica.verdictAfter(deletion, jwt, "app:docs:view"), "no_grant")
	key.ended()
	robot.ended()
	ben.refused(problem.NotFound, acceptInvite, tokenOf(invite))
	ana.refused(problem.StaleWorkspace, "DELETE /workspace", "")
	ben.refused(problem.Conflict, "POST /workspaces", `{"name":"x","id":"acme"}`)
	s.asOperator().refused(problem.Conflict, "POST /internal/tenant-keys", `{"workspace":"acme"}`)
	s.person("cy", `"workspace":"acme"`).is("none")
	lacks(t, "the list of users", s.as("/corbel/operator/o").ok(get, "/v4/users", "").body, robot.subject)

	s.asOperator().ok("POST /internal/workspaces/acme/release", "")
	s.asOperator().refused(problem.NotFound, "POST /internal/workspaces/acme/release", "")
	ben.founds("acme")
	same(t, "members of the second acme", len(allPages[tenant.Member](ben, "/members")), 1)
	lacks(t, "its trail", ben.ok("GET /audit", "").body, ana.subject)
}

func TestNamesAndLogos(t *testing.T) {
	t.Parallel()
	ana := serveTenants(t).person("ana").founds("acme")
	edit := func(logo string) string { return fmt.Sprintf(`{"logoUrl":%q}`, logo) }
	for _, logo := range []string{"https://cdn.example/a.png", "", onePixel} {
		ana.ok("PATCH /workspace", edit(logo))
		same(t, "the logo", answer[tenant.Me](ana, "GET /me", "").Workspaces[0].LogoURL, logo)
	}
	inline := func(mediaType, data string) string {
		return edit("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString([]byte(data)))
	}
	for _, body := range []string{
		edit("javascript:alert(1)"), edit("//cdn.example/a.png"), edit("https://me:secret@cdn.example/"), edit("https://cdn.example/" + strings.Repeat("a", 2048)),
		inline("image/svg+xml", "<svg/>"), inline("image/png", "<html>"), `{"name":"  "}`, `{"name":"a\nb"}`, `{"id":"other"}`,
	} {
		ana.refused(problem.BadRequest, "PATCH /workspace", body)
	}
	ana.refused(problem.TooLarge, "PATCH /workspace", inline("image/gif", "GIF89a"+strings.Repeat("a", 256<<10)))
	renamed := answer[tenant.Workspace](ana, "PATCH /workspace", `{"name":"Acme Ltd"}`)
	same(t, "after a renaming", renamed.Name+renamed.LogoURL, "Acme Ltd"+onePixel)
}

func TestABadRequestNamesItsField(t *testing.T) {
	t.Parallel()
	ana := serveTenants(t).person("ana").founds("acme")
	for _, c := range [][3]string{
		{"POST /invites", `{}`, "role"},
		{"POST /invites", `{"role":"owner"}`, "viewer, member, admin"},
		{"POST /invites", `{"role":"viewer","expiresInHours":"2"}`, "expiresInHours must be a number"},
		{"POST /invites", `{"role":"viewer","expiresInHours":0}`, "expiresInHours"},
		{"POST /invites", `{"role":"viewer","maxUses":0}`, "maxUses"},
		{"POST /invites", `{"role":"viewer","maxUses":1.5}`, "maxUses must be a whole number"},
		{"POST /invites", `{"role":"viewer","maxUses":99999999999999999999}`, "maxUses is out of range"},
		{"POST /invites", `{"role":"viewer","role":"admin"}`, "given twice"},
		{"POST /invites", `{"role":null}`, "role"},
		{"POST /invites", `[]`, "JSON object"},
		{"POST /keys", `{"scope":["read"]}`, "unknown field"},
		{"POST /keys", `{"scopes":[]}`, "scopes"},
		{"POST /keys", `{"scopes":[null]}`, "scopes"},
		{"POST /keys", `{"scopes":["viewer"]}`, "read, write, admin or a pattern"},
		{"POST /keys", `{"expiresAt":"2020-01-01T00:00:00Z"}`, "has passed"},
		{"POST /keys", `{"expiresAt":"2120-01-01T00:00:00Z","expiresInHours":1}`, "not both"},
		{"POST /keys?scopes=read", ``, "scopes"},
		{"POST /authorize", `{"operations":[]}`, "operations"},
		{"GET /members?limit=many", ``, "limit must be a whole number"},
		{"GET /members?limit=1001", ``, "limit"},
		{"GET /members?cursor=*", ``, "cursor"},
		{"GET /audit?cursor=YQ", ``, "cursor"},
	} {
		contains(t, ana.refused(problem.BadRequest, c[0], c[1]), c[2])
	}
}

func TestTheActiveWorkspace(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	ana := s.person("ana")
	ana.founds("zulu")
	s.person("ben").founds("alpha").admits(ana, iam.Viewer)
	s.person("cy").founds("theirs")

	ana.is("zulu admin")
	ana.in("alpha").is("alpha viewer")
	s.person("ana", `"workspace":"alpha"`).is("alpha viewer")
	s.person("ana", `"workspace":"alpha"`).in("zulu").is("zulu admin")
	for _, stale := range []string{"theirs", "never", "No Id"} {
		ana.in(stale).is("zulu admin")
		ana.in(stale).refused(problem.StaleWorkspace, "DELETE /workspace", "")
	}
	ana.refused(problem.StaleWorkspace, "DELETE /workspace", "")
	ana.refused(problem.StaleWorkspace, "POST /workspace/leave", "")
	ana.in("theirs").ok("POST /workspaces", `{"name":"A stale selection does not stop this"}`)

	key := ana.in("alpha").key("").in("zulu")
	key.is("alpha viewer")
	for _, v := range []visitor{key, key.exchanged()} {
		lacks(t, "what a key is told", v.ok("GET /me", "").body+v.ok("GET /workspaces", "").body, "zulu")
	}
}

func TestBootstrapFromAClaim(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	const realmAdmin = `"realm_access":{"roles":["offline_access","admin"]}`
	claiming := func(name, workspace string, more ...string) visitor {
		return s.person(name, append(more, fmt.Sprintf(`"workspace":%q`, workspace))...)
	}
	ana, ben := claiming("ana", "acme", realmAdmin), claiming("ben", "acme", realmAdmin)
	ana.is("acme admin")
	ben.is("acme member")
	claiming("cy", "acme", `"realm_access":{"roles":["viewer"]}`).is("acme viewer")
	claiming("cy", "acme", realmAdmin).is("acme viewer")
	s.person("di", `"groups":["/staff","/workspaces/acme/eng"]`).is("acme member")

	ana.ok("DELETE /members/"+ben.subject, "")
	ben.is("none")
	claiming("ben", "acme").is("none")

	s.person("squatter").founds("globex")
	claiming("ed", "globex").is("none")
	s.asOperator().ok("PATCH /internal/workspaces/globex", `{"open":true}`)
	claiming("ed", "globex", realmAdmin).is("globex member")

	s.tenantKey("initech")
	claiming("flo", "initech", realmAdmin).is("initech member")
	s.asOperator().ok("PATCH /internal/workspaces/initech", `{"enabled":false}`)
	claiming("gus", "initech").is("none")
	contains(t, claiming("flo", "initech").refused(problem.NotPermitted, "GET /members", ""), "disabled")

	s.apply(`{"kind":"domain","id":"cloud"}`)
	for _, id := range []string{"cloud", "_shared", "_corbel"} {
		claiming("hal", id, realmAdmin).is("none")
	}

	var first []func() reply
	for i := range 6 {
		v := claiming(fmt.Sprint("racer", i), "new")
		first = append(first, func() reply { return v.send("GET /me", "") })
	}
	admins := 0
	for _, r := range atOnce(first...) {
		contains(t, r.body, `"workspace":"new"`)
		admins += strings.Count(r.body, `"roles":["admin"]`)
	}
	same(t, "founders among racing first sign-ins", admins, 1)
}

func TestExportCarriesOwnersRemovalsAndRetiredIDs(t *testing.T) {
	t.Parallel()
	old := serveTenants(t)
	old.apply(docsApp)
	ana, ben := old.person("ana", `"workspace":"acme"`), old.person("ben", `"workspace":"acme"`)
	ana.is("acme admin")
	ben.is("acme member")
	cy := ana.admits(old.person("cy"), iam.Admin)
	ana.ok("DELETE /members/"+ben.subject, "")
	old.person("di").founds("gone").ok("DELETE /workspace", "")
	key, robot, invite := ana.key(""), old.tenantKey("robots"), ana.invites(iam.Admin)
	export := old.run("", "export")
	lacks(t, "the export", export, "people.example", key.keyID, invite.ID, `"user:`+robot.subject)

	s := saas{serve(t, old.idp.flags()...), old.idp}
	s.apply(export)
	same(t, "the export of the export", s.run("", "export"), export)
	ben.on(s.server).is("none")
	key.on(s.server).ended()
	same(t, "the application's operations", cy.on(s.server).may(), "app:docs:view app:docs:edit app:billing:edit")
	cy.on(s.server).refused(problem.NotPermitted, "DELETE /workspace", "")
	cy.on(s.server).refused(problem.Conflict, "POST /workspaces", `{"name":"x","id":"gone"}`)
	ana.on(s.server).ok("DELETE /workspace", "")
	s.tenantKey("robots").is("robots admin")

	// The operator removes a member by editing the export, and applies it twice.
	grant := `"actor":"user:` + cy.subject + `"`
	for range 2 {
		old.apply(strings.Replace(export, grant, `"delete":true,`+grant, 1))
		cy.refused(problem.NotFound, acceptInvite, tokenOf(invite))
	}
	key.is("acme admin")
}
