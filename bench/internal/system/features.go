package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/client"
)

// How a job grows with the state.
const flat, linear = 1, 10

// The interfaces.
const (
	byHTTP1, byHTTP2, byGo, byProxy, byAuthZEN = "HTTP/1.1", "HTTP/2", "Go client", "forward-auth", "AuthZEN"
	byMCP, byCLI, byConsole                    = "MCP", "CLI", "console"
)

const allowed = `"allowed":true`

// Features lists what to time, in the order in which it must be done.
func (s *Shaped) Features() []Feature {
	return slices.Concat(s.loads(), s.interfaces(), s.checks(), s.listings(), s.workspace(), s.writes(), s.removals())
}

func repeated(name, by string, job float64, do step) Feature {
	return Feature{Name: name, Interface: by, Job: job, do: do}
}

func once(name, by string, do step) Feature {
	return Feature{Name: name, Interface: by, Job: linear, Once: true, do: do}
}

func (s *Shaped) loads() (features []Feature) {
	for _, p := range []struct {
		name  string
		write checkapi.Part
	}{
		{"the operations", s.Registry()}, {"the crowd", s.Crowd()}, {"the roles", s.Roles()}, {"the teams", s.Teamwork()},
		{"the holder's grants", s.Holdings()}, {"the doomed domain", s.Doomed()},
		{"the workspace", func(w io.Writer) (int, error) { return s.Tenancy().Write(w, s.issuer) }},
	} {
		path := s.path(".jsonl")
		f := once("Apply "+p.name, byCLI, s.cli("apply", path).has(1, `"version"`))
		f.prepare = func(context.Context) error {
			file, err := os.Create(path)
			if err != nil {
				return err
			}
			_, err = p.write(file)
			return errors.Join(err, file.Close())
		}
		features = append(features, f)
	}
	restart := once("Stop, and start again", byCLI, func(ctx context.Context) error {
		_, _, err := s.Restart(ctx)
		return err
	})
	restart.prepare = s.awaitIdle
	export := once("Export", byCLI, s.cli("export").has(2*s.Users+s.Teams(), `"kind":"membership"`))
	export.prepare = s.enter
	return append(features, restart, export)
}

func (s *Shaped) workspaceID() string { return s.Tenancy().Person(s.issuer, 0).Workspace }

// enter gets a key and a session for the workspace.
func (s *Shaped) enter(ctx context.Context) error {
	tenant, err := checkapi.NewTenant(ctx, s.public, s.internalToken, s.workspaceID(), 1)
	if err != nil {
		return err
	}
	line, err := s.signIn(ctx, s.workspaceID())
	s.key, s.cookie = tenant.Key, strings.TrimPrefix(line, "Cookie: ")
	return err
}

func question(operation, project string) string {
	return fmt.Sprintf(`"target":{"project_id":%q},"operations":[%q]`, project, operation)
}

func (s *Shaped) check(user, operation, project string) step {
	return s.http1.call("POST /v4/authz/check", fmt.Sprintf(`{"subject":{"credential":%q},%s}`, s.tokens[user], question(operation, project))).has(1, allowed)
}

func (s *Shaped) explain(user, operation, project string) step {
	return s.admin.call("POST /v4/authz/inspect", fmt.Sprintf(`{"subject":{"sub":%q},%s}`, user, question(operation, project))).has(1, allowed)
}

func (s *Shaped) page(path string) output {
	return func(ctx context.Context) ([]byte, error) {
		return s.web.send(ctx, "GET /console"+path, "", "Cookie", s.cookie)
	}
}

// batch returns a feature for each interface that can ask about many projects at once.
func (s *Shaped) batch(name string, job float64, user string, projects []string) []Feature {
	checks, evaluations, questions := make([]string, len(projects)), make([]string, len(projects)), make([]client.Question, len(projects))
	for i, id := range projects {
		checks[i], evaluations[i] = "{"+question(checkapi.Read, id)+"}", fmt.Sprintf(`{"resource":{"type":"project","id":%q}}`, id)
		questions[i] = client.Question{Target: client.Project(id), Operation: checkapi.Read}
	}
	token := s.tokens[user]
	body := fmt.Sprintf(`{"subject":{"credential":%q},"checks":[%s]}`, token, strings.Join(checks, ","))
	evaluation := fmt.Sprintf(`{"subject":{"type":"user","id":%q,"properties":{"credential":%q}},"action":{"name":%q},"evaluations":[%s]}`,
		user, token, checkapi.Read, strings.Join(evaluations, ","))
	return []Feature{
		repeated(name, byHTTP1, job, s.http1.call("POST /v4/authz/check", body).has(len(projects), allowed)),
		repeated(name, byHTTP2, job, s.http2.call("POST /v4/authz/check", body).has(len(projects), allowed)),
		repeated(name, byGo, job, func(ctx context.Context) error {
			decisions, err := s.client.Batch(ctx, client.Token(token), questions)
			for _, d := range decisions {
				err = errors.Join(err, d.Err())
			}
			return err
		}),
		repeated(name, byAuthZEN, job, s.http1.call("POST /access/v1/evaluations", evaluation).has(len(projects), `"decision":true`)),
	}
}

// interfaces asks the same through each.
func (s *Shaped) interfaces() []Feature {
	const single, explained = "Check one of the crowd", "Explain one of the crowd"
	user, estate := s.ID("user", 0), make([]string, s.Users/100)
	for n := range estate {
		estate[n] = s.ID("project", n*s.Estate()/len(estate))
	}
	target := "project:" + checkapi.Commons
	return slices.Concat(s.batch(single, flat, user, []string{checkapi.Commons}), []Feature{
		repeated(single, byProxy, flat, s.http1.call("GET /v4/authz/forward-auth?operation="+checkapi.Read+"&target="+target, "", "X-Auth-Token", s.tokens[user]).has(1, allowed)),
		repeated(single, byCLI, flat, s.cli("check", "--json", user, target, checkapi.Read).has(1, allowed)),
		repeated(explained, byHTTP1, flat, s.explain(user, checkapi.Read, checkapi.Commons)),
		repeated(explained, byCLI, flat, s.cli("explain", "--json", user, target, checkapi.Read).has(1, allowed)),
		repeated(explained, byConsole, flat, s.page("/operator/explorer?what="+checkapi.Read+"&where="+target+"&who="+user).has(1, "Allowed")),
	}, s.batch("Check a batch of the holder's projects", linear, checkapi.Holder, estate))
}

// checks asks about each shape. A reply lists every effective role, and each of a user's groups can hold a grant.
func (s *Shaped) checks() (features []Feature) {
	for _, c := range []struct {
		name, user, operation, project string
		job                            float64
	}{
		{"the holder", checkapi.Holder, checkapi.Read, s.ID("project", 0), flat},
		{"the joiner", checkapi.Joiner, checkapi.Read, checkapi.Hall, linear},
		{"the chain", checkapi.Diver, checkapi.Deep, checkapi.Home, linear},
		{"the fan", checkapi.Spreader, checkapi.Wide, checkapi.Home, linear},
	} {
		form := url.Values{
			"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token": {s.tokens[c.user]},
			"subject_token_type": {"urn:ietf:params:oauth:token-type:access_token"}, "audience": {"wide"},
		}
		exchange := s.web.call("POST /v4/oauth2/token", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
		features = append(features,
			repeated("Check "+c.name, byHTTP1, c.job, s.check(c.user, c.operation, c.project)),
			repeated("Explain "+c.name, byHTTP1, c.job, s.explain(c.user, c.operation, c.project)),
			repeated("Exchange a token of "+c.name, byHTTP1, flat, exchange.has(1, `"access_token":`)))
	}
	return features
}

func (s *Shaped) listings() []Feature {
	who := func(project, operation string, users int) step {
		return s.cli("who", "--json", "project:"+project, operation).has(users, `"via"`)
	}
	where := func(user string) step { return s.cli("where", "--json", user, checkapi.Read).has(s.Estate(), `"via"`) }
	records := func(query string, count int) step { return s.admin.call("GET /v4/"+query, "").has(count, `"kind"`) }
	first := fmt.Sprintf(`{"target":{"project_id":%q},"operation":%q}`, checkapi.Commons, checkapi.Read)
	return []Feature{
		once("Who: the crowd", byCLI, who(checkapi.Commons, checkapi.Read, s.Users)),
		once("Who: the teams", byCLI, who(checkapi.Hall, checkapi.Read, s.Users+1)),
		once("Who: a user for each role of the chain", byCLI, who(checkapi.Ladder, checkapi.Deep, s.Chain())),
		once("Where: the holder", byCLI, where(checkapi.Holder)),
		once("Where: the overseer", byCLI, where(checkapi.Overseer)),
		repeated("Who: a page of the crowd", byHTTP1, flat, s.admin.call("POST /v4/authz/who", first).has(100, `"via"`)),
		repeated("List a page of the crowd", byHTTP1, flat, records("memberships?group_id=crowd", 100)),
		repeated("List the holder's grants on a project", byHTTP1, flat, records("grants?actor=user:"+checkapi.Holder+"&target=project:"+s.ID("project", 0), 1)),
		repeated("Find a user by name, which reads all", byHTTP1, linear, records("users?name=user-1", 1)),
	}
}

func (s *Shaped) workspace() []Feature {
	const authorize, list, operation = "Authorize in the workspace", "List a page of members", "corbel:runs:read"
	api := func(route, body string) output {
		return func(ctx context.Context) ([]byte, error) {
			return s.web.send(ctx, route, body, "Authorization", "Bearer "+s.key, "Accept", "application/json, text/event-stream")
		}
	}
	tool := func(name, arguments string) output {
		return api("POST /mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, arguments))
	}
	operations, member := fmt.Sprintf(`{"operations":[%q]}`, operation), s.Tenancy().Person(s.issuer, 1).ID
	setRole := func(role string) step {
		return api("PATCH /members/"+member, fmt.Sprintf(`{"role":%q}`, role)).has(1, role)
	}
	return []Feature{
		repeated(authorize, byHTTP1, flat, api("POST /authorize", operations).has(1, allowed)),
		repeated(authorize, byMCP, flat, tool("authorize", operations).has(1, allowed)),
		repeated(authorize, byCLI, flat, s.run("authorize", "--json", operation).has(1, allowed)),
		repeated(list, byHTTP1, flat, api("GET /members?limit=50", "").has(consoleRows, `"subject":`)),
		repeated(list, byMCP, flat, tool("list_members", `{"limit":50}`).has(consoleRows, `"subject":`)),
		repeated(list, byCLI, flat, s.run("members", "list", "--json", "--limit", "50").has(consoleRows, `"subject":`)),
		repeated(list, byConsole, flat, s.page("/w/"+s.workspaceID()+"/members").has(consoleRows, `name="subject"`)),
		repeated("Make a member an admin, and undo it", byHTTP1, flat, inTurn(setRole("admin"), setRole("member"))),
	}
}

// write applies one record, which lacks its closing brace.
func (s *Shaped) write(query, record string) output {
	return s.admin.call("POST /v4/apply"+query, record+"}", "Content-Type", "application/jsonl")
}

func (s *Shaped) remove(record string, deleted int) step {
	return s.write("", record+`,"delete":true`).has(1, fmt.Sprintf(`"deleted":%d,`, deleted))
}

// writes adds one small thing beside each shape.
func (s *Shaped) writes() []Feature {
	const role, operation = `{"kind":"role","id":"new","name":"new","implies":["reader"]`, `{"kind":"operation","name":"s0:r0:new"`
	add := func(name, record string) Feature {
		return repeated("Add and delete "+name, byHTTP1, flat, inTurn(s.write("", record).has(1, `"created":1,`), s.remove(record, 1)))
	}
	last := fmt.Sprintf(`{"kind":"role","id":%q,"name":"last","permissions":[%q`, s.ID("link", s.Chain()-1), checkapi.Deep)
	change := func(more string) step {
		return inTurn(s.write("", last+more+"]").has(1, `"updated":1,`), s.check(checkapi.Diver, checkapi.Deep, checkapi.Home))
	}
	anyRole := add("an operation, which any role may come to permit", operation)
	anyRole.Job = linear
	return []Feature{
		add("a member of the crowd", `{"kind":"membership","group_id":"crowd","user_id":"diver"`),
		add("a group of the joiner's", `{"kind":"membership","group_id":"crowd","user_id":"joiner"`),
		add("a grant of the holder's", `{"kind":"grant","actor":"user:holder","role_id":"reader","target":"project:hall"`),
		add("a role", role),
		anyRole,
		repeated("Change the chain's last role and check its first, twice", byHTTP1, linear, inTurn(change(`,"*:*:list"`), change(""))),
		repeated("Dry run of a change to the chain's last role", byHTTP1, linear, s.write("?dry_run=true", last+`,"wide:*:*"]`).has(1, fmt.Sprintf(`"access":{"count":%d,`, s.Chain()))),
		repeated("Dry run of a new operation, which reads every grant", byHTTP1, linear, s.write("?dry_run=true", operation).has(1, `"access":{"count":6,`)),
	}
}

func (s *Shaped) removals() []Feature {
	remove := func(name, kind, id string, deleted int) Feature {
		return once("Delete "+name, byHTTP1, s.remove(fmt.Sprintf(`{"kind":%q,"id":%q`, kind, id), deleted))
	}
	return []Feature{
		remove("the doomed domain", "domain", "doomed", 1+s.Users/100+s.Users/10+s.Users),
		remove("the crowd's group", "group", "crowd", 2+s.Users),
		remove("the holder", "user", checkapi.Holder, 1+s.Estate()),
		remove("the joiner", "user", checkapi.Joiner, 1+s.Teams()),
		remove("the role that implies the fan", "role", "fan", 2),
		remove("the role that the teams hold", "role", "reader", 2+s.Teams()),
		// Each member has a grant and a tenure, as has the operator; the key has a user and a grant.
		remove("the workspace", "domain", s.workspaceID(), 1+2*(s.Tenancy().Members+1)+2+1),
	}
}
