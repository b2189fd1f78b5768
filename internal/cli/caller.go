package cli

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/route"
)

// caller sends operations of the tenant API to one server.
type caller struct {
	client *admin.Client
	// workspace is the one that the user named, if any.
	workspace string
}

func newCaller(server reach) (c caller, err error) {
	if r, ok := server.(*remote); ok {
		c.workspace = r.Workspace
	}
	c.client, err = server.connect()
	return c, err
}

// send returns an operation's reply, and the cursor of any next page.
func (c caller) send(ctx context.Context, o *tenantapi.Operation, request any, query url.Values) (reply jsontext.Value, next string, _ error) {
	resp, err := c.client.Operate(ctx, o, request, query)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	// The server falls back for a read, and a script would take that for what it asked.
	if o.Selects() && c.workspace != "" && resp.Header.Get(tenantapi.WorkspaceHeader) != c.workspace {
		return nil, "", fmt.Errorf("%q is not one of your workspaces: corbel workspaces list shows them", c.workspace)
	}
	reply, err = io.ReadAll(resp.Body)
	return reply, route.NextCursor(resp.Header), err
}

// list follows a list's pages, and returns their items as one array.
func (c caller) list(ctx context.Context, o *tenantapi.Operation, request any, flags paging) (jsontext.Value, error) {
	if flags.Limit < 0 {
		return nil, errors.New("--limit must not be negative")
	}
	var items []jsontext.Value
	for cursor := flags.Cursor; ; {
		limit := route.MaxPage
		if flags.Limit != 0 {
			limit = min(limit, flags.Limit-len(items))
		}
		reply, next, err := c.send(ctx, o, request, url.Values{"cursor": {cursor}, "limit": {strconv.Itoa(limit)}})
		var page []jsontext.Value
		if err := cmp.Or(err, json.Unmarshal(reply, &page)); err != nil {
			return nil, err
		}
		items, cursor = append(items, page...), next
		if next != "" && len(items) == flags.Limit {
			fmt.Fprintf(os.Stderr, "More follow: give --limit 0, or --cursor %s\n", next)
		}
		if next == "" || len(items) == flags.Limit {
			return json.Marshal(items)
		}
	}
}
