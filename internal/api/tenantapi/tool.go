package tenantapi

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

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

// shortFile takes up to maxToolFileBytes.
type shortFile struct{ text []byte }

func (f *shortFile) Write(p []byte) (int, error) {
	if f.text = append(f.text, p...); len(f.text) > maxToolFileBytes {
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
		var file shortFile
		if err := typed.Write(&file); err != nil {
			return by, nil, err
		}
		out = toolFile{typed.Name, string(file.text)}
	}
	reply, err = json.Marshal(out)
	return by, reply, err
}
