package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// groupHelp describes the first word of the tenant API's commands.
var groupHelp = map[string]string{
	"workspaces": "Manage your workspaces.",
	"members":    "Manage a workspace's members.",
	"invites":    "Manage invites, and join by one.",
	"keys":       "Manage API keys.",
	"harnesses":  "Register what is to be evaluated.",
	"datasets":   "Register cases to evaluate on.",
	"judges":     "Register what scores outputs.",
	"runtimes":   "Register where commands run.",
	"secrets":    "Manage a workspace's secrets, and the key that seals all secrets.",
	"runs":       "Run a harness on one case.",
	"scorecards": "Run a harness on a dataset.",
	"shared":     "Register specs for every workspace, as the operator.",
	"tenants":    "Oversee all workspaces, as the operator.",
}

// groupExtras has the commands of a group that are no one operation.
var groupExtras = map[string]reflect.StructField{
	"secrets": {Name: "RotateKey", Type: reflect.TypeFor[rotateKeyCommand](), Tag: `cmd:"" help:"As the operator, seal every secret under a new tier key, or finish doing so."`},
	"shared":  {Name: "Load", Type: reflect.TypeFor[loadSharedCommand](), Tag: `cmd:"" help:"Register the specs in a folder for every workspace."`},
}

var groupTags = map[string]string{"scorecards": `aliases:"scorecard"`}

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
		if extra, ok := groupExtras[first]; ok {
			fields = append(fields, extra)
		}
		group := reflect.New(reflect.StructOf(fields))
		for i, o := range groups[first] {
			group.Elem().Field(i).Set(reflect.ValueOf(*newOperationCommand(o)))
		}
		options = append(options, kong.DynamicCommand(first, groupHelp[first], heading, group.Interface(), groupTags[first]))
	}
	options = append(options, fromWord(spec.ParseRef), fromWord(func(kind string) spec.Grader { return spec.Grader{Kind: kind} }))
	return append(options, kong.PostBuild(func(k *kong.Kong) error { return kong.Visit(k.Model, adoptField) }))
}

// fromWord lets a flag give an object of a request in one word.
func fromWord[T any](parse func(string) T) kong.Option {
	return kong.TypeMapper(reflect.TypeFor[T](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		var word string
		err := ctx.Scan.PopValueInto("value", &word)
		target.Set(reflect.ValueOf(parse(word)))
		return err
	}))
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
