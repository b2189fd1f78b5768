package cli

import (
	"context"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/route"
)

type listing struct {
	running
	JSON bool `help:"Print JSON Lines."`
}

type whoCommand struct {
	listing
	Where string `arg:"" help:"system, domain:ID or project:ID; a name works in place of an id."`
	What  string `arg:"" help:"An operation."`
}

func (c *whoCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	target, label, err := client.ResolveTarget(ctx, c.Where)
	if err != nil {
		return err
	}
	wire, err := json.Marshal(admin.WireTarget(target))
	if err != nil {
		return err
	}
	return list(out, c.listing, c.What, "Nobody may do that on "+label, func(paging check.Paging) ([]check.ListedUser, check.Paged, error) {
		reply, err := client.Call[check.WhoReply](ctx, http.MethodPost, check.WhoPath, check.WhoRequest{Target: wire, Paging: paging})
		return reply.Users, reply.Paged, err
	}, []string{"USER", "NAME", "VIA"}, func(u check.ListedUser) []string { return []string{u.ID, u.Name, strings.Join(u.Via, ", ")} })
}

type whereCommand struct {
	listing
	Who  string `arg:"" help:"A user's id or name, or - to read a token from standard input."`
	What string `arg:"" help:"An operation."`
}

func (c *whereCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	named, label, err := resolveSubject(ctx, client, c.Who)
	if err != nil {
		return err
	}
	subject := &check.Subject{Sub: named.Sub}
	if named.Credential != "" {
		subject.Credential = &named.Credential
	}
	return list(out, c.listing, c.What, "There is nowhere that "+label+" may do that", func(paging check.Paging) ([]check.ListedTarget, check.Paged, error) {
		reply, err := client.Call[check.WhereReply](ctx, http.MethodPost, check.WherePath, check.WhereRequest{Subject: subject, Paging: paging})
		return reply.Targets, reply.Paged, err
	}, []string{"TARGET", "VIA"}, func(t check.ListedTarget) []string { return []string{t.Target.String(), strings.Join(t.Via, ", ")} })
}

// list prints every page of a listing, or nothing and an error. none is what to say of an empty one.
func list[Item any](out io.Writer, l listing, operation, none string, fetch func(check.Paging) ([]Item, check.Paged, error), header []string, row func(Item) []string) error {
	var all []Item
	for paging := (check.Paging{Operation: operation, Limit: new(route.MaxPage)}); ; {
		items, page, err := fetch(paging)
		if err != nil {
			return err
		}
		// With any other reason the list is truly empty. With these, the question was.
		if page.Reason == decide.UnknownOperation || page.Reason == decide.CredentialInvalid {
			return errors.New(admin.Result{Reason: page.Reason}.Why())
		}
		if all, paging.Cursor = append(all, items...), page.Cursor; page.Cursor == "" {
			break
		}
	}
	if len(all) == 0 {
		return say(os.Stderr, "%s.", printable(none))
	}
	var rows [][]string
	for _, item := range all {
		if !l.JSON {
			rows = append(rows, row(item))
		} else if err := printJSON(out, item); err != nil {
			return err
		}
	}
	if l.JSON {
		return nil
	}
	return printTable(out, header, rows)
}
