package tenantapi

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/corbel-iam/corbel/internal/route"
)

const (
	openAPIPath = "/openapi.json"
	docsPath    = "/docs"
)

//go:embed reference.html
var referenceTemplate string

func (s *Server) registerDocs(public route.Mux) {
	document := func(path, contentType string, render func() ([]byte, error)) {
		render = sync.OnceValues(render)
		public.Route("GET "+path, func(c *route.Call) error {
			body, err := render()
			if err == nil {
				c.W.Header().Set("Content-Type", contentType)
				c.W.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
				_, _ = c.W.Write(body) // fails only if the client has gone
			}
			return err
		})
	}
	document(openAPIPath, "application/json", func() ([]byte, error) { return s.openAPI().MarshalJSON() })
	document(docsPath, "text/html; charset=utf-8", s.reference)
}

type entry struct {
	*Operation
	Request, Reply []field
}

type field struct {
	Name, Type, Doc string
	Required        bool
}

// reference renders the page that lists the operations. It loads nothing from anywhere.
func (s *Server) reference() ([]byte, error) {
	var entries []entry
	for _, o := range s.offered() {
		out := o.out
		if o.Lists() {
			out = out.Field(0).Type.Elem()
		} else if o.Downloads() {
			out = reflect.TypeFor[route.None]()
		}
		entries = append(entries, entry{o, fieldsOf("", requests()[o]), fieldsOf("", requestRegistry.Schema(out, false, ""))})
	}
	var page bytes.Buffer
	err := template.Must(template.New("").Parse(referenceTemplate)).Execute(&page, struct {
		URL     string
		Entries []entry
	}{s.URL, entries})
	return page.Bytes(), err
}

// fieldsOf lists an object's fields, each followed by those inside it.
func fieldsOf(prefix string, object *huma.Schema) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		schema, path := object.Properties[name], prefix+name
		fields = append(fields, field{path, typeOf(schema), schema.Description, slices.Contains(object.Required, name)})
		if each, ok := schema.AdditionalProperties.(*huma.Schema); ok {
			schema, path = each, path+".*"
		} else if schema.Items != nil {
			schema, path = schema.Items, path+"[]"
		}
		fields = append(fields, fieldsOf(path+".", schema)...)
	}
	return fields
}

func typeOf(schema *huma.Schema) string {
	switch {
	case schema.Enum != nil:
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(schema.Enum), "[]"), " ", " | ")
	case schema.Items != nil:
		return "list of " + typeOf(schema.Items)
	case schema.Format == "date-time":
		return "time"
	}
	return cmp.Or(schema.Type, "JSON")
}
