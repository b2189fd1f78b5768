package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api/tenantapi"
)

// groupHelp describes the first word of the tenant API's commands.
var groupHelp = map[string]string{
	"workspaces": "Manage your workspaces.",
	"members":    "Manage a workspace's members.",
	"invites":    "Manage invites, and join by one.",
	"keys":       "Manage API keys.",
	"tenants":    "Oversee all workspaces, as the operator.",
}

// tenantCommands returns a command for each operation of the tenant API. The
// fields of its request are its arguments and flags.
func tenantCommands() (options []kong.Option) {
	const heading = "Tenant API"
	var order []string
	groups := make(map[string][]*tenantapi.Operation)
	for _, o := range tenantapi.Operations {
		first, _, grouped := strings.Cut(o.Command, " ")
		if !grouped {
			options = append(options, kong.DynamicCommand(first, o.Summary, heading, newOperationCommand(o)))
		} else if groups[first] = append(groups[first], o); len(groups[first]) == 1 {
			order = append(order, first)
		}
	}
	for _, first := range order {
		var fields []reflect.StructField
		for i, o := range groups[first] {
			tag := fmt.Sprintf(`cmd:"" name:%q help:%q`, strings.TrimPrefix(o.Command, first+" "), o.Summary)
			fields = append(fields, reflect.StructField{Name: "C" + strconv.Itoa(i), Type: reflect.TypeFor[operationCommand](), Tag: reflect.StructTag(tag)})
		}
		group := reflect.New(reflect.StructOf(fields))
		for i, o := range groups[first] {
			group.Elem().Field(i).Set(reflect.ValueOf(*newOperationCommand(o)))
		}
		options = append(options, kong.DynamicCommand(first, groupHelp[first], heading, group.Interface()))
	}
	return append(options, kong.PostBuild(func(k *kong.Kong) error { return kong.Visit(k.Model, adoptField) }))
}

// adoptField gives a request's field the help of its schema. It takes no
// environment variable, as one such as CORBEL_NAME would be a surprise.
func adoptField(node kong.Visitable, next kong.Next) error {
	if flag, ok := node.(*kong.Flag); ok && flag.Tag.Has("json") {
		flag.Envs, flag.Tag.Envs = nil, nil
	}
	if value, ok := node.(*kong.Value); ok && value.Tag.Has("doc") {
		value.Help = value.Tag.Get("doc")
	}
	return next(nil)
}

// reach is the flags by which a command finds its server.
type reach interface {
	connect() (*admin.Client, error)
}

// remote is the flags of a command that calls the tenant API.
type remote struct {
	URL       string `name:"url" help:"The server's public URL." default:"http://127.0.0.1:8470" placeholder:"URL"`
	APIKey    string `name:"api-key" help:"An API key or a token. Give it in the environment." placeholder:"KEY"`
	Workspace string `help:"The workspace to act in." placeholder:"ID"`
}

func (r *remote) connect() (*admin.Client, error) {
	key := strings.TrimSpace(r.APIKey)
	switch u, err := url.Parse(r.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("--url must be of the form https://HOST[:PORT]")
	case key == "" && r.Workspace == "":
		return nil, errors.New("set CORBEL_API_KEY to an API key or a token; for a server with --dev, give --workspace")
	case strings.ContainsFunc(key+r.Workspace, unicode.IsControl):
		return nil, errors.New("the API key or the workspace holds a control character")
	}
	header := http.Header{tenantapi.WorkspaceHeader: {r.Workspace}}
	if key == "" {
		header.Set(tenantapi.DevHeader, r.Workspace)
	} else {
		header.Set("Authorization", "Bearer "+key)
	}
	return admin.Public(r.URL, header), nil
}

type listFlags struct {
	Limit  int    `help:"Most items to show; 0 is all." default:"1000" env:"-"`
	Cursor string `help:"Go on from a cursor." env:"-"`
}

type confirmFlags struct {
	Yes bool `help:"Confirm that the workspace in --workspace is to go." env:"-"`
}

// operationCommand runs one operation.
type operationCommand struct {
	Reach   reach `embed:""`
	JSON    bool  `help:"Print the reply as JSON."`
	Request any   `embed:""`
	// Further is the flags that only some operations have.
	Further any `embed:""`

	op *tenantapi.Operation
}

func newOperationCommand(o *tenantapi.Operation) *operationCommand {
	c := &operationCommand{Reach: new(remote), Request: o.NewRequest(), Further: new(struct{}), op: o}
	if o.ForOperator() {
		c.Reach = new(running)
	}
	if o.Lists() {
		c.Further = new(listFlags)
	} else if o == tenantapi.DeleteWorkspace.Operation {
		c.Further = new(confirmFlags)
	}
	return c
}

func (c *operationCommand) Run(ctx context.Context, out io.Writer) error {
	call, err := newCaller(c.Reach)
	if err != nil {
		return err
	}
	var reply jsontext.Value
	switch further := c.Further.(type) {
	case *listFlags:
		reply, err = call.list(ctx, c.op, c.Request, *further)
	case *confirmFlags:
		if !further.Yes || call.workspace == "" {
			return errors.New("this cannot be undone: give --workspace ID and --yes")
		}
		reply, _, err = call.send(ctx, c.op, c.Request, nil)
	default:
		reply, _, err = call.send(ctx, c.op, c.Request, nil)
	}
	switch {
	case err != nil || len(reply) == 0:
		return err
	case c.JSON:
		return printJSON(out, reply)
	case c.op.Lists():
		return printList(out, c.op.Columns, reply)
	}
	return printObject(out, reply)
}
