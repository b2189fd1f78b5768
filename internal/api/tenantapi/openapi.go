package tenantapi

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// openAPI describes the operations.
func (s *Server) openAPI() *huma.OpenAPI {
	requests() // it settles how arrays are described
	registry := newRegistry()
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0", Servers: []*huma.Server{{URL: s.URL}},
		Info: &huma.Info{Title: "Corbel tenant API", Version: apiVersion},
		Components: &huma.Components{Schemas: registry, SecuritySchemes: map[string]*huma.SecurityScheme{
			"bearer":   {Type: "http", Scheme: "bearer", Description: "An API key, a token of the identity provider, or one of Corbel's."},
			"operator": {Type: "apiKey", In: "header", Name: InternalHeader},
		}},
	}
	for _, o := range s.offered() {
		doc.AddOperation(o.describe(registry))
	}
	for _, schema := range registry.Map() {
		if schema.AdditionalProperties == false {
			schema.AdditionalProperties = nil // a later release may add fields to a reply
		}
	}
	return doc
}

func header(description string) *huma.Header {
	return &huma.Header{Description: description, Schema: &huma.Schema{Type: huma.TypeString}}
}

func (o *Operation) describe(registry huma.Registry) *huma.Operation {
	success := &huma.Response{Description: http.StatusText(o.Status), Headers: make(map[string]*huma.Header)}
	group, _, _ := strings.Cut(o.Command, " ")
	d := &huma.Operation{
		OperationID: o.Name, Method: o.Method, Path: o.Path, Summary: o.Summary, Description: "For: " + o.Who() + ".", Tags: []string{group},
		Security: []map[string][]string{{"bearer": {}}},
		Responses: map[string]*huma.Response{strconv.Itoa(o.Status): success, "default": {
			Description: "A refusal.",
			Content:     map[string]*huma.MediaType{problem.ContentType: {Schema: registry.Schema(reflect.TypeFor[problem.Problem](), true, "")}},
		}},
	}
	if o.ForOperator() {
		d.Security = []map[string][]string{{"operator": {}}}
	} else if o.Selects() {
		selection := header("Selects the active workspace.")
		selection.Name, selection.In = WorkspaceHeader, "header"
		d.Parameters, success.Headers[WorkspaceHeader] = append(d.Parameters, selection), header("The workspace that was used.")
	}
	if o.Writes() {
		success.Headers[route.VersionHeader] = header("If access changed: the commit's version as JSON, for a check's min_version.")
	}
	out := o.out
	if o.Lists() {
		out, success.Headers["Link"] = out.Field(0).Type, header(`The next page, as rel="next", if there is one.`)
	}
	if o.Downloads() {
		success.Content = map[string]*huma.MediaType{route.DownloadType: {Schema: &huma.Schema{Type: huma.TypeString}}}
	} else if o.Status != http.StatusNoContent {
		success.Content = map[string]*huma.MediaType{"application/json": {Schema: registry.Schema(out, true, "")}}
	}
	if out.Implements(reflect.TypeFor[repeatable]()) {
		d.Responses[strconv.Itoa(http.StatusOK)] = &huma.Response{Description: "Nothing was made.", Headers: success.Headers, Content: success.Content}
	}

	request := requests()[o]
	body := &huma.Schema{Type: huma.TypeObject, Properties: make(map[string]*huma.Schema), AdditionalProperties: false}
	for _, name := range o.fields() {
		field, required := request.Properties[name], slices.Contains(request.Required, name)
		switch {
		case o.inPath(name):
			d.Parameters = append(d.Parameters, &huma.Param{Name: name, In: "path", Required: true, Description: field.Description, Schema: field})
		case !o.hasBody():
			d.Parameters = append(d.Parameters, &huma.Param{Name: name, In: "query", Required: required, Description: field.Description, Schema: field})
		default:
			if body.Properties[name] = field; required {
				body.Required = append(body.Required, name)
			}
		}
	}
	if len(body.Properties) > 0 {
		d.RequestBody = &huma.RequestBody{Required: body.Required != nil, Content: map[string]*huma.MediaType{"application/json": {Schema: body}}}
	}
	return d
}
