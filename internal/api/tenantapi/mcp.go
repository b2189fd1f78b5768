package tenantapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

const (
	mcpPath = "/mcp"
	// metadataPath is that of RFC 9728.
	metadataPath = "/.well-known/oauth-protected-resource"
	// workspaceArgument selects the workspace of one call, since an agent cannot set headers.
	workspaceArgument = "workspace"
	// apiVersion is that of the operations, as MCP and OpenAPI state it.
	apiVersion = "1"

	maxMCPBytes = 4 << 20
	// maxBatch bounds a batch, which revisions before 2025-06-18 have. All of its calls run, and are held, at once.
	maxBatch = 16
)

const instructions = `Each tool acts in one workspace: the one in its "workspace" argument, or else your default. ` +
	`get_me lists yours. A list that has a nextCursor goes on: pass that as "cursor".`

type credentialsKey struct{}

func (s *Server) registerMCP(public route.Mux) {
	server := mcp.NewServer(&mcp.Implementation{Name: "corbel", Title: "Corbel", Version: apiVersion}, &mcp.ServerOptions{
		// The tools never change, so no client need hold a stream open to hear of it.
		Instructions: instructions, Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities)},
	})
	for _, o := range s.offered() {
		if !o.ForOperator() {
			server.AddTool(o.tool(), s.toolHandler(o))
		}
	}
	// With no sessions, any voter takes any call, and each is authenticated by itself. The
	// SDK's test of Host would turn away a proxy on loopback; that of Origin does its job.
	transport := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: maxMCPBytes})
	handle := func(c *route.Call) error {
		if origin := c.R.Header.Get("Origin"); origin != "" && !s.trusts(origin) {
			return problem.New(problem.NotPermitted, "pages of this origin may not call: the operator names those that may in --cors-origins")
		}
		by, err := s.bearer(c)
		if err != nil {
			return s.explain(c, mcpPath, err)
		}
		body, release, err := s.Uploads.body(c, by, maxMCPBytes)
		defer release()
		if err := cmp.Or(err, checkBatch(body)); err != nil {
			return err
		}
		c.R.Body = io.NopCloser(bytes.NewReader(body))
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

// checkBatch refuses a batch that is too long, or that cannot be counted.
func checkBatch(body []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(body))
	if dec.PeekKind() != '[' {
		return nil
	}
	_, err := dec.ReadToken()
	for messages := 0; err == nil && dec.PeekKind() != ']'; messages++ {
		if messages == maxBatch {
			return problem.Newf(problem.TooLarge, "the batch is over the limit of %d messages", maxBatch)
		}
		err = dec.SkipValue()
	}
	if err != nil {
		return problem.New(problem.BadRequest, iam.ExplainJSON(err).Error())
	}
	return nil
}
