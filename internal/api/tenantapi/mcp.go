package tenantapi

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

const (
	mcpPath = "/mcp"
	// metadataPath is that of RFC 9728.
	metadataPath = "/.well-known/oauth-protected-resource"
	// workspaceArgument selects the workspace of one call, since an agent cannot set headers.
	workspaceArgument = "workspace"
	// apiVersion is that of the operations, as MCP and OpenAPI state it.
	apiVersion = "1"
)

const instructions = `Each tool acts in one workspace: the one in its "workspace" argument, or else your default. ` +
	`get_me lists yours. A list that has a nextCursor goes on: pass that as "cursor".`

type credentialsKey struct{}

func (s *Server) registerMCP(public route.Mux) {
	server := mcp.NewServer(&mcp.Implementation{Name: "corbel", Title: "Corbel", Version: apiVersion}, &mcp.ServerOptions{Instructions: instructions})
	for _, o := range s.offered() {
		if !o.ForOperator() {
			server.AddTool(o.tool(), s.toolHandler(o))
		}
	}
	// With no sessions, any voter takes any call, and each is authenticated by itself. The
	// SDK's test of Host would turn away a proxy on loopback; that of Origin does its job.
	transport := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true})
	handle := func(c *route.Call) error {
		if origin := c.R.Header.Get("Origin"); origin != "" && !s.trusts(origin) {
			return problem.New(problem.NotPermitted, "pages of this origin may not call: the operator names those that may in --cors-origins")
		}
		if _, err := s.bearer(c); err != nil {
			return s.explain(c.W, mcpPath, err)
		}
		credentials, _ := s.credentials(c.R) // they have just been read
		transport.ServeHTTP(c.W, c.R.WithContext(context.WithValue(c.R.Context(), credentialsKey{}, credentials)))
		return nil
	}
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		public.Route(method+" "+mcpPath, handle)
	}
	for _, resource := range []string{"", mcpPath} {
		metadata := oauthex.ProtectedResourceMetadata{
			Resource: s.URL + resource, ResourceName: "Corbel", ResourceDocumentation: s.URL + docsPath, BearerMethodsSupported: []string{"header"},
		}
		if provider := s.Tenants.Provider; provider != nil {
			metadata.AuthorizationServers = []string{provider.Issuer}
		}
		public.Handle(metadataPath+resource, auth.ProtectedResourceMetadataHandler(&metadata))
	}
}

func (o *Operation) tool() *mcp.Tool {
	schema := *requests()[o]
	if schema.Properties = maps.Clone(schema.Properties); o.Selects() {
		schema.Properties[workspaceArgument] = &huma.Schema{Type: huma.TypeString, Description: "The id of the workspace to act in."}
	}
	return &mcp.Tool{
		Name: o.Name, Description: o.Summary + " For: " + o.Who() + ".", InputSchema: &schema,
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint: !o.Writes(), OpenWorldHint: new(false),
			DestructiveHint: new(o.Writes() && o.Status != http.StatusCreated && o.Status != http.StatusAccepted),
		},
	}
}

// toolHandler returns a refusal as a tool's error, so that the model reads it.
func (s *Server) toolHandler(o *Operation) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := &mcp.CallToolResult{Meta: mcp.Meta{}}
		by, reply, err := s.callTool(ctx, o, request.Params.Arguments)
		if err != nil {
			result.IsError, reply = true, problem.From(err, s.Log).JSON()
		}
		result.StructuredContent, result.Content = stdjson.RawMessage(reply), []mcp.Content{&mcp.TextContent{Text: string(reply)}}
		if by == nil || by.Workspace == nil {
			return result, nil
		}
		if result.Meta["corbel/workspace"] = by.Workspace.ID; by.Version.Assignment != nil {
			result.Meta["corbel/version"] = by.Version
		}
		if by.Stale && err == nil && o.Selects() {
			result.Content = append(result.Content, &mcp.TextContent{Text: fmt.Sprintf("The selected workspace is not one of yours. This is the answer for %q.", by.Workspace.ID)})
		}
		return result, nil
	}
}

// toolPage is a page of a list, since a tool's result is an object.
type toolPage struct {
	Items      listing `json:"items"`
	NextCursor string  `json:"nextCursor,omitzero"`
}

// maxToolFileBytes bounds a file in a tool's result.
const maxToolFileBytes = 1 << 20

// toolFile is a download.
type toolFile struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func (f *toolFile) Write(p []byte) (int, error) {
	if f.Text += string(p); len(f.Text) > maxToolFileBytes {
		return 0, problem.Newf(problem.TooLarge, "the file is over %d bytes, which is the limit for a tool: page through its list, or download it over HTTP", maxToolFileBytes)
	}
	return len(p), nil
}

func (s *Server) callTool(ctx context.Context, o *Operation, encoded []byte) (by *tenant.Principal, reply []byte, err error) {
	credentials, ok := ctx.Value(credentialsKey{}).(tenant.Credentials)
	if !ok {
		return nil, nil, errors.New("a tool was called with no credentials")
	}
	var arguments map[string]jsontext.Value
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &arguments)
	}
	if selected, given := arguments[workspaceArgument]; given && o.Selects() {
		var id string
		err = json.Unmarshal(selected, &id)
		credentials.Selected = cmp.Or(id, credentials.Selected)
		delete(arguments, workspaceArgument)
	}
	if err != nil {
		return nil, nil, problem.New(problem.BadRequest, "the arguments must be an object, with each field once, and workspace a string")
	}
	if by, err = s.Tenants.Authenticate(ctx, credentials); err != nil {
		return nil, nil, err
	}
	request, err := json.Marshal(arguments)
	if err := cmp.Or(err, o.authorize(s.Services, by)); err != nil {
		return by, nil, err
	}
	out, err := o.serve(ctx, s.Services, by, request)
	if err != nil {
		return by, nil, err
	}
	switch typed := out.(type) {
	case listing:
		out = toolPage{typed, route.Cursor(typed.After())}
	case route.Download:
		file := &toolFile{Name: typed.Name}
		if out, err = file, typed.Write(file); err != nil {
			return by, nil, err
		}
	}
	reply, err = json.Marshal(out)
	return by, reply, err
}
