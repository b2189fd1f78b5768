package e2e

import (
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// headed adds a visitor's headers to each request.
type headed http.Header

func (h headed) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, h)
	return visits.Transport.RoundTrip(r)
}

// connect returns a session of the official SDK's client.
func (v visitor) connect() (*mcp.ClientSession, error) {
	transport := &mcp.StreamableClientTransport{Endpoint: "http://" + v.at.public + "/mcp", HTTPClient: &http.Client{Transport: headed(v.header)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(v.t.Context(), transport, nil)
	if err == nil {
		v.t.Cleanup(func() { session.Close() })
	}
	return session, err
}

// useTool calls a tool, and returns its result, which must be an error just if T is a problem.
func useTool[T any](t *testing.T, session *mcp.ClientSession, name, arguments string) T {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: stdjson.RawMessage(arguments)})
	testkit.OK(t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != (reflect.TypeFor[T]() == reflect.TypeFor[problem.Problem]()) {
		t.Fatalf("%s %s: %s", name, arguments, text)
	}
	return parse[T](text)
}

type toolPage[T any] struct {
	Items      []T    `json:"items"`
	NextCursor string `json:"nextCursor"`
}

func TestARealMCPClientManagesAWorkspace(t *testing.T) {
	t.Parallel()
	s := serveTenants(t)
	if _, err := s.anonymous().connect(); err == nil {
		t.Error("a client with no credential connected")
	}
	contains(t, s.anonymous().rpc("tools/list", "{}").header.Get("WWW-Authenticate"), "/.well-known/oauth-protected-resource/mcp")
	lacks(t, "the challenge for no token", s.anonymous().rpc("ping", "{}").header.Get("WWW-Authenticate"), "error=")
	contains(t, s.holderOf("spent").rpc("ping", "{}").header.Get("WWW-Authenticate"), `error="invalid_token"`)
	ben := s.person("ben")
	ana, guest := testkit.Must(s.person("ana").connect()), testkit.Must(ben.connect())

	same(t, "the tools may change", ana.InitializeResult().Capabilities.Tools.ListChanged, false)
	var tools []string
	for tool, err := range ana.Tools(t.Context(), nil) {
		testkit.OK(t, err)
		tools = append(tools, tool.Name)
		same(t, tool.Name+" is marked read-only, and writes", tool.Annotations.ReadOnlyHint && matrixRows[tool.Name].writes, false)
	}
	for name, row := range matrixRows {
		same(t, name+" is a tool", slices.Contains(tools, name), !row.operator)
	}

	useTool[tenant.Founded](t, ana, "create_workspace", `{"name":"First"}`)
	useTool[tenant.Founded](t, ana, "create_workspace", `{"name":"Acme"}`)
	inAcme := func(arguments string) string { return plus(arguments, "workspace", `"acme"`) }
	same(t, "the new name", useTool[tenant.Workspace](t, ana, "update_workspace", inAcme(`{"name":"Acme Ltd"}`)).Name, "Acme Ltd")
	invite := useTool[tenant.IssuedInvite](t, ana, "create_invite", inAcme(roleOf(iam.Viewer)))
	useTool[tenant.Joined](t, guest, "accept_invite", tokenOf(invite))
	useTool[tenant.Member](t, ana, "set_member_role", inAcme(fmt.Sprintf(`{"subject":%q,"role":"member"}`, ben.subject)))
	ben.is("acme member")
	first := useTool[toolPage[tenant.Member]](t, guest, "list_members", `{"limit":1}`)
	rest := useTool[toolPage[tenant.Member]](t, guest, "list_members", fmt.Sprintf(`{"cursor":%q}`, first.NextCursor))
	same(t, "two pages", fmt.Sprint(len(first.Items), len(rest.Items), first.Items[0] != rest.Items[0], rest.NextCursor), "1 1 true")
	same(t, "a bad argument", useTool[problem.Problem](t, ana, "create_invite", roleOf("owner")).Code, problem.BadRequest)

	// A session outlives no credential.
	key := useTool[tenant.IssuedKey](t, guest, "create_key", `{}`)
	agent := testkit.Must(s.holderOf(key.APIKey).connect())
	same(t, "the agent's workspace", useTool[tenant.Workspace](t, agent, "get_workspace", `{}`).ID, "acme")
	useTool[route.None](t, ana, "remove_member", inAcme(fmt.Sprintf(`{"subject":%q}`, ben.subject)))
	if _, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_workspace"}); err == nil {
		t.Error("a removed member's key still calls tools")
	}

	useTool[route.None](t, ana, "delete_workspace", `{"workspace":"acme"}`)
	same(t, "workspaces left", len(useTool[toolPage[tenant.Membership]](t, ana, "list_workspaces", `{}`).Items), 1)
}

func TestTheDocumentsDescribeEveryOperation(t *testing.T) {
	t.Parallel()
	anyone := serve(t).anonymous()
	document, page := anyone.ok("GET /openapi.json", "").body, anyone.ok("GET /docs", "").body
	described := parse[struct {
		Paths map[string]map[string]struct {
			ID string `json:"operationId"`
		} `json:"paths"`
		Components struct {
			Schemas map[string]jsontext.Value `json:"schemas"`
		} `json:"components"`
	}](document)
	for _, o := range tenantapi.Operations {
		same(t, o.Route, described.Paths[o.Path][strings.ToLower(o.Method)].ID, o.Name)
		contains(t, page, `id="`+o.Name+`"`)
	}
	for _, reference := range regexp.MustCompile(`"#/components/schemas/([^"]*)"`).FindAllStringSubmatch(document, -1) {
		same(t, reference[0]+" is defined", described.Components.Schemas[reference[1]] != nil, true)
	}
}
