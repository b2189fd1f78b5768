package tenantapi

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// standIns has, for types whose JSON is not that of their kind, a type that describes it.
var standIns = map[reflect.Type]reflect.Type{
	reflect.TypeFor[iam.Instant]():       reflect.TypeFor[time.Time](),
	reflect.TypeFor[jsontext.Value]():    reflect.TypeFor[anyJSON](),
	reflect.TypeFor[iam.WorkspaceRole](): reflect.TypeFor[role](),
}

type (
	anyJSON struct{}
	role    struct{}
)

func (anyJSON) Schema(huma.Registry) *huma.Schema { return new(huma.Schema) }

func (role) Schema(huma.Registry) *huma.Schema {
	s := &huma.Schema{Type: huma.TypeString}
	for _, r := range iam.WorkspaceRoles {
		s.Enum = append(s.Enum, string(r))
	}
	return s
}

// inlined makes schemas with no references, as MCP tools need them.
type inlined struct{ huma.Registry }

func (r inlined) Schema(t reflect.Type, _ bool, _ string) *huma.Schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return huma.SchemaFromType(r, cmp.Or(standIns[t], t))
}

func newRegistry() huma.Registry {
	registry := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	for t, standIn := range standIns {
		registry.RegisterTypeAlias(t, standIn)
	}
	return registry
}

var requestRegistry = inlined{newRegistry()}

// requests has the schema of each operation's request, path and query included.
var requests = sync.OnceValue(func() map[*Operation]*huma.Schema {
	huma.DefaultArrayNullable = false // a nil slice is encoded as []
	all := make(map[*Operation]*huma.Schema)
	for _, o := range Operations {
		all[o] = requestRegistry.Schema(o.in, false, "")
	}
	return all
})

// maxFaults is how many of a request's faults are named.
const maxFaults = 10

// decode reads the JSON objects in parts into request, each over the one before, and validates the whole.
func (o *Operation) decode(request any, parts ...[]byte) error {
	whole := make(map[string]any)
	for _, part := range parts {
		if len(bytes.TrimSpace(part)) == 0 {
			continue
		}
		if jsontext.Value(part).Kind() != '{' {
			return problem.New(problem.BadRequest, "the request must be a JSON object")
		}
		// Only what fits the request's type is outlined, since anything else could take far more memory.
		err := json.Unmarshal(part, request, json.RejectUnknownMembers(true))
		if err == nil {
			err = o.outline(part, whole)
		}
		if err != nil {
			return problem.New(problem.BadRequest, iam.ExplainJSON(err).Error())
		}
	}
	schema := requests()[o]
	if len(whole) == 0 && len(schema.Required) == 0 {
		return nil
	}
	var result huma.ValidateResult
	huma.Validate(requestRegistry, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, whole, &result)
	var faults []string
	for _, err := range result.Errors[:min(len(result.Errors), maxFaults)] {
		// The error's own text quotes the value, which may be a secret.
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			faults = append(faults, strings.TrimPrefix(fmt.Sprintf("%.200s: %s", detail.Location, detail.Message), ": "))
		}
	}
	if result.Errors != nil {
		return problem.New(problem.BadRequest, strings.Join(faults, "; "))
	}
	return nil
}

// outline adds an object's members to whole, for validation. A bulk one is left empty.
func (o *Operation) outline(object []byte, whole map[string]any) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object))
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() == '"' {
		var name string
		var value any
		switch err = json.UnmarshalDecode(dec, &name); {
		case err != nil:
		case !slices.Contains(o.Bulk, name):
			err = json.UnmarshalDecode(dec, &value)
		case dec.PeekKind() == '[':
			value, err = []any{}, dec.SkipValue()
		default:
			err = dec.SkipValue()
		}
		whole[name] = value
	}
	return err
}

// fields returns the names of the request's fields, sorted.
func (o *Operation) fields() []string { return slices.Sorted(maps.Keys(requests()[o].Properties)) }
