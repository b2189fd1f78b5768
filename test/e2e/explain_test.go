package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestInspectionsExplainThemselves(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(callerRecord("/helpdesk", `"targets":["project:web"],"may_inspect":true`),
		`{"kind":"user","id":"gone","domain_id":"globex","enabled":false}`, `{"kind":"user","id":"left","domain_id":"globex","enabled":false}`,
		`{"kind":"grant","actor":"user:left","role_id":"reader","target":"project:web"}`,
		`{"kind":"grant","actor":"user:rhea","role_id":"admin","target":"domain:acme"}`)
	helpdesk, operator := s.as("/helpdesk"), s.as("/corbel/operator/ops")
	why := func(c *client, subject, operation string) explain.Explanation {
		return parse[admin.Explained](c.ok(post, check.InspectPath, plus(item("web", operation), "subject", subject)).body).Explanations[operation]
	}
	contains(t, helpdesk.ok(post, check.InspectPath, plus(item("web-staging", "compute:quotas:show"), "subject", sub("milo"))).body,
		`"grants":[{"actor":"group:web-team","actor_name":"web-team","targets":["project:web","project:web-staging"],"reach":"subtree",`+
			`"roles":[{"id":"member","name":"member"},{"id":"reader","name":"reader"}],"permission":"*:*:show"}]`)
	contains(t, why(helpdesk, fmt.Sprintf(`{"credential":%q}`, issuer.Token(`{"sub":"milo","exp":1}`)), list).Summary, "does not verify: expired")

	// A caller learns nothing of the users and grants that have no bearing on its range.
	for user, causes := range map[string][2]decide.Cause{
		"nobody": {decide.UserUnknown, decide.NothingGranted}, "gone": {decide.UserDisabled, decide.NothingGranted}, "left": {decide.UserDisabled, decide.UserDisabled},
	} {
		if got := [2]decide.Cause{why(operator, sub(user), list).Cause, why(helpdesk, sub(user), list).Cause}; got != causes {
			t.Errorf("%s: the operator and the helpdesk are told %s, want %s", user, got, causes)
		}
	}
	if all, within := why(operator, sub("rhea"), remove).Grants, why(helpdesk, sub("rhea"), remove).Grants; len(all) != 2 || all[0].Miss != decide.OutOfReach || len(within) != 1 {
		t.Errorf("the operator sees %+v, and the helpdesk %+v", all, within)
	}

	single, many := plus(item("web", list), "subject", sub("milo")), `{"subject":{"sub":"milo"},"checks":[`+item("web", list)+`]}`
	for body, explained := range map[string]bool{single: true, plus(single, "explain", "false"): false, many: false, plus(many, "explain", "true"): true} {
		if got := helpdesk.ok(post, check.InspectPath, body).body; strings.Contains(got, `"explanations":{"`+list) != explained {
			t.Errorf("%s gave %s", body, got)
		}
	}
	s.as("/service/nova").refused(post, check.CheckPath, plus(question(issuer.Token(sub("milo")), "system", list), "explain", "true"), 400, problem.BadRequest)
}

func TestListingsArePagedAtOneVersion(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(callerRecord("/helpdesk", `"targets":["domain:acme"],"may_inspect":true`), callerRecord("/portal", `"targets":["project:web","project:lab"]`))
	replica := s.addReplica("r1")
	helpdeskSVID := s.issue("/helpdesk")
	helpdesk, elsewhere, portal := s.with(helpdeskSVID), replica.with(helpdeskSVID), s.as("/portal")
	token := issuer.Token(`{"sub":"ada","jti":"t1"}`)
	who := `{"target":{"project_id":"web"},"operation":"` + list + `","limit":1}`
	where := fmt.Sprintf(`{"subject":{"credential":%q},"operation":%q,"limit":1}`, token, list)
	next := func(request, cursor string) string { return plus(request, "cursor", `"`+cursor+`"`) }

	users, targets := parse[check.WhoReply](helpdesk.ok(post, check.WhoPath, who).body), parse[check.WhereReply](portal.ok(post, check.WherePath, where).body)
	firstUsers, firstTargets := users, targets
	contains(t, elsewhere.ok(post, check.WhoPath, next(who, users.Cursor)).body, `"id":"mara"`)
	written := s.apply(`{"kind":"user","id":"milo","delete":true}`, `{"kind":"project","id":"web-new","domain_id":"acme","parent_id":"web"}`)
	var got []string
	for got = append(got, users.Users[0].ID); users.Cursor != ""; got = append(got, users.Users[0].ID) {
		users = parse[check.WhoReply](helpdesk.ok(post, check.WhoPath, next(who, users.Cursor)).body)
	}
	for got = append(got, targets.Targets[0].Target.ID); targets.Cursor != ""; got = append(got, targets.Targets[0].Target.ID) {
		targets = parse[check.WhereReply](portal.ok(post, check.WherePath, next(where, targets.Cursor)).body)
	}
	if !slices.Equal(got, []string{"ada", "mara", "milo", "rhea", "web", "web-staging", "lab"}) || string(users.Version) != string(firstUsers.Version) {
		t.Errorf("got %q, from %s to %s", got, firstUsers.Version, users.Version)
	}

	// A version that a node does not hold is refused, and never swapped for another.
	s.apply(callerRecord("/reviews", `"targets":["system"],"may_inspect":true`))
	unpinned := parse[check.WhoReply](helpdesk.ok(post, check.WhoPath, who).body).Cursor
	later := s.apply(`{"kind":"domain","id":"later"}`)
	elsewhere.ok(post, check.WhoPath, plus(who, "min_version", later))
	elsewhere.refused(post, check.WhoPath, next(who, unpinned), 409, problem.Conflict)

	for _, body := range []string{
		``, `[]`, `{"operation":"x"}`, `{"target":{"project_id":"web"}}`, next(who, "junk"), next(who, firstTargets.Cursor), plus(who, "extra", "1"),
		strings.Replace(who, `:1`, `:0`, 1), plus(next(who, firstUsers.Cursor), "min_version", written),
	} {
		helpdesk.refused(post, check.WhoPath, body, 400, problem.BadRequest)
	}
	for _, project := range []string{"lab", "no-such"} {
		helpdesk.refused(post, check.WhoPath, strings.Replace(who, "web", project, 1), 403, problem.OutOfRange)
	}
	portal.refused(post, check.WhoPath, who, 403, problem.NotPermitted)
	byName := `{"subject":{"sub":"ada"},"operation":"` + list + `"}`
	portal.refused(post, check.WherePath, byName, 403, problem.NotPermitted)
	contains(t, helpdesk.ok(post, check.WherePath, byName).body, `"targets":[{"target":"domain:acme","via":["role:admin@system"]},{"target":"project:billing"`)

	// A user who is disabled between pages has no listing, and not a shorter one.
	ofMara := fmt.Sprintf(`{"subject":{"sub":"mara"},"operation":%q,"limit":1}`, list)
	ofMara = next(ofMara, parse[check.WhereReply](helpdesk.ok(post, check.WherePath, ofMara).body).Cursor)
	s.apply(`{"kind":"user","id":"mara","domain_id":"acme","enabled":false}`)
	helpdesk.refused(post, check.WherePath, ofMara, 409, problem.Conflict)

	// A revocation does not wait for the listing to end.
	s.apply(`{"kind":"revocation","jti":"t1","expires_at":"2099-01-01T00:00:00Z"}`)
	contains(t, portal.ok(post, check.WherePath, next(where, firstTargets.Cursor)).body, `{"targets":[],"reason":"credential_invalid","version"`)

	contains(t, s.log("audit"), `"event":"who","caller":"spiffe://corbel.local/helpdesk","targets":["project:web"],"operation":"`+list+`","listed":1`,
		`"event":"where","caller":"spiffe://corbel.local/helpdesk","subject":"ada"`)
	contains(t, s.log("decisions"), `"caller":"spiffe://corbel.local/portal","subject":"ada","listing":"where"`, `"subject":"rhea","basis":"inspected","listing":"who"`)
	s.stop() // with versions still held
}

// More candidates fail than one page may look at, so it ends empty, and says that it is not the last.
func TestAListingGoesOnPastAnEmptyPage(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	var records []string
	for i := range explain.MaxExamined + 300 {
		records = append(records, fmt.Sprintf(`{"kind":"user","id":"a%05d","domain_id":"acme"}{"kind":"grant","actor":"user:a%05[1]d","role_id":"reader","target":"project:web"}`, i))
	}
	s.apply(append(records, `{"kind":"grant","actor":"user:a10002","role_id":"member","target":"project:web"}`)...)
	first := parse[check.WhoReply](s.as("/corbel/operator/ops").ok(post, check.WhoPath, `{"target":{"project_id":"web"},"operation":"`+remove+`"}`).body)
	if len(first.Users) > 0 || first.Cursor == "" {
		t.Errorf("the first page is %+v", first)
	}
	if cursor := string(testkit.Must(base64.RawURLEncoding.DecodeString(first.Cursor))); strings.Contains(cursor, "a09999") {
		t.Errorf("the cursor names a user who was denied: %s", cursor)
	}
	if got := s.run("", "who", "project:web", remove); strings.Count(got, "\n") != 5 || !strings.Contains(got, "a10002") {
		t.Errorf("got\n%s", got)
	}
}
