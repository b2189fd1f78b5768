package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// atOnce starts some requests together, and returns their replies.
func atOnce(requests ...func() reply) []reply {
	replies, start := make([]reply, len(requests)), make(chan struct{})
	var all sync.WaitGroup
	for i, request := range requests {
		all.Go(func() {
			<-start
			replies[i] = request()
		})
	}
	close(start)
	all.Wait()
	return replies
}

func successes(replies []reply) (n int) {
	for _, r := range replies {
		if r.refusal() == "" {
			n++
		}
	}
	return n
}

func TestMembersAndOwners(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	ana := s.person("ana").founds("acme")
	robot := ana.key(`{"kind":"workspace"}`)
	for _, by := range []visitor{ana, robot} {
		by.refused(problem.LastAdmin, "PATCH /members/"+ana.subject, roleOf(iam.Member))
		by.refused(problem.LastAdmin, "DELETE /members/"+ana.subject, "")
	}
	ana.refused(problem.LastAdmin, "POST /workspace/leave", "")
	ana.refused(problem.NotFound, "DELETE /members/"+robot.subject, "")

	ben, cy, di := ana.admits(s.person("ben"), iam.Admin), ana.admits(s.person("cy"), iam.Viewer), ana.admits(s.person("di"), iam.Admin)
	s.apply(fmt.Sprintf(`{"kind":"user","id":%q,"domain_id":"_corbel","enabled":false}`, di.subject))
	di.ended()
	var listed []string
	for _, m := range allPages[tenant.Member](cy, "/members?limit=1") {
		listed = append(listed, fmt.Sprint(m.Email, " ", m.Role, " ", m.AddedAt != 0))
	}
	slices.Sort(listed)
	same(t, "the members", strings.Join(listed, ", "), "ana@people.example admin true, ben@people.example admin true, cy@people.example viewer true")
	same(t, "those found by BEN@", len(allPages[tenant.Member](cy, "/members?search=BEN@")), 1)
	same(t, "those found by a wildcard", len(allPages[tenant.Member](cy, "/members?search=_")), 0)

	// An owner who is demoted keeps the workspace, and has no way back up.
	to := func(v visitor) string { return fmt.Sprintf(`{"subject":%q}`, v.subject) }
	ben.ok("PATCH /members/"+ana.subject, roleOf(iam.Viewer))
	ben.refused(problem.LastAdmin, "POST /workspace/leave", "")
	ana.refused(problem.NotPermitted, "PUT /workspace/owner", to(ana))
	ana.refused(problem.NotPermitted, "PUT /workspace/owner", to(cy))
	ana.ok("PUT /workspace/owner", to(ben))
	ben.ok("PUT /workspace/owner", to(cy))
	cy.is("acme admin")
	ben.refused(problem.NotPermitted, "DELETE /workspace", "")

	ben.ok("DELETE /members/"+cy.subject, "")
	ben.admits(cy, iam.Admin).refused(problem.NotPermitted, "DELETE /workspace", "")
	same(t, "the owner, once removed", answer[tenant.Workspace](ben, "GET /workspace", "").Owner, "")
	s.asOperator().refused(problem.NotFound, "PATCH /internal/workspaces/acme", `{"owner":"nobody"}`)
	s.asOperator().ok("PATCH /internal/workspaces/acme", fmt.Sprintf(`{"owner":%q}`, ana.subject))
	ana.is("acme admin")
	ana.ok("DELETE /workspace", "")
}

func TestInvites(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	ana, ben, newcomer := s.person("ana").founds("acme"), s.person("ben"), s.person("newcomer")
	link := ana.invites(iam.Member)
	same(t, "the preview", answer[tenant.Joined](ben, "POST /invites/preview", tokenOf(link)), tenant.Joined{Workspace: "acme", Name: "acme", Role: iam.Member})
	ben.is("none")
	for _, v := range []visitor{ben, ben, s.person("cy")} {
		v.ok(acceptInvite, tokenOf(link))
	}
	same(t, "a member's role after a better link", answer[tenant.Joined](ben, acceptInvite, tokenOf(ana.invites(iam.Admin))).Role, iam.Member)
	same(t, "acceptances", allPages[tenant.Invite](ana, "/invites?limit=1")[0].AcceptedCount, 2)
	lacks(t, "the list", ana.ok("GET /invites", "").body, link.Token)

	unknown := newcomer.refused(problem.NotFound, acceptInvite, `{"token":"inv_unknown"}`)
	for cause, make := range map[string]func() tenant.IssuedInvite{
		"revoked": func() tenant.IssuedInvite {
			invite := ana.invites(iam.Viewer)
			ana.ok("DELETE /invites/"+invite.ID, "")
			return invite
		},
		"expired": func() tenant.IssuedInvite {
			return answer[tenant.IssuedInvite](ana, "POST /invites", `{"role":"viewer","expiresInHours":1e-9}`)
		},
		"used up": func() tenant.IssuedInvite {
			invite := answer[tenant.IssuedInvite](ana, "POST /invites", `{"role":"viewer","maxUses":1}`)
			s.person("first").ok(acceptInvite, tokenOf(invite))
			return invite
		},
		"of an admin who was demoted, and promoted again": func() tenant.IssuedInvite {
			maker := ana.admits(s.person("demoted"), iam.Admin)
			invite := maker.invites(iam.Admin)
			ana.ok("PATCH /members/"+maker.subject, roleOf(iam.Member))
			ana.ok("PATCH /members/"+maker.subject, roleOf(iam.Admin))
			return invite
		},
		"of an admin who was removed": func() tenant.IssuedInvite {
			maker := ana.admits(s.person("removed"), iam.Admin)
			invite := maker.invites(iam.Admin)
			ana.ok("DELETE /members/"+maker.subject, "")
			return invite
		},
		"of an admin who was disabled": func() tenant.IssuedInvite {
			maker := ana.admits(s.person("disabled"), iam.Admin)
			invite := maker.invites(iam.Admin)
			s.apply(fmt.Sprintf(`{"kind":"user","id":%q,"domain_id":"_corbel","enabled":false}`, maker.subject))
			return invite
		},
		"of a key that was revoked": func() tenant.IssuedInvite {
			key := ana.key("")
			invite := key.invites(iam.Admin)
			ana.ok("DELETE /keys/"+key.keyID, "")
			return invite
		},
	} {
		invite := make()
		same(t, "an invite "+cause, newcomer.refused(problem.NotFound, acceptInvite, tokenOf(invite)), unknown)
		lacks(t, "the list, after an invite "+cause+",", ana.ok("GET /invites", "").body, invite.ID)
	}
	same(t, "a real id with another secret", newcomer.refused(problem.NotFound, acceptInvite, `{"token":"inv_`+link.ID+`aaaaaaaaaaaaaaaaaaaaaaaaaa"}`), unknown)

	ana.ok("DELETE /members/"+ben.subject, "")
	same(t, "a link from before a removal", ben.refused(problem.NotFound, acceptInvite, tokenOf(link)), unknown)
	newcomer.ok(acceptInvite, tokenOf(link))
	ana.admits(ben, iam.Viewer).is("acme viewer")
}

func TestRacesAcrossVoters(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	voters := []*server{s.server, s.another("b").server, s.another("c").server}
	anAdminRemains(s, voters)
	aUseLimitHolds(s, voters)
	anIDGoesToOne(s, voters)
	aRevocationHoldsEverywhere(s, voters)
}

func anAdminRemains(s saas, voters []*server) {
	type step func(by, other visitor) reply
	steps := []step{
		func(by, _ visitor) reply { return by.send("POST /workspace/leave", "") },
		func(by, _ visitor) reply { return by.send("PATCH /members/"+by.subject, roleOf(iam.Viewer)) },
		func(by, other visitor) reply { return by.send("DELETE /members/"+other.subject, "") },
		func(by, other visitor) reply { return by.send("PATCH /members/"+other.subject, roleOf(iam.Member)) },
	}
	for round := range 24 {
		id, step := fmt.Sprint("race", round), steps[round%len(steps)]
		ana := s.person(id + "a").on(voters[round%3]).founds(id)
		ben, robot := ana.admits(s.person(id+"b").on(voters[(round+1)%3]), iam.Admin), ana.key(`{"kind":"workspace"}`)
		replies := atOnce(func() reply { return step(ana, ben) }, func() reply { return step(ben, ana) })
		same(s.t, fmt.Sprint("successes of ", replies), successes(replies), 1)
		same(s.t, "admins left", strings.Count(robot.ok("GET /members", "").body, `"role":"admin"`), 1)
	}
}

func aUseLimitHolds(s saas, voters []*server) {
	ana := s.person("ana").founds("limited")
	invite := answer[tenant.IssuedInvite](ana, "POST /invites", `{"role":"member","maxUses":5}`)
	var accepts []func() reply
	for i := range 18 {
		v := s.person(fmt.Sprint("guest", i)).on(voters[i%3])
		v.is("none")
		accepts = append(accepts, func() reply { return v.send(acceptInvite, tokenOf(invite)) })
	}
	replies := atOnce(accepts...)
	same(s.t, "acceptances", successes(replies), 5)
	same(s.t, "other refusals", slices.IndexFunc(replies, func(r reply) bool { return r.refusal() != "" && r.refusal() != problem.NotFound }), -1)
	same(s.t, "members", len(allPages[tenant.Member](ana, "/members")), 6)
}

func anIDGoesToOne(s saas, voters []*server) {
	var creations []func() reply
	for i, voter := range voters {
		v := s.person(fmt.Sprint("founder", i)).on(voter)
		creations = append(creations, func() reply { return v.send("POST /workspaces", `{"name":"x","id":"wanted"}`) })
	}
	same(s.t, "founders", successes(atOnce(creations...)), 1)
}

func aRevocationHoldsEverywhere(s saas, voters []*server) {
	ana := s.person("ana").founds("keyed")
	for round := range 6 {
		key := ana.on(voters[round%3]).key("").on(voters[(round+1)%3])
		key.is("keyed admin")
		ana.on(voters[(round+2)%3]).ok("DELETE /keys/"+key.keyID, "")
		key.ended()
	}
}
