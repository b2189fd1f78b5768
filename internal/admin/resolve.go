package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// ResolveUser is resolve for a user, whose id or name may follow "user:".
func (c *Client) ResolveUser(ctx context.Context, text string) (id, label string, _ error) {
	return c.resolve(ctx, iam.KindUser, strings.TrimPrefix(text, "user:"))
}

// ResolveTarget is resolve for system, domain:ID or project:ID.
func (c *Client) ResolveTarget(ctx context.Context, text string) (target iam.Target, label string, err error) {
	if target, err = iam.ParseTarget(text); err != nil {
		return target, "", problem.New(problem.BadRequest, err.Error())
	} else if target == iam.System {
		return target, text, nil
	}
	target.ID, label, err = c.resolve(ctx, schema.KindOf(schema.TargetKey(target)), target.ID)
	return target, label, err
}

// resolve finds a record by its id or else by its name, and describes it. One
// that is not found keeps the text as its id, and will be denied.
func (c *Client) resolve(ctx context.Context, kind iam.Kind, text string) (id, label string, err error) {
	type named struct {
		ID       string `json:"id"`
		Name     string `json:"name"`
		DomainID string `json:"domain_id"`
		Enabled  bool   `json:"enabled"`
	}
	if err := iam.CheckID(text); err != nil || len(text) > 100 && strings.Count(text, ".") == 2 && strings.HasPrefix(text, "eyJ") {
		return "", "", problem.Newf(problem.BadRequest, "that is not a %s's id or name; to ask with a token, give the command - and send it on standard input", kind)
	}
	record, err := c.Get[named](ctx, recordPath(kind, text))
	switch {
	case problem.Is(err, problem.NotPermitted): // a replica lists no records
		return text, fmt.Sprintf("%s %s", kind, text), nil
	case problem.Is(err, problem.NotFound):
		matches, err := c.Get[[]named](ctx, api.CollectionPath(kind)+"?limit=10&name="+url.QueryEscape(text))
		if err != nil || len(matches) == 0 {
			if stores, _ := c.Get[[]named](ctx, api.CollectionPath(iam.KindStore)+"?limit=1"); len(stores) > 0 { // it is only a label
				return text, fmt.Sprintf("%s %s (not in Raft)", kind, text), err
			}
			return text, fmt.Sprintf("%s %s (does not exist)", kind, text), err
		}
		if record = matches[0]; len(matches) > 1 {
			var ids []string
			for _, m := range matches {
				ids = append(ids, fmt.Sprintf("%q in domain %q", m.ID, m.DomainID))
			}
			return "", "", problem.Newf(problem.BadRequest, "more than one %s is named %q: give one of the ids %s", kind, text, strings.Join(ids, ", "))
		}
	case err != nil:
		return "", "", err
	}
	label = fmt.Sprintf("%s %s", kind, record.ID)
	if record.Name != "" && record.Name != record.ID {
		label += " (" + record.Name + ")"
	}
	if !record.Enabled && !c.keptElsewhere(ctx, kind, cmp.Or(record.DomainID, record.ID)) {
		label += " (disabled)"
	}
	return record.ID, label, nil
}

// keptElsewhere reports whether a domain's records of some kind are only placeholders, which are always disabled.
func (c *Client) keptElsewhere(ctx context.Context, kind iam.Kind, domainID string) bool {
	route, err := c.Get[iam.Route](ctx, recordPath(iam.KindRoute, domainID))
	if kind == iam.KindUser {
		return err == nil && route.Identity != iam.InRaft
	}
	return err == nil && route.Projects != iam.InRaft
}

func recordPath(kind iam.Kind, id string) string {
	return api.CollectionPath(kind) + "/" + strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
}
