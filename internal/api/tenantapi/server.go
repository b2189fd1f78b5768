package tenantapi

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// The headers of the tenant API.
const (
	WorkspaceHeader = "X-Corbel-Workspace"
	DevHeader       = "X-Corbel-Tenant"
	InternalHeader  = "X-Internal-Token"
)

// Server is the tenant API on one voter.
type Server struct {
	Services
	// URL is where clients reach it.
	URL string
	// Dev lets a request from this machine with no credential be an admin.
	Dev bool
	// Origins are the sites, beside URL, whose pages may call it.
	Origins []string
	Log     *slog.Logger

	// Uploads bounds the large bodies in memory at once.
	Uploads *Uploads
}

// Register adds every operation to the public listener, with MCP and the
// documents that describe both; and the operator's to the internal one too.
func (s *Server) Register(public, internal route.Mux) {
	for _, o := range s.offered() {
		if !o.ForOperator() {
			public.Route(o.Route, s.handler(o, s.bearer))
			continue
		}
		public.Route(o.Route, s.handler(o, func(c *route.Call) (*tenant.Principal, error) {
			return s.Tenants.OperatorByToken(c.R.Context(), c.R.Header.Get(InternalHeader), route.Address(c.R))
		}))
		needs := iam.OpStateRead
		if o.Writes() {
			needs = iam.OpStateWrite
		}
		internal.Route(o.Method+" "+o.OperatorPath(), s.handler(o, func(c *route.Call) (*tenant.Principal, error) {
			return s.Tenants.OperatorBySVID(c.R.Context(), c.By, needs)
		}))
	}
	s.registerMCP(public)
	s.registerDocs(public)
}

// credentials returns what a request presents.
func (s *Server) credentials(r *http.Request) (c tenant.Credentials, err error) {
	c = tenant.Credentials{Selected: r.Header.Get(WorkspaceHeader), Address: route.Address(r)}
	if authorization := r.Header.Get("Authorization"); authorization != "" || !s.Dev {
		c.Bearer, err = route.BearerToken(authorization)
		return c, err
	}
	if c.DevWorkspace = r.Header.Get(DevHeader); c.DevWorkspace == "" || !fromThisMachine(r) {
		err = problem.New(problem.Unauthenticated, "send a credential in Authorization: Bearer or, straight from this machine, name a workspace in "+DevHeader)
	}
	return c, err
}

// fromThisMachine reports that neither a proxy nor another site's page has made a request.
func fromThisMachine(r *http.Request) bool {
	origin, err := url.Parse(cmp.Or(r.Header.Get("Origin"), "http://localhost"))
	proxied := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via"}, func(name string) bool { return r.Header.Get(name) != "" })
	return route.Address(r).IsLoopback() && iam.IsLoopback((&url.URL{Host: r.Host}).Hostname()) && err == nil && iam.IsLoopback(origin.Hostname()) && !proxied
}

func (s *Server) bearer(c *route.Call) (*tenant.Principal, error) {
	credentials, err := s.credentials(c.R)
	if err != nil {
		return nil, err
	}
	return s.Tenants.Authenticate(c.R.Context(), credentials)
}

// explain adds the headers that go with a refusal.
func (s *Server) explain(c *route.Call, resource string, err error) error {
	if problem.Is(err, problem.Unauthenticated) {
		challenge := fmt.Sprintf("Bearer resource_metadata=%q", s.URL+metadataPath+resource)
		// RFC 6750: this tells a client to renew its token.
		if _, absent := c.Bearer(); absent == nil {
			challenge += `, error="invalid_token"`
		}
		c.W.Header().Set("WWW-Authenticate", challenge)
	} else if problem.Is(err, problem.RateLimited) || problem.Is(err, problem.QueueFull) {
		c.W.Header().Set("Retry-After", "1")
	}
	return err
}

func (s *Server) handler(o *Operation, authenticate func(*route.Call) (*tenant.Principal, error)) func(*route.Call) error {
	fields := o.fields()
	inQuery := slices.DeleteFunc(slices.Clone(fields), func(name string) bool { return o.inPath(name) || o.hasBody() })
	return func(c *route.Call) error {
		header := c.W.Header()
		header.Set("Cache-Control", "no-store")
		by, err := authenticate(c)
		if err != nil {
			return s.explain(c, "", err)
		}
		if by.Workspace != nil {
			header.Set(WorkspaceHeader, by.Workspace.ID)
		}
		// Before the body, so that a stranger learns nothing from how it is refused.
		if err := o.authorize(s.Services, by); err != nil {
			return s.explain(c, "", err)
		}
		parameters, err := o.parameters(c, fields, inQuery)
		var body []byte
		if err == nil && o.Bulk != nil {
			var release func()
			body, release, err = s.Uploads.body(c, by, MaxUploadBytes)
			defer release()
		} else if err == nil && o.hasBody() {
			body, err = c.Body()
		}
		if err != nil {
			return err
		}
		if o.Writes() {
			c.TakeTime()
		}
		reply, err := o.serve(c.R.Context(), s.Services, by, body, parameters)
		if err != nil {
			return s.explain(c, "", err)
		}
		if by.Version.Assignment != nil {
			c.SetVersion(by.Version)
		}
		if page, ok := reply.(listing); ok && page.After() != "" {
			header.Set("Link", route.NextLink(*c.R.URL, page.After()))
		}
		switch reply := reply.(type) {
		case route.None:
			c.W.WriteHeader(o.Status)
			return nil
		case route.Download:
			c.Send(reply)
			return nil
		case repeatable:
			if reply.Repeated() {
				return c.Reply(reply)
			}
		}
		return c.ReplyStatus(o.Status, reply)
	}
}

// parameters returns the fields in a request's path and query, as a JSON object.
func (o *Operation) parameters(c *route.Call, fields, inQuery []string) ([]byte, error) {
	if c.R.URL.RawQuery == "" && !strings.Contains(o.Path, "{") {
		return nil, nil
	}
	query, err := c.Query(inQuery...)
	if err != nil {
		return nil, err
	}
	object := make(map[string]jsontext.Value)
	for _, name := range fields {
		text := cmp.Or(c.R.PathValue(name), query.Get(name))
		switch value := jsontext.Value(text); {
		case text == "":
		case requests()[o].Properties[name].Type != huma.TypeString && value.IsValid():
			object[name] = value
		case strings.Contains(text, "\x00") || !utf8.ValidString(text):
			return nil, problem.Newf(problem.BadRequest, "%s is not text", name)
		default:
			object[name], _ = jsontext.AppendQuote(nil, text) // it is valid
		}
	}
	return json.Marshal(object)
}
