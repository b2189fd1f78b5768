package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func seatOf(subject string, role iam.WorkspaceRole) string {
	return fmt.Sprintf(`{"kind":"grant","actor":"user:%s","role_id":"workspace-%s","target":"domain:acme","reach":"subtree"}`, subject, role)
}

func TestAConsoleFormDoesOnlyWhatItsSenderMeant(t *testing.T) {
	t.Parallel()
	s := serve(t)
	ana, ben, bensID := s.signedIn("ana"), s.signedIn("ben"), iam.PersonID(tenant.LocalIssuer, "ben")
	ana.submits("/new", "name", "Acme")
	const settings = "/w/acme/settings"
	for what, p := range map[string]webPage{
		"no token":               ana.send(post, settings, formOf("name", "Forged")),
		"another's token":        ana.send(post, settings, formOf("name", "Forged", "csrf", ben.csrf())),
		"a token in the address": ana.send(post, settings+"?csrf="+ana.csrf(), formOf("name", "Forged")),
		"another origin":         ana.send(post, settings, formOf("name", "Forged", "csrf", ana.csrf()), "Origin", "https://elsewhere.invalid"),
		"a sibling site":         ana.send(post, settings, formOf("name", "Forged", "csrf", ana.csrf()), "Sec-Fetch-Site", "same-site"),
		"another site's logout":  s.guest().send(post, "/logout", nil, "Sec-Fetch-Site", "cross-site"),
	} {
		same(t, what, p.status, http.StatusForbidden)
		same(t, what+" sets cookies", len(p.cookies), 0)
	}
	ben.submits("/new", "name", "Bens")
	same(t, "a stranger's form", ben.send(post, settings, formOf("name", "Forged", "csrf", ben.csrf())).status, http.StatusNotFound)
	lacks(t, "the settings", ana.reads(settings).body+ben.reads("/w/bens/settings").body, "Forged")

	// Whoever writes a link to a page has no say in what its forms do.
	s.apply(seatOf(bensID, iam.Viewer))
	lacks(t, "a viewer's members", ben.reads("/w/acme/members").body, "Remove", "Make owner", "Invite people", "<select")
	ana.submits("/w/acme/members?do=own&role=admin", "subject", bensID, "role", "member")
	lacks(t, "a member's settings", ben.reads(settings).body, "Delete workspace", "Save changes")
	ana.submits("/w/acme/secrets", "name", "model", "value", "hush", "hosts", "api.example.com")
	lacks(t, "a secret's form", ana.reads("/w/acme/secrets?edit=model&name=model&hosts=elsewhere.invalid", `value="api.example.com"`).body, "elsewhere.invalid", "hush")
	lacks(t, "a spec's form", ana.reads("/w/acme/harnesses/-/new?spec=planted").body, "planted")

	// An owner who is no longer an admin can still hand the workspace to one.
	ana.submits("/w/acme/members", "subject", bensID, "role", "admin")
	ben.submits("/w/acme/members", "subject", iam.PersonID(tenant.LocalIssuer, "ana"), "role", "viewer")
	ana.reads("/w/acme/members", "Make owner")
	ana.submits("/w/acme/members", "subject", bensID, "do", "own")
	ben.reads(settings, "Delete workspace")
}

func TestMarkupInTheConsolesAddressesStaysText(t *testing.T) {
	t.Parallel()
	operator := serve(t).signedIn()
	operator.submits("/new", "name", markup, "id", "acme")
	for path, fields := range map[string]string{
		"/login": "next done", "/callback": "error state", "/new": "name id", "/join": "token", "/operator/explorer": "who where what",
		"/w/acme/members": "q", "/w/acme/harnesses": "q", "/w/acme/audit": "action", "/w/acme/secrets": "edit cursor", "/w/acme/harnesses/-/new": "from",
		"/w/acme/keys": "q", "/w/acme/runs": "harness status", "/w/acme/scorecards": "harness dataset", "/w/acme/runs/new": "harness judge runtime task expected",
		"/w/acme/datasets/-/upload": "id version task-column expected-column id-column encoding",
	} {
		query := make(url.Values)
		for field := range strings.FieldsSeq(fields) {
			query.Set(field, markup)
		}
		p := operator.open(path + "?" + query.Encode())
		same(t, path+" is a page", p.status < http.StatusInternalServerError && strings.HasPrefix(p.body, "<!doctype html>"), true)
		lacks(t, path, p.body, "<img src=x", "<b class", `onerror="`)
	}
	lacks(t, "a search of secrets", operator.reads("/w/acme/secrets?q="+url.QueryEscape(markup), "No secret matches").body, "<img src=x")
}

func TestTheOperatorsPagesOpenByGrant(t *testing.T) {
	t.Parallel()
	s := serve(t)
	// To have the operator's name is not to be the operator.
	person := s.signedIn("operator")
	person.submits("/new", "name", "Acme")
	opens := func(g guest, want string) {
		t.Helper()
		var opened []string
		sidebar := g.reads("/new").body
		for _, name := range []string{"nodes", "traffic", "explorer"} {
			if status := g.open("/operator/" + name).status; status == http.StatusOK {
				opened = append(opened, name)
				contains(t, sidebar, "/operator/"+name)
			} else {
				same(t, name, status, http.StatusForbidden)
				lacks(t, "the sidebar", sidebar, "/operator/"+name)
			}
		}
		same(t, "the pages that open", strings.Join(opened, " "), want)
	}
	opens(person, "")
	opens(s.signedIn(), "nodes traffic explorer")
	same(t, "a stranger is sent to", s.guest().open("/operator/nodes").at.Path, "/console/login")
	s.apply(`{"kind":"role","id":"watcher","name":"watcher","permissions":["corbel:cluster:read"]}`,
		fmt.Sprintf(`{"kind":"grant","actor":"user:%s","role_id":"watcher","target":"system"}`, iam.PersonID(tenant.LocalIssuer, "operator")))
	opens(person, "nodes traffic")
}

func TestTheConsoleWithoutEvaluationPagesItsMembers(t *testing.T) {
	t.Parallel()
	s := serve(t, "--no-evaluation")
	ana := s.signedIn("ana")
	first := ana.submits("/new", "name", "Acme")
	same(t, "the first page", first.at.Path, "/console/w/acme/members")
	lacks(t, "the sidebar", first.body, "Overview", "Scorecards", "Harnesses", "Secrets")
	for _, path := range []string{"runs", "scorecards/new", "datasets", "secrets"} {
		same(t, path, ana.open("/w/acme/"+path).status, http.StatusNotFound)
	}

	const members = 120
	memberID := func(i int) string { return iam.PersonID(tenant.LocalIssuer, fmt.Sprint("person-", i)) }
	var records []string
	for i := range members {
		id := memberID(i)
		records = append(records, fmt.Sprintf(`{"kind":"user","id":%q,"domain_id":%q}`, id, iam.OwnDomain), seatOf(id, iam.Member))
	}
	s.apply(records...)
	var pages []string
	for query := "?"; query != ""; {
		p := ana.reads("/w/acme/members" + query)
		pages, query = append(pages, p.body), p.find(`href="([^"]+)" rel="next"`)
	}
	same(t, "pages", len(pages), 3)
	for i := range members {
		same(t, fmt.Sprint("rows of member ", i), strings.Count(strings.Join(pages, ""), `title="`+memberID(i)), 1)
	}
	lacks(t, "a search", ana.reads("/w/acme/members?q=AN", "Owner").body, memberID(0), memberID(1), `rel="next"`)
	ana.reads("/w/acme/keys?q=none", "No key matches")
	same(t, "a cursor that is none", ana.open("/w/acme/members?cursor=!").status, http.StatusBadRequest)
}
