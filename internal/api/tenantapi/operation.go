// Package tenantapi declares each operation of the tenant API once. Its HTTP
// route, its OpenAPI entry, its MCP tool and its command all derive from that,
// and each passes through the same authorization and the same validation.
package tenantapi

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Services is what the operations run on.
type Services struct {
	Tenants *tenant.Service
	// Eval is nil if evaluation is switched off.
	Eval *eval.Service
}

// Spec is all of an operation but its types and its code.
type Spec struct {
	// Name is that of its MCP tool, and its OpenAPI operationId.
	Name string
	// Route is a method and a path. A field of the request that the path does not
	// name goes in the body or, for GET and DELETE, in the query.
	Route   string
	Summary string
	// Needs is asked about on the active workspace. With none, any principal may call.
	Needs iam.Pattern
	// Also states a further rule that the service holds, for the docs.
	Also string
	// Reads marks a POST that changes nothing.
	Reads bool
	// Status is that of success; by default 200, or 204 with no reply.
	Status int
	// Bulk names the fields that can be large. Their service checks them, and the schema does not.
	Bulk []string
	// Command is its words on the command line, and Columns the fields that a table of it shows.
	Command string
	Columns []string
}

// Operation is an operation of any types.
type Operation struct {
	Spec
	Method, Path string
	// NewRequest returns a pointer to a blank request.
	NewRequest func() any

	in, out   reflect.Type
	evaluates bool
	// serve runs it on the request that some JSON objects make up.
	serve func(ctx context.Context, s Services, by *tenant.Principal, parts ...[]byte) (any, error)
}

// Operations is every operation, in the order of the docs.
var Operations []*Operation

// Op is an operation with its types.
type Op[In, Out any] struct {
	*Operation
	run func(context.Context, Services, *tenant.Principal, In) (Out, error)
}

func declare[In, Out any](spec Spec, run func(context.Context, Services, *tenant.Principal, In) (Out, error)) Op[In, Out] {
	o := &Operation{Spec: spec, NewRequest: func() any { return new(In) }, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out]()}
	if o.Method, o.Path, _ = strings.Cut(spec.Route, " "); o.out == reflect.TypeFor[route.None]() {
		o.Status = http.StatusNoContent
	}
	o.Status = cmp.Or(o.Status, http.StatusOK)
	o.serve = func(ctx context.Context, s Services, by *tenant.Principal, parts ...[]byte) (any, error) {
		var in In
		if err := o.decode(&in, parts...); err != nil {
			return nil, err
		}
		return run(ctx, s, by, in)
	}
	Operations = append(Operations, o)
	return Op[In, Out]{o, run}
}

func onTenants[In, Out any](spec Spec, run func(*tenant.Service, context.Context, *tenant.Principal, In) (Out, error)) Op[In, Out] {
	return declare(spec, func(ctx context.Context, s Services, by *tenant.Principal, in In) (Out, error) {
		return run(s.Tenants, ctx, by, in)
	})
}

func onEval[In, Out any](spec Spec, run func(*eval.Service, context.Context, *tenant.Principal, In) (Out, error)) Op[In, Out] {
	o := declare(spec, func(ctx context.Context, s Services, by *tenant.Principal, in In) (Out, error) {
		return run(s.Eval, ctx, by, in)
	})
	o.evaluates = true
	return o
}

// Offers reports whether s has what an operation runs on.
func (s Services) Offers(o *Operation) bool { return s.Eval != nil || !o.evaluates }

func (s Services) offered() []*Operation {
	return slices.DeleteFunc(slices.Clone(Operations), func(o *Operation) bool { return !s.Offers(o) })
}

// Call runs the operation in process, as any transport would.
func (o Op[In, Out]) Call(ctx context.Context, s Services, by *tenant.Principal, in In) (out Out, _ error) {
	if err := o.authorize(s, by); err != nil {
		return out, err
	}
	request, err := json.Marshal(in)
	if err != nil {
		return out, problem.New(problem.BadRequest, "the request is not UTF-8")
	}
	if err := o.decode(new(In), request); err != nil {
		return out, err
	}
	return o.run(ctx, s, by, in)
}

// operatorPrefix starts the paths of the operations that only the operator has.
const operatorPrefix = "/internal/"

// ForOperator reports whether only the operator has the operation.
func (o *Operation) ForOperator() bool { return strings.HasPrefix(o.Path, operatorPrefix) }

// OperatorPath is the path of an operator's operation on the internal listener.
func (o *Operation) OperatorPath() string { return "/v4/" + strings.TrimPrefix(o.Path, operatorPrefix) }

// Writes reports whether the operation changes anything.
func (o *Operation) Writes() bool { return o.Method != http.MethodGet && !o.Reads }

// InWorkspace reports whether the operation acts on the active workspace.
func (o *Operation) InWorkspace() bool { return o.Needs != iam.Pattern{} }

// Selects reports whether the operation's reply depends on which workspace is active.
func (o *Operation) Selects() bool {
	return o.InWorkspace() || o == GetMe.Operation || o == Authorize.Operation
}

func (o *Operation) hasBody() bool {
	return o.Method != http.MethodGet && o.Method != http.MethodDelete
}

func (o *Operation) inPath(field string) bool { return strings.Contains(o.Path, "{"+field+"}") }

// Who says who may call the operation.
func (o *Operation) Who() string {
	who := "anyone signed in"
	if o.ForOperator() {
		who = "the operator"
	} else if o.InWorkspace() {
		who = string(tenant.RoleFor(o.Needs))
	}
	if o.Also != "" {
		who += "; " + o.Also
	}
	return who
}

func (o *Operation) authorize(s Services, by *tenant.Principal) error {
	switch {
	case !s.Offers(o):
		return problem.New(problem.NotFound, "evaluation is switched off on this server")
	case o.ForOperator() != (by.Via == tenant.ViaOperator):
		return problem.New(problem.NotPermitted, "this operation is for "+o.Who())
	case o.InWorkspace():
		return s.Tenants.Authorize(by, o.Needs, o.Writes())
	}
	return nil
}

// listing is a route.Listing of any type.
type listing interface{ After() string }

// repeatable is a reply that says whether its request had been carried out before.
type repeatable interface{ Repeated() bool }

// Downloads reports whether the reply is a file.
func (o *Operation) Downloads() bool { return o.out == reflect.TypeFor[route.Download]() }

// Lists reports whether the reply is a page of a list.
func (o *Operation) Lists() bool { return o.out.Implements(reflect.TypeFor[listing]()) }
