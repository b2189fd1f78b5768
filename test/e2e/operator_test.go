package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	get = http.MethodGet
	put = http.MethodPut
	del = http.MethodDelete
)

var operatorRoutes = [][3]string{
	{post, api.ApplyPath, `{"kind":"domain","id":"new"}`}, {post, api.ApplyPath + "?dry_run=true", ""}, {get, api.ExportPath},
	{get, "/v4/grants"}, {get, "/v4/users/ada"}, {put, "/v4/domains", `{"id":"new"}`}, {del, "/v4/domains/new"},
	{get, "/v4/node"}, {put, "/v4/node/index", `{"enabled":true}`}, {get, "/debug/pprof/heap"},
	{get, api.BackupPath}, {get, api.ClusterPath}, {post, api.RotateKeyPath}, {post, api.RetireCAPath},
	{post, api.RotateCAPath}, {post, api.ClusterPath, `{"action":"remove","node":"x"}`}, {post, api.SVIDsPath, `{}`},
}

func TestTheEvaluatorGuardsTheOperatorAPI(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	s.apply(`{"kind":"caller","spiffe_id":"spiffe://corbel.local/as-ada","user_id":"ada"}`,
		`{"kind":"caller","spiffe_id":"spiffe://corbel.local/corbel/storage/*","user_id":"corbel-operator"}`,
		`{"kind":"caller","spiffe_id":"spiffe://corbel.local/corbel/operator/fired","enabled":false}`)
	for path, code := range map[string]problem.Code{
		"/stranger": problem.CallerUnknown, "/corbel/operator/fired": problem.CallerUnknown, "/service/nova": problem.NotPermitted,
		"/as-ada":                     problem.NotPermitted, // the cloud's admin holds *:*:*, which is not Corbel's
		"/corbel/storage/learner/one": problem.NotPermitted, "/corbel/storage/voter/other": problem.NotPermitted,
	} {
		dir := s.issue(path)
		for _, c := range []*client{s.with(dir), s.onSocket(dir)} {
			for _, route := range operatorRoutes {
				c.refused(route[0], route[1], route[2], 403, code)
			}
		}
	}
	own := filepath.Join(s.dir, "svid")
	s.with(own).refused(get, api.ExportPath, "", 403, problem.NotPermitted)

	// A broad record shuts out neither operators nor the node on its own socket.
	s.apply(`{"kind":"caller","spiffe_id":"spiffe://corbel.local/*","enabled":false}`)
	for _, c := range []*client{s.onSocket(own), s.as("/corbel/operator/ops")} {
		for _, route := range operatorRoutes[:len(operatorRoutes)-3] {
			c.ok(route[0], route[1], route[2])
		}
		c.ok(post, check.InspectPath, `{"subject":{"sub":"ada"},"target":{"system":"all"}}`)
	}

	ada := s.as("/as-ada")
	s.apply(`{"kind":"grant","actor":"user:ada","permission":"corbel:state:read","target":"system"}`)
	ada.ok(get, api.ExportPath, "")
	ada.refused(put, "/v4/domains", `{"id":"new"}`, 403, problem.NotPermitted)
	s.apply(`{"kind":"grant","actor":"user:ada","role_id":"corbel-operator","target":"system"}`)
	version := ada.ok(put, "/v4/domains", `{"id":"hers"}`).header.Get(route.VersionHeader)
	s.apply(`{"kind":"user","id":"ada","domain_id":"default","enabled":false}`)
	ada.refused(get, api.ExportPath, "", 403, problem.NotPermitted)
	contains(t, s.log("audit"), `"event":"refused","caller":"spiffe://corbel.local/stranger"`,
		`"user":"ada","created":1,"updated":0,"deleted":0,"unchanged":0,"changes":[{"after":{"kind":"domain","id":"hers","enabled":true}}]`,
		`"user":"ada","created":1,"updated":0,"deleted":0,"unchanged":0,"version":`+version, `"event":"svid.issued"`, `"event":"export"`)
}

// pages follows a listing to its end.
func (c *client) pages(path string) (records []string, pages int) {
	for ; path != ""; pages++ {
		r := c.ok(get, path, "")
		for _, record := range parse[[]iam.Change](r.body) {
			records = append(records, line(record.Record))
		}
		path, _, _ = strings.Cut(strings.TrimPrefix(r.header.Get("Link"), "<"), `>; rel="next"`)
	}
	return records, pages
}

func TestGrantsAreListedByActorAndByTarget(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	var records, byActor, byTarget []string
	for i := range 25 {
		id := fmt.Sprintf("x/%02d", i)
		byActor = append(byActor, fmt.Sprintf(`{"kind":"grant","actor":"user:u","role_id":"reader","target":"project:%s","reach":"self"}`, id))
		byTarget = append(byTarget, fmt.Sprintf(`{"kind":"grant","actor":"user:%s","role_id":"member","target":"project:lab","reach":"below"}`, id))
		records = append(records, fmt.Sprintf(`{"kind":"project","id":%q,"domain_id":"acme"} {"kind":"user","id":%[1]q,"domain_id":"acme"}`, id))
	}
	s.apply(slices.Concat(records, byActor, byTarget, []string{`{"kind":"user","id":"u","domain_id":"acme"}`})...)
	ops := s.as("/corbel/operator/ops")
	for query, want := range map[string][]string{
		"actor=user:u": byActor, "target=project:lab": byTarget, "actor=user:u&target=project:x/07": byActor[7:8],
		"target=project:lab&role_id=reader": nil, "actor=group:u": nil,
	} {
		if got, pages := ops.pages("/v4/grants?limit=5&" + query); !slices.Equal(got, want) || pages != max(1, len(want)/5) {
			t.Errorf("%s: got %d pages of %q", query, pages, got)
		}
	}
	if got, _ := ops.pages("/v4/grants?target=system&limit=1"); len(got) != 3 {
		t.Errorf("on the system: %q", got)
	}
	for _, query := range []string{"actor=u", "target=", "limit=0", "limit=1001", "cursor=!", "cursor=QQ", "actr=user:u", "actor=user:u&actor=user:v"} {
		ops.refused(get, "/v4/grants?"+query, "", 400, problem.BadRequest)
	}
}

func TestEveryKindOverHTTP(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	ops := s.as("/corbel/operator/ops")
	issuer := testkit.NewIssuer("https://other.example/realms/x")
	for record, identity := range map[string]string{
		`{"kind":"domain","id":"d/1","enabled":false}`:                                                                            "/d%2F1",
		`{"kind":"project","id":"p","domain_id":"acme","parent_id":"web","enabled":true}`:                                         "/p",
		`{"kind":"user","id":"u","name":"Ünal","domain_id":"acme","enabled":true}`:                                                "/u",
		`{"kind":"group","id":"g","domain_id":"acme"}`:                                                                            "/g",
		`{"kind":"membership","group_id":"web-team","user_id":"ada","expires_at":"2099-01-01T00:00:00Z"}`:                         "?group_id=web-team&user_id=ada",
		`{"kind":"operation","name":"a:b:c","aliases":["abc"],"privileged":true}`:                                                 "/a:b:c",
		`{"kind":"role","id":"r","name":"dev","domain_id":"acme","implies":["member"]}`:                                           "/r",
		`{"kind":"grant","actor":"user:ada","permission":"a:*:c","target":"system","reach":"below"}`:                              "?actor=user:ada&permission=a:*:c&target=system",
		`{"kind":"service_grant","id":"s","user_id":"ada","grantee":"spiffe://td/heat","project_id":"web","role_ids":["reader"]}`: "/s",
		`{"kind":"caller","spiffe_id":"spiffe://td/x/*","class":"core","targets":["system"],"enabled":true}`:                      "/" + url.PathEscape("spiffe://td/x/*"),
		line(issuer.Record()): "/" + url.PathEscape(issuer.Iss),
	} {
		change := parse[iam.Change](record)
		testkit.OK(t, change.Normalize())
		path := api.CollectionPath(change.Record.Kind())
		write := func(method, path, body string) operator.Result {
			return parse[operator.Result](ops.ok(method, path, body).body)
		}
		listed := func() bool {
			records, _ := ops.pages(path)
			return slices.Contains(records, line(change.Record))
		}
		if trial := write(put, path+"?dry_run", record); trial.Created != 1 || len(trial.Changes) != 1 || listed() {
			t.Errorf("dry run of %s: %+v", record, trial)
		}
		first, again := write(put, path, record), write(put, path, record)
		if first.Created != 1 || again.Unchanged != 1 || fmt.Sprint(first.Version) != fmt.Sprint(again.Version) || !listed() {
			t.Errorf("writing %s twice: %+v, %+v", record, first, again)
		}
		if identity[0] == '/' {
			contains(t, ops.ok(get, path+identity, "").body, line(change.Record))
		}
		if first, again := write(del, path+identity, ""), write(del, path+identity, ""); first.Deleted != 1 || again.Unchanged != 1 || listed() {
			t.Errorf("deleting %s twice: %+v, %+v", record, first, again)
		}
	}
	ops.ok(put, "/v4/revocations", `{"jti":"j","expires_at":"2099-01-01T00:00:00Z"}`)
	ops.refused(del, "/v4/revocations?jti=j", "", 400, problem.BadRequest)
	ops.refused(get, "/v4/users/nobody", "", 404, problem.NotFound)
	ops.refused(del, "/v4/grants?actor=user:ada", "", 400, problem.BadRequest)
	ops.refused(put, "/v4/users", `{"kind":"group","id":"g","domain_id":"acme"}`, 400, problem.BadRequest)
	ops.refused(post, api.ApplyPath+"?dryrun=true", `{"kind":"domain","id":"acme","delete":true}`, 400, problem.BadRequest)
	ops.refused(post, "/v4/users", "", 405, problem.MethodNotAllowed)
	ops.refused(get, "/v4/nothing", "", 404, problem.NotFound)
}

// Each pair of writes is sound alone, and would break a rule together.
func TestRacingWritesKeepTheRules(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	ops := s.as("/corbel/operator/ops")
	const rounds = 30
	var setup []string
	for i := range rounds {
		setup = append(setup, fmt.Sprintf(`{"kind":"project","id":"a%d","domain_id":"acme"} {"kind":"project","id":"b%[1]d","domain_id":"acme"}
			{"kind":"user","id":"u%[1]d","domain_id":"acme"}`, i))
	}
	s.apply(setup...)
	for i := range rounds {
		var racers sync.WaitGroup
		var statuses [4]int
		for n, record := range []string{
			`{"kind":"project","id":"a%d","domain_id":"acme","parent_id":"b%[1]d"}`, `{"kind":"project","id":"b%d","domain_id":"acme","parent_id":"a%[1]d"}`,
			`{"kind":"user","id":"u%d","delete":true}`, `{"kind":"grant","actor":"user:u%d","role_id":"admin","target":"domain:globex"}`,
		} {
			racers.Go(func() { statuses[n] = testkit.Must(ops.try(post, api.ApplyPath, fmt.Sprintf(record, i))).status })
		}
		racers.Wait()
		if statuses[0]+statuses[1] != 200+400 || statuses[2] != 200 {
			t.Errorf("round %d: %v", i, statuses)
		}
	}
	if orphans, _ := ops.pages("/v4/grants?target=domain:globex"); orphans != nil {
		t.Errorf("grants outlived their users: %q", orphans)
	}
}

func TestAnExportRebuildsTheState(t *testing.T) {
	t.Parallel()
	s, _ := example(t)
	s.apply(`{"kind":"user","id":"milo","delete":true}`, `{"kind":"grant","actor":"user:ada","role_id":"corbel-operator","target":"system"}`)
	export := s.run("", "export")
	contains(t, export, `{"kind":"revocation","user_id":"milo"`)
	backwards := slices.Collect(strings.Lines(export))
	slices.Reverse(backwards)
	other := serve(t)
	if empty := other.run("", "export"); empty != "" {
		t.Errorf("a new store exports %s", empty)
	}
	other.apply(backwards...)
	if again := other.run("", "export"); again != export {
		t.Errorf("exported\n%s\nand then\n%s", export, again)
	}
}
